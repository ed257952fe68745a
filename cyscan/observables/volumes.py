"""The volume and the slopes of line bundles, by integration. Their exact values depend on the Kahler class alone."""

import math
from typing import Any

import numpy as np

from cyscan.arrays import Floats
from cyscan.geometry.line_bundles import checked_bundles
from cyscan.metrics.metric import Metric, blocks
from cyscan.observables.integrals import integrate
from cyscan.observables.measures import VolumeForm, points_for
from cyscan.observables.options import VOLUME_POINTS
from cyscan.sampling.points import Estimate, Points
from cyscan.timing import one_thread


def volume(metric: Metric, points: Points | int = VOLUME_POINTS, seed: int = 0) -> Estimate:
    """The integral of J^n / n!."""
    return integrate(metric, lambda z: 1, points, seed)


def slopes(metric: Metric, bundles: Any = None, points: Points | int = VOLUME_POINTS, seed: int = 0) -> list[Estimate]:
    """The integral of J^(n-1) c1(O(k)) for each bundle k, by default those of the basis divisors.

    On a threefold it is d_abc t^a t^b k^c. The integrand is (n-1)! g^(a bbar) F_(a bbar) times the volume form.
    """
    manifold, n = metric.manifold, metric.manifold.dimension
    charges = np.eye(len(manifold.ambient.basis)) if bundles is None else checked_bundles(manifold, bundles)

    def integrands(block: slice) -> Floats:
        frames = form.frames(block, curvature=True)
        return frames.traces(frames.chart.curvature)

    with one_thread():
        form = VolumeForm(metric, points_for(metric, points, seed))
        values = np.concatenate(list(map(integrands, blocks(len(form.points)))))
        values *= math.factorial(n - 1) * metric.quotient.size ** (n - 1) / metric.sheets
        return [form.integral(values @ k) for k in charges]
