"""Move the quotient metric along the torus to where it best matches |Omega|^2."""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from cyscan.arrays import Floats
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.quotient import Functions, Quotient
from cyscan.sampling.points import Points
from cyscan.sampling.sample import sample

POINTS = 2048
EVALUATIONS = 25


@lru_cache(maxsize=1)
def tuning_points(manifold: CalabiYau) -> Points:
    return sample(manifold, POINTS, purpose="tuning")


def tuned_quotient(manifold: CalabiYau, t: Floats) -> Quotient:
    """Maximise the mean of log eta in the measure |Omega|^2. The volume is fixed, so that makes eta most nearly constant.

    A shift changes the Kahler potential by a combination of the |x_i|^2, and log eta by its Laplacian.
    """
    points, plain = tuning_points(manifold), Quotient(manifold, t)
    share, typical, n = points.weight / points.weight.sum(), plain.level_set.typical, manifold.dimension
    rays = manifold.ambient.rays
    # Shifts modulo gauge transformations, in units of the distance that they move a typical point.
    steps = (rays / typical[:, None]) @ np.linalg.inv(np.linalg.cholesky(rays.T @ (rays / typical[:, None]))).T
    start = np.log(typical) / 2 - share @ np.log(np.abs(points.z))
    start = rays @ np.linalg.lstsq(rays, start)[0]

    def objective(place: Floats) -> tuple[float, Floats]:
        functions = Functions(plain.shifted(start + steps @ place))
        functions.norms = [{functions.monomial(unit): 1.0} for unit in np.eye(len(rays), dtype=np.int64)]
        chart, jets = functions.jets(points.z)
        laplacians = share @ jets[:, 1 + 2 * n :: n + 1].sum(1)
        return -float(share @ chart.log_eta), -2 * laplacians @ steps

    options = {"maxfun": EVALUATIONS, "gtol": 0.01}
    found = minimize(objective, np.zeros(rays.shape[1]), jac=True, method="L-BFGS-B", options=options)
    return plain.shifted(start + steps @ found.x)
