"""Indices that obstruct a free action: ordinary ones, which the order must divide, and character-valued ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from flint import fmpz_poly

from cyscan.arrays import Ints
from cyscan.errors import InputError
from cyscan.geometry.canonical import Matrix, as_matrix
from cyscan.geometry.intersections import projective_form
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.actions import Action
from cyscan.quotients.groups import named_group
from cyscan.quotients.reduction import element_cycles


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


def character_index(action: Action, element: int, bundle: Sequence[int]) -> tuple[list[int], int]:
    """sum_i (-1)^i Tr(g on H^i(X, O(bundle))), by the Koszul complex, for one of `action.elements`.

    Returns its integer coefficients in the powers of exp(2 pi i / n), reduced so that zero is the empty list, and n.
    It has a meaning only up to a phase, since g can be rescaled. For a free action it vanishes, except at the identity.
    """
    if element not in range(action.order):
        raise InputError(f"the elements of {action.group} are numbered from 0 to {action.order - 1}, not {element}")
    cycles = element_cycles(action, element)
    degree = dict(zip(cycles.of_row.tolist(), bundle))
    if len(bundle) != len(cycles.of_row) or [degree[cycle] for cycle in cycles.of_row] != list(bundle):
        raise InputError(
            f"the line bundle {list(bundle)} needs a degree per row, equal on rows that the element permutes"
        )
    n, cyclotomic = cycles.modulus, fmpz_poly.cyclotomic(cycles.modulus)
    # A cycle of equations is in a term of the complex whole or not at all. Terms are kept by their degrees.
    terms = {tuple(degree[cycle] for cycle in range(len(degree))): fmpz_poly([1])}
    waiting = set(range(len(cycles.degrees)))
    for cycle, size in enumerate(cycles.sizes):
        for e in waiting.intersection(np.flatnonzero(cycles.degrees[:, cycle]).tolist()):
            waiting.remove(e)
            for key, value in list(terms.items()):
                lower = tuple(np.subtract(key, cycles.degrees[e, cycle:]).tolist())
                terms[lower] = terms.get(lower, 0) - value.left_shift(int(cycles.holonomy[e]))
        eigenvalues = cycles.eigenvalues[cycle, :size].tolist()
        traces = {k: _projective_trace(eigenvalues, k, n) for k in {key[0] for key in terms}}
        summed: dict[tuple[int, ...], Any] = defaultdict(fmpz_poly)
        for key, value in terms.items():
            summed[key[1:]] += value * traces[key[0]] % cyclotomic
        terms = {key: value for key, value in summed.items() if value}
    return [int(c) for c in terms.get((), fmpz_poly()).coeffs()], n


def _projective_trace(eigenvalues: list[int], degree: int, n: int) -> Any:
    """The index of O(degree) on projective space: polynomials, or by Serre duality their duals."""
    if degree < 0:
        if degree > -len(eigenvalues):
            return fmpz_poly()
        dual = _projective_trace([-value for value in eigenvalues], -degree - len(eigenvalues), n)
        return (-1) ** (len(eigenvalues) - 1) * dual.left_shift(-sum(eigenvalues) % n)
    counts = [Counter({0: 1}), *(Counter[int]() for _ in range(degree))]  # monomials, by degree and phase
    for value in eigenvalues:
        for k in range(degree):
            counts[k + 1].update({(phase + value) % n: count for phase, count in counts[k].items()})
    return fmpz_poly([counts[degree][phase] for phase in range(n)])
