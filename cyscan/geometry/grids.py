"""Sets of Kahler classes. Any slice of one is computed without the rest, so that workers can share it."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from cyscan.arrays import Floats
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.kahler import tidied
from cyscan.identity import stream


def grid(manifold: CalabiYau, indices: range, margin: float) -> list[Floats]:
    """The tip, then Sobol's sequence laid over the cone at the tip's volume. A cone of one dimension has one point."""
    from scipy.stats import qmc

    directions = len(manifold.ambient.basis) - 1
    if not directions or not indices:
        return [manifold.kahler_cone.tip] * (0 in indices)
    sequence = qmc.Sobol(directions, scramble=False).fast_forward(indices.start + 1)  # a corner, then the centre
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The balance properties")
        return _lay_out(manifold, sequence.random(len(indices)), margin)


def random_points(manifold: CalabiYau, indices: range, margin: float, seed: int) -> list[Floats]:
    """Seeded points of the region that `grid` covers."""
    directions = len(manifold.ambient.basis) - 1
    if not directions or not indices:
        return [manifold.kahler_cone.tip] * (0 in indices)
    rng = stream("kahler", manifold.ambient.to_json(), seed)
    rng.bit_generator.advance(indices.start * directions)  # type: ignore[attr-defined]
    return _lay_out(manifold, rng.random((len(indices), directions)), margin)


def mesh(axes: Sequence[tuple[float, float, int]], indices: range) -> list[Floats]:
    """A Cartesian grid of (from, to, count) per modulus; the last varies fastest."""
    start, stop, counts = map(np.array, zip(*axes))
    places = np.stack(np.unravel_index(np.array(indices, dtype=int), counts), axis=1)
    return list(map(tidied, start + (stop - start) * (places / np.maximum(counts - 1, 1))))


def line(start: Sequence[float], stop: Sequence[float], count: int, indices: range) -> list[Floats]:
    """Evenly spaced points, with both ends."""
    return [tidied(start + np.subtract(stop, start) * (index / max(count - 1, 1))) for index in indices]


def _lay_out(manifold: CalabiYau, cube: Floats, margin: float) -> list[Floats]:
    """Map the unit cube onto the classes that have the tip's volume and no curve below `margin` of its size there.

    The centre goes to the tip, and each ray from it to a ray that ends on the region's edge. Directions are measured by
    the relative change of the curve volumes, in the slice that keeps their sum, so that a thin cone is covered evenly.
    """
    cone, form = manifold.kahler_cone, manifold.intersections
    tip, n = cone.tip, manifold.dimension
    relative = cone.walls / (cone.walls @ tip)[:, None]
    axes = (np.eye(len(tip)) - np.outer(tip, relative.mean(0)))[:, np.arange(len(tip)) != np.abs(tip).argmax()]
    axes = axes @ np.linalg.inv(np.linalg.cholesky((relative @ axes).T @ (relative @ axes))).T
    nodes = np.linspace(0, 1, n + 1)
    to_coefficients, tip_volume = np.linalg.inv(np.vander(nodes)), form.contract(tip, 0)
    points = []
    for offset in 2 * cube - 1:
        if not offset.any():
            points.append(tip)
            continue
        step = axes @ offset
        step /= -(relative @ step).min()  # at tip + s * step, the curve that shrinks most has 1 - s of its volume
        volume = to_coefficients @ [form.contract(tip + s * step, 0) / tip_volume for s in nodes]
        shrinking = np.array([math.comb(n, k) * (-1) ** (n - k) for k in range(n + 1)])
        roots = np.roots(shrinking - margin**n * volume)
        edge = min(root.real for root in roots if abs(root.imag) < 1e-6 and root.real > 0)
        s = min(edge, 1) * np.abs(offset).max()
        points.append(tidied((tip + s * step) / np.polyval(volume, s) ** (1 / n)))
    return points
