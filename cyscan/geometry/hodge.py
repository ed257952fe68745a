"""h11 of a complete intersection of dimension three or more. On a threefold, h21 = h11 - euler / 2 follows."""

from functools import lru_cache

import numpy as np

from cyscan.arrays import Ints
from cyscan.geometry.intersections import projective_form

MAX_FACTORS = 20


def batyrev_h11(points: Ints, newton_vertices: Ints) -> int:
    """Batyrev's formula (alg-geom/9310003), from the lattice points of the N polytope and the vertices of its dual.

    The divisor of a point inside a facet misses X. That of a point inside a face of codimension two meets X in as many
    components as the dual edge is long. Any other is irreducible.
    """
    touching = points @ newton_vertices.T == -1
    facets = touching.sum(1)
    edges = newton_vertices[np.nonzero(touching[facets == 2])[1]]
    components = np.gcd.reduce(edges[::2] - edges[1::2], axis=1).sum() + (facets > 2).sum()
    return int(components) - points.shape[1]


def cicy_h11(configuration: Ints) -> int | None:
    """h11 of a CICY, or None where it is a product, is disconnected, or has too many factors.

    By Lefschetz's theorem each factor gives one class, except where a set of factors, with the equations that lie
    wholly inside it, defines a point, a curve or a surface onto which X maps. These are rational, so their Euler
    numbers give their h11. Each adds what its own subsets have not accounted for.
    """
    rows = len(configuration)
    if rows > MAX_FACTORS:
        return None
    factors, bits = configuration.sum(1) - 1, 1 << np.arange(rows)
    supports, subsets = bits @ (configuration > 0), np.arange(1, 1 << rows)
    inside = (subsets[:, None] & supports) == supports
    dimensions = ((subsets[:, None] & bits) > 0) @ factors - inside.sum(1)
    excess: dict[int, int] = {}
    for subset in subsets[dimensions <= 2].tolist():  # ascending, so subsets come first
        chosen = (subset & bits) > 0
        block = configuration[chosen][:, inside[subset - 1]]
        h11 = _rational_h11(tuple(factors[chosen].tolist()), tuple(block.ravel().tolist()))
        if h11 is None:
            return None
        excess[subset] = h11 - subset.bit_count() - sum(e for part, e in excess.items() if part & subset == part)
    return rows + sum(excess.values())


@lru_cache(maxsize=100_000)
def _rational_h11(factors: tuple[int, ...], degrees: tuple[int, ...]) -> int | None:
    """h11 of a point, a line or a rational surface; None for anything else."""
    form = projective_form(factors, degrees)
    if form.dimension <= 0:
        return 0 if form.numbers == {(): 1} else None
    if form.dimension == 1:
        return 1 if form.euler == 2 else None
    c1_squared = form.contract(form.multiplicities - form.normal.sum(0), 0)
    return form.euler - 2 if c1_squared + form.euler == 12 else None  # Noether's formula for chi(O) = 1
