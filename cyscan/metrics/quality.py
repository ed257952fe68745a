"""How close a metric is to Ricci-flat, and whether it is a metric in its class at all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cyscan.errors import InputError
from cyscan.metrics.metric import BLOCK, Metric
from cyscan.metrics.tuning import tuned_quotient
from cyscan.sampling.points import Estimate, Points
from cyscan.timing import one_thread


@dataclass(frozen=True)
class Quality:
    sigma: Estimate
    volume_ratio: Estimate
    min_eigenvalue: float  # relative to the quotient metric that the metric is built on

    def columns(self) -> dict[str, float]:
        estimates = {**self.sigma.columns("sigma"), **self.volume_ratio.columns("volume_ratio")}
        return {**estimates, "min_eigenvalue": self.min_eigenvalue}


def measure(metric: Metric, points: Points) -> Quality:
    """sigma = <|1 - eta / <eta>|>, the Monte Carlo volume over the exact one, and the least eigenvalue at the points."""
    if not points.manifold.has_equations_of(metric.manifold):
        raise InputError(f"the points are on {points.manifold}, and the metric on another manifold")
    eta, least = np.empty(len(points)), np.inf
    for start in range(0, len(points), BLOCK):
        chart, matrix = metric.local(points.z[start : start + BLOCK], np.float32)
        eta[start : start + BLOCK] = np.exp(chart.log_eta)
        if not np.isfinite(matrix).all():
            return Quality(Estimate(np.nan, np.nan), Estimate(np.nan, np.nan), np.nan)
        eigenvalues = np.linalg.eigvalsh(matrix if matrix.strides[0] else matrix[:1])
        eta[start : start + BLOCK] *= eigenvalues.prod(1)
        least = min(least, float(eigenvalues.min()))
    residual = eta / points.mean(eta).value - 1
    # The last term carries the error of <eta> into that of sigma; its own mean is zero.
    drift = points.mean(np.sign(residual) * (1 + residual)).value
    sigma = points.mean(np.abs(residual) - drift * residual)
    return Quality(sigma, points.integral(eta / np.pi**metric.manifold.dimension), least)


def reference_volume(points: Points, kahler_moduli: Any = None) -> Estimate:
    """The volume ratio of the tuned reference metric: a check of the points' weights that needs no fit."""
    with one_thread():
        return measure(
            Metric(tuned_quotient(points.manifold, points.manifold.kahler_class(kahler_moduli))), points
        ).volume_ratio
