"""The symmetries that can be read off the equations: phases, permutations of the coordinates, and conjugation.

One that fixes a Kahler class is an isometry of its Ricci-flat metric, since that is unique.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.calabi_yau import CalabiYau

MAX_COSETS = 1500
TOLERANCE = 1e-10  # between coefficients that count as equal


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

    @property
    def coset(self) -> tuple[int, ...]:
        return *self.order.tolist(), self.conjugates


@dataclass(frozen=True, eq=False)
class Group:
    """The phase rotations that fix the characters in a `lattice`, and one element from each of the other `cosets`."""

    manifold: CalabiYau
    lattice: Ints  # (rank, coordinates), in echelon form
    cosets: Sequence[Symmetry]  # the identity first
    generators: Sequence[Symmetry] = ()  # of the cosets

    @classmethod
    def listed(cls, manifold: CalabiYau, elements: Sequence[Symmetry] = ()) -> Self:
        """From all its elements; by default the trivial group."""
        return cls(manifold, _echelon(manifold.ambient.rays.T)[0], elements or [_identity(manifold)], elements)

    @classmethod
    def of_phases(cls, manifold: CalabiYau) -> Self:
        """All rotations of the coordinates that preserve each equation's zeros."""
        return cls(manifold, _echelon(_differences(manifold))[0], [_identity(manifold)])

    @classmethod
    def found(cls, manifold: CalabiYau, *classes: Floats, containing: Sequence[Symmetry] = ()) -> Self:
        """Those that fix the given divisor classes. A group with over MAX_COSETS permutations gives a subgroup."""
        if manifold.given_polynomials is None:
            return cls.listed(manifold)
        generators = list(containing)
        cosets = _generated(manifold, generators)
        for order, conjugates in itertools.product(_permutations(manifold), (False, True)):
            if (*order.tolist(), conjugates) in cosets or not _fixes(manifold, order, classes):
                continue
            if (symmetry := _with_phases(manifold, order, conjugates)) is not None:
                if len(larger := _generated(manifold, [*generators, symmetry])) > MAX_COSETS:
                    break
                generators, cosets = [*generators, symmetry], larger
        return replace(cls.of_phases(manifold), cosets=list(cosets.values()), generators=generators)

    @cached_property
    def order(self) -> int:
        """Rotations that act through a continuous group, as on coordinates that vanish on X, are not counted."""
        everything = _echelon(self.manifold.ambient.rays.T)[0]
        pivots = [{np.flatnonzero(row)[0]: row[row != 0][0] for row in basis} for basis in (self.lattice, everything)]
        return len(self.cosets) * int(np.prod([pivot // pivots[1][column] for column, pivot in pivots[0].items()]))

    @property
    def all_generators(self) -> list[Symmetry]:
        turns, same = np.linalg.pinv(self.lattice.astype(float)).T, self.cosets[0].order
        return [*self.generators, *(Symmetry(same, np.exp(2j * np.pi * turn)) for turn in turns)]

    def remainders(self, characters: Ints) -> Ints:
        """Two monomials x^character have the same remainder if the phase rotations act alike on them."""
        reduced = characters.copy()
        for row in self.lattice:
            column = np.flatnonzero(row)[0]
            reduced -= np.outer(reduced[:, column] // row[column], row)
        return reduced

    def charges(self, characters: Ints) -> Ints:
        """The remainders, numbered."""
        return np.unique(self.remainders(characters), axis=0, return_inverse=True)[1].ravel()

    def averaged(self, values: Floats) -> Floats:
        """The mean over the permutations of something that has a value for each coordinate."""
        return np.mean([values[symmetry.order] for symmetry in self.cosets], axis=0)


def as_symmetries(matrices: Complexes) -> list[Symmetry]:
    """The maps z -> matrix z; or none of them, unless all are permutations with phases."""
    orders = np.abs(matrices).argmax(2)
    if not np.allclose(np.abs(matrices), np.eye(orders.shape[1])[orders], rtol=0, atol=TOLERANCE):
        return []
    return list(map(Symmetry, orders, np.take_along_axis(matrices, orders[:, :, None], axis=2)[:, :, 0]))


def _identity(manifold: CalabiYau) -> Symmetry:
    return Symmetry(np.arange(count := manifold.ambient.coordinates), np.ones(count, complex))


def _generated(manifold: CalabiYau, generators: Sequence[Symmetry]) -> dict[tuple[int, ...], Symmetry]:
    """One element from each coset, but no more than just over MAX_COSETS."""
    elements = [_identity(manifold)]
    found = {elements[0].coset: elements[0]}
    for element in elements:
        for product in (generator.after(element) for generator in generators):
            if len(found) <= MAX_COSETS and found.setdefault(product.coset, product) is product:
                elements.append(product)
    return found


def _differences(manifold: CalabiYau) -> Ints:
    return np.vstack([polynomial.exponents - polynomial.exponents[0] for polynomial in manifold.polynomials])


def _echelon(rows: Ints, angles: Any = 0.0) -> tuple[Ints, Floats]:
    """A basis of the rows' integer combinations, by Euclid's algorithm, and the same combinations of their angles."""
    rows, basis = np.c_[rows.astype(object), np.broadcast_to(angles, len(rows))], []
    for column in range(rows.shape[1] - 1):
        while len(live := np.flatnonzero(rows[:, column])):
            least = live[np.abs(rows[live, column]).argmin()]
            pivot = rows[least] * (1 if rows[least, column] > 0 else -1)
            rows[live] -= np.outer(rows[live, column] // pivot[column], pivot)
            rows[live, -1] %= 2 * np.pi
            if len(live) == 1:
                basis.append(pivot)
            else:
                rows[least] = pivot
    table = np.reshape(basis, (-1, rows.shape[1]))
    return table[:, :-1].astype(np.int64), table[:, -1].astype(float)


def _permutations(manifold: CalabiYau) -> Iterator[Ints]:
    """Those of the coordinates that preserve the ambient space and the moduli of the coefficients, by BLISS."""
    polynomials, ambient = manifold.polynomials, manifold.ambient
    sizes = np.concatenate([np.log(np.abs(p.coefficients) / np.abs(p.coefficients).max()) for p in polynomials])
    ascending = np.sort(sizes)
    shades = np.searchsorted(ascending[1:][np.diff(ascending) > TOLERANCE], sizes, side="right").tolist()
    generators = []
    if len(set(shades)) < len(shades):
        import igraph

        blocks = ambient.cones if ambient.factors is None else list(map(np.flatnonzero, ambient.charges))
        vertices: dict[tuple[Any, ...], int] = {("coordinate", i): i for i in range(ambient.coordinates)}
        links: list[tuple[Any, Any]] = [(("block", k), ("coordinate", i)) for k, b in enumerate(blocks) for i in b]
        terms = ((j, row) for j, p in enumerate(polynomials) for row in p.exponents.tolist())
        for number, ((j, row), shade) in enumerate(zip(terms, shades)):
            term, powers = (f"term {shade}", number), [(f"power {e}", i) for i, e in enumerate(row) if e]
            links += [(term, other) for other in [("equation", j), *powers]]
            links += [(power, ("coordinate", power[1])) for power in powers]
        edges = [[vertices.setdefault(end, len(vertices)) for end in link] for link in dict.fromkeys(links)]
        colours = np.unique([kind for kind, _ in vertices], return_inverse=True)[1].tolist()
        images = igraph.Graph(len(vertices), edges).automorphism_group(color=colours)
        generators = [Symmetry(np.array(image[: ambient.coordinates]), _identity(manifold).phases) for image in images]
    return (element.order for element in _generated(manifold, generators).values())


def _fixes(manifold: CalabiYau, order: Ints, classes: Sequence[Floats]) -> bool:
    ambient = manifold.ambient
    moved = ambient.charges[:, order] @ np.linalg.pinv(ambient.charges)
    same = all(np.abs(moved @ t - t).max() <= TOLERANCE * np.abs(t).max() for t in classes)
    return same and bool(ambient.characters(ambient.rays.T[:, order])[1].all())


def _with_phases(manifold: CalabiYau, order: Ints, conjugates: bool) -> Symmetry | None:
    """Phases with which the map takes each equation to a multiple of one, if there are any."""
    targets = [dict(zip(map(tuple, p.exponents[:, order].tolist()), p.coefficients)) for p in manifold.polynomials]
    options = []
    for polynomial in manifold.polynomials:
        rows, own = list(map(tuple, polynomial.exponents.tolist())), []
        for target in (target for target in targets if target.keys() == set(rows)):
            values = np.array([target[row] for row in rows])
            ratios = (values.conj() if conjugates else values) / polynomial.coefficients
            if np.allclose(np.abs(ratios / ratios[0]), 1, rtol=0, atol=10 * TOLERANCE):
                own.append(ratios / ratios[0])
        options.append(own)
    differences = _differences(manifold)
    for choice in itertools.islice(itertools.product(*options), 24):
        basis, angles = _echelon(differences, np.angle(ratios := np.concatenate(choice)))
        turns = np.linalg.pinv(basis.astype(float)) @ angles
        if np.abs(np.exp(1j * differences @ turns) - ratios).max() < 10 * TOLERANCE:
            return Symmetry(order, np.exp(1j * turns), conjugates)
    return None
