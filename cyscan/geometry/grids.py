"""Sets of Kahler classes. Any slice of one is computed without the rest, so that workers can share it."""

import itertools
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from cyscan.arrays import Floats
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.kahler import tidied
from cyscan.identity import stream

BLOCK = 512  # points that are placed together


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
    cone, n = manifold.kahler_cone, manifold.dimension
    tip, volumes = cone.tip, _volumes(manifold)
    relative = cone.walls / (cone.walls @ tip)[:, None]
    axes = (np.eye(len(tip)) - np.outer(tip, relative.mean(0)))[:, np.arange(len(tip)) != np.abs(tip).argmax()]
    axes = axes @ np.linalg.inv(np.linalg.cholesky((relative @ axes).T @ (relative @ axes))).T
    nodes = np.linspace(0, 1, n + 1)
    to_coefficients = np.linalg.inv(np.vander(nodes, increasing=True)) / volumes(tip[None])
    shrinking = np.array([math.comb(n, k) * (-1) ** k for k in range(n + 1)])  # (1 - s)^n

    def placed(offset: Floats) -> Floats:
        step = _mapped(axes, offset + ~offset.any(1, keepdims=True))  # the centre needs some direction
        step /= -_mapped(relative, step).min(1, keepdims=True)  # at tip + s * step, a curve has 1 - s of its volume
        volume = _mapped(to_coefficients, np.stack([volumes(tip + s * step) for s in nodes], axis=1))
        edge = shrinking - margin**n * volume  # its least positive root s is the greatest root 1 / s of the companion
        companion = np.tile(np.eye(n, k=-1), (len(step), 1, 1))
        companion[:, 0] = -edge[:, 1:] / edge[:, :1]
        roots = np.linalg.eigvals(companion)
        s = np.abs(offset).max(1) / np.where(np.abs(roots.imag) < 1e-6 * np.abs(roots), roots.real, 1).max(1, initial=1)
        size = np.polynomial.polynomial.polyval(s, volume.T, tensor=False) ** (1 / n)
        return (tip + s[:, None] * step) / size[:, None]

    offsets = 2 * cube - 1
    points = np.concatenate([placed(offsets[start : start + BLOCK]) for start in range(0, len(cube), BLOCK)])
    return [tidied(point) if moved else tip for point, moved in zip(points, map(np.any, offsets))]


def _mapped(matrix: Floats, vectors: Floats) -> Floats:
    """vectors @ matrix.T, but with the last bits of each row independent of the others, which BLAS does not promise."""
    return sum((vectors[:, k, None] * column for k, column in enumerate(matrix.T)), np.zeros(len(matrix)))


def _volumes(manifold: CalabiYau) -> Callable[[Floats], Floats]:
    """The integral of J^n as a function of many classes."""
    terms = manifold.intersections.in_basis
    indices = np.array([term[:-1] for term in terms], dtype=int).reshape(-1, manifold.dimension)
    numbers = np.array([term[-1] * len(set(itertools.permutations(term[:-1]))) for term in terms], dtype=float)
    return lambda points: (numbers * points.take(indices, axis=1).prod(2)).sum(1)
