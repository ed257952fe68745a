"""The character-valued index of a line bundle, which vanishes on a free action."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpz_poly

from cyscan.errors import InputError
from cyscan.quotients.actions import Action
from cyscan.quotients.reduction import element_cycles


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
