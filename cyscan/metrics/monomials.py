"""Gauge-invariant monomials x^a conj(x)^b, smoothest first, and their sums over the orbits of a group."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.metrics.formulas import Formulas
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.symmetries import Group

MAX_EDGES = 40


def _rates(quotient: Quotient) -> Floats:
    """How fast each coordinate varies."""
    moments = quotient.level_set.typical
    return 1 / (moments * (1 + quotient.bend * moments))


def ranked(quotient: Quotient, characters: Ints) -> Ints:
    """One of each conjugate pair, those whose monomials vary most slowly first."""
    rows = characters[characters.any(1)]
    rows = np.unique(rows * np.sign(np.take_along_axis(rows, (rows != 0).argmax(1)[:, None], axis=1)), axis=0)
    return rows[np.argsort(np.round(np.abs(rows) @ _rates(quotient), 6), kind="stable")]


def edges(quotient: Quotient) -> Ints:
    """The cheapest edges of the moment polytope, as characters. Those at a vertex are local coordinates there."""
    ambient = quotient.manifold.ambient
    if ambient.factors is None:
        rows = ambient.dual_bases[0].transpose(0, 2, 1).reshape(-1, ambient.dimension)
        rows = rows // np.gcd.reduce(rows, axis=1, keepdims=True) @ ambient.rays.T
    else:
        unit, (first, second) = np.eye(ambient.coordinates, dtype=np.int64), np.triu_indices(ambient.coordinates, 1)
        rows = (unit[first] - unit[second])[ambient.classes[first] == ambient.classes[second]]
    chosen: list[Ints] = []
    for edge in ranked(quotient, rows):
        if len(chosen) < MAX_EDGES or np.linalg.matrix_rank([*chosen, edge]) > np.linalg.matrix_rank(chosen):
            chosen.append(edge)
    return np.array(chosen)


def with_sums(rows: Ints) -> Ints:
    return np.concatenate([rows, *(rows[:, None] + rows), *(rows[:, None] - rows)])


def short_characters(quotient: Quotient, lattice: Ints) -> Ints:
    """The short vectors of a lattice of characters, ranked: small combinations of an LLL-reduced basis."""
    from flint import fmpz_mat

    rates = _rates(quotient)
    scales = np.ceil(100 * rates / rates.min()).astype(np.int64)
    basis = np.array([list(map(int, row)) for row in fmpz_mat((lattice * scales).tolist()).lll().tolist()]) // scales
    if len(basis) > 5:
        return ranked(quotient, np.concatenate([basis, with_sums(ranked(quotient, with_sums(basis))[:MAX_EDGES])]))
    return ranked(quotient, np.array(list(itertools.product(range(-2, 3), repeat=len(basis)))) @ basis)


def smoothest(quotient: Quotient, steps: Ints) -> Iterator[tuple[float, Ints, Ints]]:
    """The energy and the exponents a, b of the monomials whose characters a - b are sums of the `steps`, from 1 on.

    A monomial is a character of the torus times a power of the moments |x_i|^2, of which the D-terms leave only some
    independent. If a set of d coordinates with equal charges has moments that add up to t, degree k in them and in
    their conjugates costs k (k + d - 1) / t.
    """
    ambient, typical = quotient.manifold.ambient, quotient.level_set.typical
    members = (ambient.classes[:, None] == np.unique(ambient.classes)).astype(float)
    offsets, sizes = np.maximum(members.sum(0) - 1, 1), typical @ members
    free: list[int] = []
    for i in np.argsort(-(sizes / (1 + offsets)) @ members.T, kind="stable").tolist():
        if np.linalg.matrix_rank(ambient.rays[[*free, i]]) > len(free):
            free.append(i)
    count = ambient.coordinates
    moves = np.vstack([np.pad([*steps, *-steps], [(0, 0), (0, count)]), np.eye(2 * count, dtype=int)[count:][free]])
    heap = [(0.0, (0,) * 2 * count)]
    seen = {heap[0][1]}
    while True:
        energy, state = heapq.heappop(heap)
        character, powers = np.reshape(state, (2, count))
        yield energy, character.clip(0) + powers, (-character).clip(0) + powers
        states = state + moves
        degrees = (np.abs(states[:, :count]) / 2 + states[:, count:]) @ members
        costs = np.round((degrees * (degrees + offsets)) @ (1 / sizes), 9)
        for cost, later in zip(costs.tolist(), map(tuple, states.tolist())):
            if later not in seen:
                seen.add(later)
                heapq.heappush(heap, (cost, later))


class Orbits:
    """Sums over a group of monomials x^a conj(x)^b that its phase rotations fix."""

    def __init__(self, formulas: Formulas, group: Group) -> None:
        self.formulas, self._seen = formulas, set[tuple[int, ...]]()
        self._back = np.argsort([symmetry.order for symmetry in group.cosets], axis=1)
        self._angles = np.angle([symmetry.phases for symmetry in group.cosets])
        self._conjugates = [symmetry.conjugates for symmetry in group.cosets]

    def sums(self, a: Ints, b: Ints) -> list[int]:
        """Re and Im of the sum, as far as they are not zero; nothing if the orbit or its conjugate came before."""
        if (*a.tolist(), *b.tolist()) in self._seen:
            return []
        weights: dict[Any, Any] = defaultdict(complex)  # of each image, or else of its conjugate: in Re, and in Im
        images = zip(map(tuple, a[self._back].tolist()), map(tuple, b[self._back].tolist()))
        for (left, right), phase, conjugates in zip(images, np.exp(1j * self._angles @ (a - b)), self._conjugates):
            self._seen |= {left + right, right + left}
            parts = phase * np.array([1, -1j])
            parts = parts.real if left == right else parts.conj() if (left < right) != conjugates else parts
            weights[max(left, right), min(left, right)] += parts
        monomial = self.formulas.monomial
        forms = (
            [
                (monomial(left), monomial(right), complex(c[part]))
                for (left, right), c in weights.items()
                if abs(c[part]) > 1e-6
            ]
            for part in (0, 1)
        )
        return [self.formulas.form(terms) for terms in forms if terms]
