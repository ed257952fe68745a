"""h11 of a complete intersection of dimension three or more. On a threefold, h21 = h11 - euler / 2 follows."""

from collections.abc import Callable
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
    """h11 of a CICY, or None where it is a product, is disconnected, or has too many factors."""
    if len(configuration) > MAX_FACTORS:
        return None
    factors = configuration.sum(1) - 1

    def h11(rows: Ints, equations: Ints, dimension: int) -> int | None:
        return _rational_h11(tuple(factors[rows].tolist()), tuple(configuration[rows][:, equations].ravel().tolist()))

    return h2_trace(configuration, np.arange(len(configuration)), h11)


def h2_trace(configuration: Ints, cycle_of_row: Ints, on_image: Callable[[Ints, Ints, int], int | None]) -> int | None:
    """The trace on H^2(X) of a map that permutes the rows in those cycles. That of the identity is h11.

    By Lefschetz's theorem each factor gives one class, except where a set of factors, with the equations that lie
    wholly inside it, defines a point, a curve or a surface onto which X maps. Each set of cycles that does so adds what
    its own subsets have not accounted for. `on_image(cycles, equations, dimension)` is the trace on the H^2 of that
    image, or None if it is not rational, and then so is the result.
    """
    members = cycle_of_row == np.arange(cycle_of_row.max() + 1)[:, None]
    bits, subsets = 1 << np.arange(len(members)), np.arange(1, 1 << len(members))
    supports, fixed = bits @ (members @ configuration > 0), int(bits[members.sum(1) == 1].sum())
    inside = (subsets[:, None] & supports) == supports
    dimensions = ((subsets[:, None] & bits) > 0) @ (members @ (configuration.sum(1) - 1)) - inside.sum(1)
    excess: dict[int, int] = {}
    for subset in subsets[dimensions <= 2].tolist():  # ascending, so subsets come first
        trace = on_image(np.flatnonzero(subset & bits), np.flatnonzero(inside[subset - 1]), dimensions[subset - 1])
        if trace is None:
            return None
        below = sum(value for part, value in excess.items() if part & subset == part)
        if value := int(trace) - (subset & fixed).bit_count() - below:
            excess[subset] = value
    return fixed.bit_count() + sum(excess.values())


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
