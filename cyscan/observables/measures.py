"""What every observable starts from: points, and at them the metric's volume form and a frame that it makes unitary."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.errors import CyscanError, InputError
from cyscan.metrics.budget import MIN_POINTS
from cyscan.metrics.metric import Metric
from cyscan.metrics.quotient import Chart, unpacked
from cyscan.sampling.points import Points
from cyscan.sampling.sample import sample

# A fit is positive where it was checked, and a larger sample can find a rare point where it is not. So few in a block
# weigh far less than an integral's error, and a metric that has more of them soon meets a block with too many.
STRAYS = 2
FLAT = 1e-6  # an eigenvalue that single precision does not tell from zero


def points_for(metric: Metric, points: Points | int, seed: int) -> Points:
    """The given points, checked; or so many new ones, which no fit trains on."""
    if not isinstance(points, Points):
        points = sample(metric.manifold, points, seed)
    if not points.manifold.has_equations_of(metric.manifold):
        raise InputError(f"the points are on {points.manifold}, and the metric on another manifold")
    if len(points) < MIN_POINTS:
        raise InputError(f"an error bar takes at least {MIN_POINTS} points, not {len(points)}")
    return points


def point_count(points: Points | int | None) -> dict[str, Any]:
    """As an option, to be checked with the others."""
    return {} if points is None else {"points": len(points) if isinstance(points, Points) else points}


@dataclass(frozen=True, eq=False)
class Frames:
    """The metric at unit volume, at up to a block of points."""

    chart: Chart
    density: Floats  # J^n / n! over |Omega|^2
    unitary: Complexes  # (points, n, n): its rows, in the chart's frame, are orthonormal

    @classmethod
    def at(cls, metric: Metric, z: Complexes, dtype: Any = np.float64, strays: int = STRAYS, **wanted: bool) -> Self:
        """Up to `strays` of the points may be ones where the metric is not positive. Their density is zero."""
        (chart, matrix), kept = metric.local(z, dtype, **wanted), np.ones(len(z), bool)
        try:
            root = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            least = np.linalg.eigvalsh(matrix)[:, 0]
            if (~(kept := least > FLAT)).sum() > strays:
                cause = f"it has an eigenvalue of {least.min():.3g}; fit it with more steps"
                raise CyscanError(f"the metric is not positive: {cause}") from None
            matrix = np.where(kept[:, None, None], matrix, np.eye(matrix.shape[1]))
            root = np.linalg.cholesky(matrix)
        density = kept * np.exp(chart.log_eta) * (np.diagonal(root, axis1=1, axis2=2).real ** 2 / np.pi).prod(1)
        if not np.isfinite(density).all():
            raise CyscanError(f"the metric is not finite at {z[np.isfinite(density).argmin()].tolist()}")
        return cls(chart, density, np.linalg.inv(root))

    def traces(self, forms: Floats) -> Floats:
        """g^(a bbar) F_(a bbar) (points, forms), for packed forms (points, forms, n^2) in the chart's frame."""
        inverse = self.unitary.conj().mT @ self.unitary
        return np.einsum("pak,pk->pa", forms, (inverse.real + inverse.imag).reshape(len(inverse), -1))

    def turning(self) -> Floats:
        """The matrices (points, 2n, 2n) that take a jet's Re d and Im d from the chart's frame to the unitary one."""
        re, im = self.unitary.real, self.unitary.imag
        return np.block([[re, -im], [im, re]])

    def hessian_turning(self) -> Floats:
        """The same (points, n^2, n^2) for its packed d dbar."""
        count, n = self.unitary.shape[:2]
        product = (self.unitary[:, :, None, :, None] * self.unitary.conj()[:, None, :, None]).reshape(-1, n * n)
        images = product @ unpacked(np.eye(n * n).reshape(-1, n, n)).reshape(n * n, -1).T
        return (images.real + images.imag).reshape(count, n * n, n * n)
