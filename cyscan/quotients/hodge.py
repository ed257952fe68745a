"""Hodge numbers of a smooth free quotient X/G.

H^2(X/G) is the invariant part of H^2(X), so its dimension is the mean trace of the group's elements there. As in
`cicy_h11`, H^2(X) is made of the hyperplanes and of the classes of the points, lines and rational surfaces onto which
sets of factors map X. An element has a trace on those that it keeps, which Lefschetz's fixed point theorem gives.
"""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cyscan.geometry.canonical import Matrix, as_matrix
from cyscan.geometry.intersections import projective_form
from cyscan.quotients.actions import GroupAction
from cyscan.quotients.family import manifold_of
from cyscan.quotients.fixed_loci import Cycles, cycles_of


@dataclass(frozen=True)
class HodgeNumbers:
    h11: int | None  # None where h11(X) is not known: on products, and past the limit on factors
    h21: int | None
    euler: int


def quotient_hodge_numbers(action: GroupAction) -> HodgeNumbers:
    """The numbers of X/G. They mean something only if the action is free and its generic member is smooth."""
    cover, elements = manifold_of(as_matrix(action.configuration)), action.elements
    euler = cover.euler // action.order
    if cover.h11 is None:
        return HodgeNumbers(None, None, euler)
    others = zip(elements.images[1:], elements.phases[1:])
    traces = [_trace(cycles_of(action.configuration, *element, action.level)) for element in others]
    h11, rest = divmod(cover.h11 + sum(traces), action.order)
    return HodgeNumbers(None, None, euler) if rest else HodgeNumbers(h11, h11 - euler // 2, euler)


def _trace(cycles: Cycles) -> int:
    """The trace on H^2(X), by inclusion and exclusion over the sets of row cycles whose image has dimension below 3."""
    row_lengths, equation_lengths = np.bincount(cycles.of_row), np.bincount(cycles.of_equation)
    bits = 1 << np.arange(len(row_lengths))
    supports, subsets = (cycles.degrees > 0) @ bits, np.arange(1, 1 << len(bits))
    dimensions = np.zeros(len(subsets), np.int64)
    for bit, dimension in zip(bits, row_lengths * (cycles.sizes - 1)):
        dimensions += dimension * (subsets & bit > 0)
    for support, length in zip(supports, equation_lengths):
        dimensions -= length * (subsets & support == support)
    fixed_rows = int(bits[row_lengths == 1].sum())
    restricted = (
        cycles.degrees * row_lengths // equation_lengths[:, None]
    )  # one equation's degrees on a fixed component
    excess: dict[int, int] = {}
    for subset, dimension in zip(subsets[dimensions <= 2].tolist(), dimensions[dimensions <= 2].tolist()):
        trace = dimension  # on a point or a line
        if dimension == 2:
            chosen, inside = np.flatnonzero(subset & bits), supports & subset == supports
            trace = -2  # the traces on H^0 and H^4 of a surface
            for choice in itertools.product(*(cycles.eigenspaces(cycle).items() for cycle in chosen.tolist())):
                eigenvalues, factors = zip(*choice)
                survive = inside & ((cycles.degrees[:, chosen] @ eigenvalues - cycles.holonomy) % cycles.modulus == 0)
                trace += _euler(factors, as_matrix(restricted[survive][:, chosen].T))
        below = sum(value for part, value in excess.items() if part & subset == part)
        if value := trace - (subset & fixed_rows).bit_count() - below:
            excess[subset] = value
    return fixed_rows.bit_count() + sum(excess.values())


@lru_cache(maxsize=10_000)
def _euler(factors: tuple[int, ...], degrees: Matrix) -> int:
    """Of a smooth complete intersection, which may be empty or a set of points."""
    form = projective_form(factors, degrees)
    return form.euler if form.numbers and form.dimension > 0 else form.numbers.get((), 0)
