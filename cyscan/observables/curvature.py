"""Curvature from the metric alone, by central differences in a holomorphic chart about each point."""

import itertools
import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.catalogs.documents import validate
from cyscan.errors import CyscanError
from cyscan.identity import stream
from cyscan.metrics.formulas import Formulas
from cyscan.metrics.metric import BLOCK, Metric, blocks
from cyscan.metrics.quotient import Functions
from cyscan.metrics.stencils import Stencil, stencil
from cyscan.observables.measures import Frames, point_count, points_for
from cyscan.observables.options import EULER_EVALUATIONS, EULER_POINTS, RICCI_POINTS, EulerOptions
from cyscan.sampling.points import Estimate, Points
from cyscan.sampling.sample import sample
from cyscan.timing import one_thread

EULER_PART = 500_000  # points in memory at a time


def riemann(metric: Metric, z: Any, vectors: Any) -> Complexes:
    """R[p, a, b, c, d] = R(v_a, conj v_b, v_c, conj v_d), for points and vectors as a metric takes them.

    R_(a bbar c dbar) = -d_c dbar_d g_(a bbar) + g^(qbar r) d_c g_(a qbar) dbar_d g_(r bbar). On projective space it is
    g_(a bbar) g_(c dbar) + g_(a dbar) g_(c bbar). For a metric that is not Kahler it is the Chern connection's.
    """
    z, vectors = metric.checked(z, vectors)
    result = np.empty((len(z), *[vectors.shape[1]] * 4), complex)
    for block in _blocks(metric, len(z)):
        frames, tensor = _unitary_riemann(metric, z[block])
        v = metric.components(frames.chart, vectors[block]) @ np.linalg.inv(frames.unitary)
        for factor in (v, v.conj(), v, v.conj()):
            tensor = np.einsum("pa...,pka->p...k", tensor, factor)
        result[block] = metric.quotient.size * tensor
    return result


def ricci_measure(metric: Metric, points: Points | int = RICCI_POINTS, seed: int = 0) -> Estimate:
    """volume^(1/n) <|R|> in the measure |Omega|^2, with R = pi g^(a bbar) d_a dbar_b log det g."""
    rule = stencil(metric.manifold.dimension, mixed=False)
    with one_thread():
        points = points_for(metric, points, seed)
        logs = [np.linalg.slogdet(_nearby(metric, points.z[b], rule)[1])[1] for b in _blocks(metric, len(points))]
        return points.mean(
            np.pi
            / metric.sheets ** (1 / metric.manifold.dimension)
            * np.abs(np.concatenate(logs) @ np.trace(rule.second).real)
        )


