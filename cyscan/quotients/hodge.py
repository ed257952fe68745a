"""Hodge numbers of a smooth free quotient X/G.

H^2(X/G) is the invariant part of H^2(X), so its dimension is the mean trace of the group's elements there. `h2_trace`
reduces each to traces on rational surfaces, which Lefschetz's fixed point theorem gives.
"""

import itertools
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from cyscan.arrays import Ints
from cyscan.geometry.canonical import Matrix, as_matrix
from cyscan.geometry.hodge import h2_trace
from cyscan.geometry.intersections import projective_form
from cyscan.quotients.actions import Action
from cyscan.quotients.family import manifold_of
from cyscan.quotients.fixed_loci import Cycles
from cyscan.quotients.reduction import element_cycles


@dataclass(frozen=True)
class HodgeNumbers:
    h11: int | None  # None where h11(X) is not known: on products, and past the limit on factors
    h21: int | None
    euler: int


def quotient_hodge_numbers(action: Action) -> HodgeNumbers:
    """The numbers of X/G. They mean something only if the action is free and its generic member is smooth."""
    cover = manifold_of(as_matrix(action.configuration))
    euler = cover.euler // action.order
    if cover.h11 is None:
        return HodgeNumbers(None, None, euler)
    others = (element_cycles(action, element) for element in range(1, action.order))
    traces = (h2_trace(action.configuration, cycles.of_row, partial(_on_image, cycles)) for cycles in others)
    h11, rest = divmod(cover.h11 + sum(filter(None, traces)), action.order)
    return HodgeNumbers(None, None, euler) if rest else HodgeNumbers(h11, h11 - euler // 2, euler)


def _on_image(cycles: Cycles, chosen: Ints, equations: Ints, dimension: int) -> int:
    """The trace on H^2 of a point, a line, or a rational surface, where it is the fixed locus's Euler number less 2."""
    if dimension < 2:
        return dimension
    inside, lengths = np.unique(cycles.of_equation[equations], return_counts=True)
    degrees, trace = cycles.degrees[inside][:, chosen], -2
    restricted = degrees * np.bincount(cycles.of_row)[chosen] // lengths[:, None]  # those of one equation
    for choice in itertools.product(*(cycles.eigenspaces(cycle).items() for cycle in chosen.tolist())):
        eigenvalues, factors = zip(*choice)
        survive = (degrees @ eigenvalues - cycles.holonomy[inside]) % cycles.modulus == 0
        trace += _euler(factors, as_matrix(restricted[survive].T))
    return trace


@lru_cache(maxsize=10_000)
def _euler(factors: tuple[int, ...], degrees: Matrix) -> int:
    """Of a smooth complete intersection, which may be empty or a set of points."""
    form = projective_form(factors, degrees)
    return form.euler if form.numbers and form.dimension > 0 else form.numbers.get((), 0)
