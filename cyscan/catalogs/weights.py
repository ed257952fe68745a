"""Weight systems."""

import math
import re
from collections.abc import Sequence

import numpy as np

from cyscan.errors import InputError
from cyscan.geometry.polynomial import MAX_MONOMIALS
from cyscan.geometry.polytopes import ReflexivePolytope, hull_vertices
from cyscan.geometry.toric import MAX_DIMENSION

MAX_WEIGHT_SUM = 10_000


def is_weight_system(line: str) -> bool:
    return re.match(r"[1-9][0-9]*+(?:[\s,;]++[1-9][0-9]*+){4,}+[\s,;]*+(?:$|[A-Za-z#=])", line) is not None


def weights_of(line: str) -> list[int]:
    """The weights on a line `d w1 w2 ...` of a list, where d is their sum.

    >>> weights_of("18 1 1 1 6 9  M:376 5")
    [1, 1, 1, 6, 9]
    """
    numbers = re.match(r"[0-9]{1,9}(?:[\s,;]++[0-9]{1,9})++(?=[\s,;]*+($|[A-Za-z#=]))", line)
    degree, *weights = map(int, re.findall("[0-9]+", numbers[0])) if numbers else (-1,)
    if degree != sum(weights):
        raise InputError(f"expected a degree and then positive weights that add up to it, not {line[:60]!r}")
    return weights


def polytope_of_weights(weights: Sequence[int]) -> ReflexivePolytope:
    """The reflexive polytope whose dual is the Newton polytope of all monomials of degree sum(weights)."""
    weights, degree = list(weights), sum(weights)
    if not 4 <= len(weights) <= MAX_DIMENSION + 1 or min(weights) < 1 or degree > MAX_WEIGHT_SUM:
        raise InputError(f"give 4 to {MAX_DIMENSION + 1} positive weights; the limit on their sum is {MAX_WEIGHT_SUM}")
    if math.gcd(*weights) > 1:
        raise InputError(f"the weights have the common factor {math.gcd(*weights)}")
    weights.sort()
    exponents = np.zeros((1, 0), np.int64)
    for position in reversed(range(1, len(weights))):  # heaviest first, which keeps the partial list short
        room = (degree - exponents @ np.array(weights[position + 1 :], dtype=np.int64)) // weights[position] + 1
        if room.sum() > 100 * MAX_MONOMIALS:
            raise InputError(f"the weights have more monomials than the limit of {MAX_MONOMIALS:,}")
        exponents = np.c_[np.concatenate([np.arange(count) for count in room]), np.repeat(exponents, room, axis=0)]
    first, remainder = np.divmod(degree - exponents @ weights[1:], weights[0])
    exponents = np.c_[first, exponents][remainder == 0]
    if len(exponents) > MAX_MONOMIALS:
        raise InputError(f"the weights have {len(exponents):,} monomials, more than the limit of {MAX_MONOMIALS:,}")
    return ReflexivePolytope(hull_vertices((exponents - 1) @ _lattice_coordinates(weights)), "M")


def _lattice_coordinates(weights: list[int]) -> np.ndarray:
    """A matrix that takes the lattice {e : e . weights = 0} onto Z^d, by Euclid's algorithm on the weights."""
    left, inverse = list(weights), np.eye(len(weights), dtype=np.int64)
    while sum(map(bool, left)) > 1:
        small = min((w, i) for i, w in enumerate(left) if w)[1]
        for index in set(range(len(left))) - {small}:
            times, left[index] = divmod(left[index], left[small])
            inverse[small] += times * inverse[index]
    return np.delete(inverse, np.flatnonzero(left), axis=0).T
