"""What every observable starts from: points, and at them the metric's volume form and a frame that it makes unitary."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.errors import CyscanError, InputError
from cyscan.metrics.budget import MIN_POINTS
from cyscan.metrics.metric import Metric
from cyscan.metrics.quotient import Chart, unpacked
from cyscan.sampling.points import Estimate, Points
from cyscan.sampling.sample import sample

MAX_STRAY = 0.1  # over the root of the number of points: the share of the volume that an integral may leave out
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
    omitted: Floats  # at a stray, the size that the density would have had; elsewhere zero

    @classmethod
    def at(cls, metric: Metric, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> Self:
        """At a stray, a point where the metric is not positive, the density is zero and the frame is the chart's."""
        chart, matrix = metric.local(z, dtype, **wanted)
        omitted = np.zeros(len(z))
        if not (finite := np.isfinite(matrix).all((1, 2)) & np.isfinite(chart.log_eta)).all():
            raise CyscanError(f"the metric is not finite at {z[finite.argmin()].tolist()}")
        try:
            root = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            stray = (values := np.linalg.eigvalsh(matrix))[:, 0] < FLAT
            omitted[stray] = np.abs(values[stray]).clip(FLAT).prod(1)
            matrix = np.where(stray[:, None, None], np.eye(matrix.shape[1]), matrix)
            root = np.linalg.cholesky(matrix)
        unit = np.exp(chart.log_eta) / np.pi ** matrix.shape[1]
        density = (omitted == 0) * unit * (np.diagonal(root, axis1=1, axis2=2).real ** 2).prod(1)
        return cls(chart, density, np.linalg.inv(root), unit * omitted)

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


class VolumeForm:
    """A metric's J^n / n! at unit volume on a sample. It becomes known as `frames` is asked for each block.

    A fit is positive where it was checked, and another sample can find a rare stray. Integrals leave the strays out and
    count them. If they weigh enough to matter beside the Monte Carlo error, the metric is refused.
    """

    def __init__(self, metric: Metric, points: Points) -> None:
        self.metric, self.points = metric, points
        self._density, self._omitted = np.zeros((2, len(points)))
        self._ricci_flat, self._share = 1 / points.weight.sum(), 0.0  # that density, and the strays' share so far

    @property
    def strays(self) -> int:
        return int(np.count_nonzero(self._omitted))

    def frames(self, block: slice, **wanted: bool) -> Frames:
        frames = Frames.at(self.metric, self.points.z[block], np.float32, **wanted)
        self._density[block] = frames.density
        self._omitted[block] = np.maximum(frames.omitted, self._ricci_flat * (frames.omitted > 0))
        self._share += float(self.points.weight[block] @ self._omitted[block])
        if self._share > MAX_STRAY / math.sqrt(len(self.points)):
            raise CyscanError(
                f"the metric is not positive at {self.strays} or more of {len(self.points)} points, "
                "which would bias the result; fit it with more steps"
            )
        return frames

    def integral(self, values: Floats) -> Estimate:
        """Its error includes what the strays could have added."""
        found, lost = self.points.integral(self._density * values), self._omitted * np.abs(values)
        return Estimate(found.value, found.error + float(self.points.weight @ lost), self.strays)
