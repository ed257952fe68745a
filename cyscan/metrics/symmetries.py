"""Symmetries that can be read off the equations. Each fixes every Kahler class, and so every Ricci-flat metric."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Ints
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.metric import FittedMetric
from cyscan.metrics.quotient import Chart

MAX_PERMUTATIONS = 5040  # to try; where there are more, only exchanges are tried


def _lattice(manifold: CalabiYau) -> list[Any]:
    """A basis, in echelon form, of the integer combinations of the differences of exponents within an equation."""
    rows = np.vstack([polynomial.exponents - polynomial.exponents[0] for polynomial in manifold.polynomials])
    rows, basis = rows.astype(object), []
    for column in range(rows.shape[1]):  # Euclid's algorithm
        while len(live := np.flatnonzero(rows[:, column])):
            least = live[np.abs(rows[live, column]).argmin()]
            pivot = rows[least] * (1 if rows[least, column] > 0 else -1)
            rows[live] -= np.outer(rows[live, column] // pivot[column], pivot)
            if len(live) == 1:
                basis.append(pivot)
            else:
                rows[least] = pivot
    return basis


def phase_charges(manifold: CalabiYau, characters: Ints) -> Ints:
    """Number the monomials x^character by how the phase rotations that preserve each equation's zeros act on them."""
    reduced, numbers = characters.astype(object), dict[tuple[int, ...], int]()
    for row in _lattice(manifold):
        column = np.flatnonzero(row)[0]
        reduced -= np.outer(reduced[:, column] // row[column], row)
    return np.array([numbers.setdefault(tuple(row), len(numbers)) for row in reduced])


def swaps(manifold: CalabiYau) -> list[Ints]:
    """The exchanges of two coordinates of equal charges that leave every equation as it is, as permutations."""
    classes = manifold.ambient.classes
    pairs = ((i, j) for i, j in itertools.combinations(range(len(classes)), 2) if classes[i] == classes[j])
    return _preserving(manifold, ([{i: j, j: i}.get(k, k) for k in range(len(classes))] for i, j in pairs))


def _permutations(manifold: CalabiYau) -> list[Ints]:
    classes = manifold.ambient.classes
    members = [np.flatnonzero(classes == first) for first in np.unique(classes)]
    if math.prod(math.factorial(len(block)) for block in members) > MAX_PERMUTATIONS:
        return swaps(manifold)
    choices, back = itertools.product(*map(itertools.permutations, members)), np.argsort(np.concatenate(members))
    return _preserving(manifold, (np.concatenate(choice)[back] for choice in choices))


def _preserving(manifold: CalabiYau, orders: Iterable[Any]) -> list[Ints]:
    def terms(order: Any) -> list[dict[tuple[int, ...], complex]]:
        return [dict(zip(map(tuple, p.exponents[:, order].tolist()), p.coefficients)) for p in manifold.polynomials]

    own = terms(slice(None))
    return [np.array(order) for order in orders if terms(order) == own]


@dataclass(frozen=True, eq=False)
class Symmetry:
    """z -> phases * z[order], or the same of the complex conjugate of z."""

    order: Ints
    phases: Complexes
    conjugates: bool = False

    def __call__(self, z: Complexes) -> Complexes:
        return self.phases * (z.conj() if self.conjugates else z)[..., self.order]

    def after(self, other: "Symmetry") -> "Symmetry":
        return Symmetry(other.order[self.order], self(other.phases), self.conjugates != other.conjugates)


def symmetry_group(manifold: CalabiYau, most: int) -> list[Symmetry]:
    """A group of at most `most` elements, made of phase rotations, permutations and complex conjugation."""
    count = manifold.ambient.coordinates
    same, ones = np.arange(count), np.ones(count, complex)
    turns = np.linalg.pinv(np.array(_lattice(manifold), float)).T
    candidates = [Symmetry(same, np.exp(2j * np.pi * turn)) for turn in turns]
    candidates += [Symmetry(order, ones) for order in (_permutations(manifold) if most > 1 else ())]
    candidates += [Symmetry(same, ones, True)] * all(np.isreal(p.coefficients).all() for p in manifold.polynomials)
    probe = np.exp(1j * np.sqrt(2 + np.pi * same))  # two elements are equal if they take it to the same point

    def place(symmetry: Symmetry) -> Complexes:
        return np.exp(np.log(symmetry(probe)) @ manifold.ambient.rays)

    def generated(generators: list[Symmetry]) -> list[Symmetry]:
        elements = [Symmetry(same, ones)]
        places = [place(elements[0])]
        for element in elements:
            for product in (generator.after(element) for generator in generators):
                if len(elements) <= most and np.abs(places - place(product)).max(1).min() > 1e-8:
                    elements.append(product)
                    places.append(place(product))
        return elements

    chosen, group = list[Symmetry](), generated([])
    for candidate in candidates:
        if 2 * len(group) <= most and len(group) < len(larger := generated([*chosen, candidate])) <= most:
            chosen, group = [*chosen, candidate], larger
    return group


def averaged(
    group: list[Symmetry], form: Callable[[Complexes, Complexes], Complexes], z: Complexes, vectors: Complexes
) -> Complexes:
    """The mean of the pull-backs of a Hermitian form, which is a function of points and tangent vectors."""
    images = ((form(symmetry(z), symmetry(vectors)), symmetry.conjugates) for symmetry in group)
    return np.mean([image.conj() if conjugates else image for image, conjugates in images], axis=0)


class SymmetricMetric(FittedMetric):
    """The mean of a metric over symmetries of X. It is in the same class, and much of a fit's error cancels in it."""

    def __init__(self, base: FittedMetric, most: int) -> None:
        super().__init__(base.quotient)
        self.base, self.most, self.curve, self.group = base, most, base.curve, symmetry_group(base.manifold, most)

    def around(self, z: Complexes, vectors: Complexes) -> Complexes:
        return averaged(self.group, self.base.around, z, vectors)

    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        return self.local_from_around(z, **wanted)

    def description(self) -> dict[str, Any]:
        return self.base.description() | {"symmetry": self.most}

    def arrays(self) -> dict[str, Any]:
        return self.base.arrays() | {"curve": self.curve}