def euler_integral(
    metric: Metric, points: Points | int = EULER_POINTS, seed: int = 0, evaluations: int = EULER_EVALUATIONS
) -> Estimate:
    """The integral of the top Chern form, which is the Euler number for any smooth metric.

    Much of it comes from small regions where X is sharply bent. So the curvature is taken at only about `evaluations`
    of the points, chosen at random with a preference for those regions, and reweighted.
    """
    options = validate(EulerOptions, {"evaluations": evaluations, **point_count(points)})
    parts = 1 if isinstance(points, Points) else -(-options.points // EULER_PART)
    with one_thread():
        if isinstance(points, Points):
            pools: Iterable[Points] = [points_for(metric, points, seed)]
        else:
            pools = (sample(metric.manifold, options.points // parts, seed, purpose=f"euler {k}") for k in range(parts))
        rng = stream("euler", seed)
        found = [_euler_part(metric, pool, options.evaluations / parts, rng) for pool in pools]
    parts *= metric.sheets
    return Estimate(sum(part.value for part in found) / parts, math.hypot(*(part.error for part in found)) / parts)


def _euler_part(metric: Metric, points: Points, evaluations: float, rng: np.random.Generator) -> Estimate:
    chance = _chances(_importance(metric, points), evaluations)
    kept, values = np.flatnonzero(rng.random(len(points)) < chance), np.zeros(len(points))
    for block in _blocks(metric, len(kept)):
        frames, tensor = _unitary_riemann(metric, points.z[kept[block]])
        values[kept[block]] = frames.density * top_chern(tensor) / chance[kept[block]]
    return points.integral(values)


def top_chern(tensor: Complexes) -> Floats:
    """det((i / 2 pi) R) over the volume form, from R (points, n, n, n, n) in a unitary frame.

    The determinant is built row by row, in the exterior algebra of each of the other three indices.
    """
    count, n = tensor.shape[:2]
    form = tensor[:, 0]
    for row in range(1, n):
        wedge = _wedge(n, row)
        form = np.einsum("pBCD,pbcd->pBbCcDd", form, tensor[:, row]).reshape(count, *[wedge.shape[0]] * 3)
        for _ in range(3):
            form = np.tensordot(form, wedge, (1, 0))
    return form.real.ravel()


@cache
def _wedge(n: int, degree: int) -> Floats:
    """The product of a form of this degree with a 1-form: (subsets * n, larger subsets)."""
    smaller, larger = (list(itertools.combinations(range(n), size)) for size in (degree, degree + 1))
    signs = np.zeros((len(smaller), n, len(larger)))
    for column, subset in enumerate(larger):
        for place, index in enumerate(subset):
            signs[smaller.index(subset[:place] + subset[place + 1 :]), index, column] = (-1) ** (degree - place)
    return signs.reshape(-1, len(larger))


def _blocks(metric: Metric, count: int) -> list[slice]:
    return blocks(count, BLOCK // metric.manifold.dimension**2)


def _nearby(metric: Metric, z: Complexes, rule: Stencil) -> tuple[Frames, Complexes]:
    """The metric (points, steps, n, n) at unit volume, in a chart in which it is 1 at the centre."""
    frames = Frames.at(metric, z, frame=True)
    if frames.omitted.any():
        raise CyscanError(
            f"the metric is not positive at {z[frames.omitted.argmax()].tolist()}; fit it with more steps"
        )
    x, back = frames.chart.x, np.exp(-metric.quotient.shift)
    moved, tangents = metric.variety.graph(
        x, frames.unitary @ frames.chart.frame, metric.variety(x)[1].conj(), rule.steps
    )
    return frames, metric.around(moved * back, tangents * back)


def _unitary_riemann(metric: Metric, z: Complexes) -> tuple[Frames, Complexes]:
    rule = stencil(metric.manifold.dimension, mixed=True)
    frames, g = _nearby(metric, z, rule)
    first, second = (np.tensordot(g, weights, (1, -1)) for weights in (rule.first, rule.second))
    return frames, np.einsum("paqc,pbqd->pabcd", first, first.conj()) - second


def _importance(metric: Metric, points: Points) -> Floats:
    """A cheap guess at each point's share of the Chern form.

    The Laplacian of log det(dp dp^H) is, but for the ambient space's curvature, the squared second fundamental form.
    """
    formulas, n = Formulas(), metric.manifold.dimension
    functions = Functions(metric.quotient, formulas, [formulas.determinant([0.0] * len(metric.manifold.degrees))])
    hessians = (functions.jets(points.z[block])[1][:, 1 + 2 * n :, 0] for block in blocks(len(points)))
    bending = np.concatenate([hessian[:, :: n + 1].sum(1) for hessian in hessians])
    low, middle = np.quantile(bending, [0.01, 0.5])
    return points.weight * (np.maximum(bending - low, 0) / (middle - low) + 0.6) ** (0.6 * n)


def _chances(importance: Floats, count: float) -> Floats:
    """min(1, c importance), with c such that they add up to `count`."""
    chance = np.minimum(1, importance * count / importance.sum())
    for _ in range(5):
        chance = np.minimum(1, chance * count / chance.sum())
    return chance if count < len(importance) else np.ones(len(importance))
