"""What obstructs a free action: indices that its order must divide, and bounds from character-valued ones."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cyscan.arrays import Ints
from cyscan.errors import InputError
from cyscan.geometry.canonical import Matrix, as_matrix
from cyscan.geometry.intersections import projective_form
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.groups import named_group


def index_divisor(geometry: Any) -> int:
    """The greatest common divisor of the Euler characteristics and signatures of all N^k x TX^l.

    N is the normal bundle. These bundles descend to any free quotient, so its order divides this number. With
    n_k = ch_k(N), the products of N - rank and TX - 3 have five non-zero Euler characteristics: n_3 + n_1 c2 / 12,
    2 n_1 n_2, n_1^3, euler / 2 and -n_1 c2. Each signature is an integer combination of these.
    """
    return _index_divisor(as_matrix(threefold_configuration(geometry)))


@lru_cache(maxsize=16)
def _index_divisor(matrix: Matrix) -> int:
    configuration = np.array(matrix)
    form = projective_form((configuration.sum(1) - 1).tolist(), configuration)
    if not form.numbers:
        raise InputError("the equations of this configuration have no common solution")
    columns, total = configuration.T, configuration.sum(1)
    triples, values = np.array(list(form.numbers)).T, np.array(list(form.numbers.values()))
    orderings = np.array([1, 3, 6])[(np.diff(triples, axis=0) > 0).sum(0)]
    (a, b, c), (x, y, z) = columns[:, triples].swapaxes(0, 1), total[triples]
    cubes = int((values * orderings) @ (a * b * c).sum(0))
    mixed = int((values * orderings) @ (a * b * z + a * y * c + x * b * c).sum(0)) // 3
    with_c2 = int(total @ form.c2)
    whole = int((values * orderings) @ (x * y * z))
    return math.gcd((2 * cubes + with_c2) // 12, mixed, whole, form.euler // 2, with_c2)


def allowed_orders(geometry: Any) -> list[int]:
    """The orders above 1 that the indices leave possible for a group that acts freely and linearly.

    >>> allowed_orders([[5]])
    [5, 25]
    """
    divisor = index_divisor(geometry)
    return [order for order in range(2, divisor + 1) if divisor % order == 0]


def allows(geometry: Any, groups: Sequence[str] | None = None) -> bool:
    """Whether the indices of this matrix allow one of the named groups; by default, any group.

    >>> allows([[5]], ["Z2", "Z3"]), allows([[5]])
    (False, True)
    """
    return _has_order_dividing(index_divisor(geometry), groups)


def euler_allows(euler: int | None, groups: Sequence[str] | None = None) -> bool:
    """The part of `allows` that holds for every representation of a manifold, since N is not in it."""
    return _has_order_dividing((euler or 0) // 2, groups)


def _has_order_dividing(index: int, groups: Sequence[str] | None) -> bool:
    return abs(index) != 1 if groups is None else any(index % named_group(name).order == 0 for name in groups)


def trace_bounds(configuration: Ints) -> list[int]:
    """For each row, a bound on |trace of g on its coordinates|, if g fixes the row and acts freely.

    The character-valued index of the row's O(1) must vanish. In its Koszul sum, the only terms besides the trace are
    single roots of unity: one for each set of equations that has degree 1 in this row and shares no other row with
    the rest. Where the manifold is a product, the index may vanish for another reason, and there is no bound.
    """
    rows = configuration.tolist()
    masks = [sum(1 << j for j, degree in enumerate(row) if degree) for row in rows]
    if len(_joined(masks)) > 1:
        return list(map(sum, rows))
    bounds = []
    for index, row in enumerate(rows):
        linear = [1 << j for j, degree in enumerate(row) if degree == 1]
        pieces = _joined(linear + masks[:index] + masks[index + 1 :]) if linear else []
        bounds.append(sum(piece & masks[index] in linear for piece in pieces))
    return bounds


def _joined(masks: list[int]) -> list[int]:
    """The unions of overlapping sets."""
    pieces: list[int] = []
    for mask in masks:
        apart = []
        for piece in pieces:
            if piece & mask:
                mask |= piece
            else:
                apart.append(piece)
        pieces = [*apart, mask]
    return pieces
