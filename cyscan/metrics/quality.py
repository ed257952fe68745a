"""How close a metric is to Ricci-flat, and whether it is a metric in its class at all."""

from dataclasses import dataclass

import numpy as np

from cyscan.arrays import Floats
from cyscan.errors import InputError
from cyscan.metrics.metric import BLOCK, Metric
from cyscan.sampling.points import Estimate, Points


@dataclass(frozen=True)
class Quality:
    sigma: Estimate
    volume_ratio: Estimate
    min_eigenvalue: float  # relative to the quotient metric that the metric is built on

    def columns(self) -> dict[str, float]:
        estimates = {**self.sigma.columns("sigma"), **self.volume_ratio.columns("volume_ratio")}
        return {**estimates, "min_eigenvalue": self.min_eigenvalue}


def measure(metric: Metric, points: Points) -> Quality:
    """sigma = <|1 - eta / <eta>|>, the volume over the exact one, and the least eigenvalue, all on the points."""
    return quality_of(*_eta(metric, points), points)


def quality_of(eta: Floats, least: float, points: Points) -> Quality:
    residual = eta / points.mean(eta).value - 1
    # The last term carries the error of <eta> into that of sigma; its own mean is zero.
    drift = points.mean(np.sign(residual) * (1 + residual)).value
    return Quality(points.mean(np.abs(residual) - drift * residual), points.integral(eta), least)


def volume_sums(metric: Metric, points: Points) -> Floats:
    """`Points.sums` for the volume ratio."""
    return points.sums(_eta(metric, points)[0])


def _eta(metric: Metric, points: Points) -> tuple[Floats, float]:
    """det g / |Omega|^2, scaled so that its exact integral is 1, and the least eigenvalue."""
    if not points.manifold.has_equations_of(metric.manifold):
        raise InputError(f"the points are on {points.manifold}, and the metric on another manifold")
    eta, least = np.empty(len(points)), np.inf
    for start in range(0, len(points), BLOCK):
        chart, matrix = metric.local(points.z[start : start + BLOCK], np.float32)
        if not np.isfinite(matrix).all():
            return np.full(len(points), np.nan), np.nan
        eigenvalues = np.linalg.eigvalsh(matrix if matrix.strides[0] else matrix[:1])
        eta[start : start + BLOCK] = np.exp(chart.log_eta) * eigenvalues.prod(1) / np.pi**metric.manifold.dimension
        least = min(least, float(eigenvalues.min()))
    return eta, least
