"""Choose the quotient metric's shift and bends so that it best matches |Omega|^2."""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from cyscan.arrays import Floats
from cyscan.errors import CyscanError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.formulas import Formulas
from cyscan.metrics.quotient import Functions, Quotient
from cyscan.sampling.points import Points
from cyscan.sampling.sample import sample
from cyscan.timing import one_thread

POINTS = 128  # per coordinate
EVALUATIONS = 40
MAX_LOG_STRETCH = 4.0


@lru_cache(maxsize=1)
def tuning_points(manifold: CalabiYau) -> Points:
    return sample(manifold, min(POINTS * (manifold.ambient.coordinates + 2), 2048), purpose="tuning")


def tuned_quotient(manifold: CalabiYau, t: Floats) -> Quotient:
    """The last is kept, since a fit and the search for singular points both ask for it."""
    return _tuned(manifold, tuple(t.tolist()))


@lru_cache(maxsize=1)
@one_thread()
def _tuned(manifold: CalabiYau, t: tuple[float, ...]) -> Quotient:
    """Maximise the mean of log eta in the measure |Omega|^2. The volume is fixed, so that makes eta most nearly
    constant.

    Each parameter changes the Kahler potential by a function of one r = |x_i|^2, and log eta by its Laplacian. For a
    shift the function is twice the moment l. For a bend its derivative by r is r (1 + bend l)^2.
    """
    plain, points = Quotient(manifold, np.array(t)), tuning_points(manifold)
    share, typical, n = points.weight / points.weight.sum(), plain.level_set.typical, manifold.dimension
    rays, bent = manifold.ambient.rays, manifold.ambient.factors is None
    # Shifts modulo gauge transformations, in units of the distance that they move a typical point.
    steps = (rays / typical[:, None]) @ np.linalg.inv(np.linalg.cholesky(rays.T @ (rays / typical[:, None]))).T
    start = rays @ np.linalg.lstsq(rays, np.log(typical) / 2 - share @ np.log(np.abs(points.z)))[0]
    formulas = Formulas()
    squares = [formulas.norm([formulas.coordinate(i)]) for i in range(len(rays))]

    def quotient_at(place: Floats) -> Quotient:
        """The bends enter as log(1 + bend * typical), and come with the shift that holds a typical point still."""
        offset, stretch = np.split(place, [rays.shape[1]])
        return plain.changed(start + steps @ offset - stretch / 2, np.expm1(stretch) / typical)

    def objective(place: Floats) -> tuple[float, Floats]:
        chart, jets = Functions(quotient := quotient_at(place), formulas, squares).jets(points.z)
        jets *= quotient.equations.units**2
        r, slope, laplacian = jets[:, 0], np.square(jets[:, 1 : 1 + 2 * n]).sum(1), jets[:, 1 + 2 * n :: n + 1].sum(1)
        stretch = 1 / (1 - quotient.bend * r)
        moment = stretch**2 * (laplacian + 2 * quotient.bend * stretch * slope)
        by_shift, by_bend = 2 * share @ moment, share @ (r * moment + stretch**2 * slope)
        by_stretch = by_bend * (quotient.bend + 1 / typical) - by_shift / 2
        if not np.isfinite(by_stretch).all():
            raise CyscanError("the reference metric cannot be evaluated: the equations are singular, or overflow")
        return -float(share @ chart.log_eta), -np.r_[by_shift @ steps, by_stretch]

    bounds = [(None, None)] * rays.shape[1] + [(0, MAX_LOG_STRETCH * bent)] * len(rays)
    first = np.r_[np.zeros(rays.shape[1]), np.full(len(rays), bent * np.log(len(rays) / (rays.shape[1] + 1)))]
    options = {"maxfun": EVALUATIONS, "gtol": 0.005, "maxcor": 30}
    return quotient_at(minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)
