"""The ways in which an abelian group can permute the rows of a configuration matrix, up to relabelling."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from cyscan.arrays import Ints
from cyscan.geometry.canonical import row_symmetries
from cyscan.quotients.budget import Budget, Undecided
from cyscan.quotients.groups import AbelianGroup

MAX_SYMMETRIES = 400_000


def generated(candidates: Iterable[Sequence[int]], size: int, budget: Budget) -> tuple[Ints, list[int]]:
    """The permutation group that the candidates generate, identity first, and the places of a few that suffice."""
    elements: list[tuple[int, ...]] = [tuple(range(size))]
    seen, needed, generators = set(elements), [], []
    for place, candidate in enumerate(map(tuple, candidates)):
        if candidate in seen:
            continue
        needed.append(place)
        generators.append(itemgetter(*candidate))
        for element in elements:
            budget.check()
            for generator in generators:
                if (product := generator(element)) not in seen:
                    seen.add(product)
                    elements.append(product)
            if len(elements) > MAX_SYMMETRIES:
                raise Undecided(f"the matrix has more than the limit of {MAX_SYMMETRIES} symmetries")
    return np.array(elements), needed


@dataclass(frozen=True)
class RowAction:
    """Element g takes row r to row rows[g, r]."""

    group: AbelianGroup
    rows: Ints  # (order, rows)
    symmetries: Ints  # (count, rows): every row permutation that preserves the matrix

    def relabellings(self, other: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Automorphisms f, each with all the symmetries s for which other[f[g], s[r]] = s[rows[g, r]], if any."""
        generators = self.group.generators
        moved = self.symmetries[:, self.rows[generators]].swapaxes(0, 1)
        known: dict[bytes, Ints] = {}
        for automorphism in self.group.automorphisms:
            images = other[automorphism[generators]]
            if images.tobytes() not in known:
                known[images.tobytes()] = self.symmetries[(images[:, self.symmetries] == moved).all((0, 2))]
            if len(symmetries := known[images.tobytes()]):
                yield automorphism, symmetries

    def normaliser(self, budget: Budget) -> list[tuple[Ints, Ints]]:
        """Generators (f, s) of the relabellings that take this action to itself."""
        (identity, centraliser), *others = self.relabellings(self.rows)
        _, inner = generated(centraliser.tolist(), self.rows.shape[1], budget)
        _, outer = generated((f.tolist() for f, _ in others), self.group.order, budget)
        return [(identity, centraliser[k]) for k in inner] + [(others[k][0], others[k][1][0]) for k in outer]


def symmetries_of(configuration: Ints, budget: Budget) -> Ints:
    return generated(row_symmetries(configuration), len(configuration), budget)[0]


def row_actions(configuration: Ints, group: AbelianGroup, balanced: Ints, budget: Budget) -> Iterator[RowAction]:
    """One homomorphism to the symmetries of the matrix from each class under conjugation and automorphisms.

    An element may fix a `balanced` row only if its order divides the row's number of coordinates.
    """
    symmetries = symmetries_of(configuration, budget)
    inverses, identity = np.argsort(symmetries, axis=1), symmetries[0]
    must_move = balanced & (configuration.sum(1) % group.orders[:, None] > 0)

    def roots(order: int, generator: int) -> Ints:
        power = symmetries
        for _ in range(order - 1):
            power = np.take_along_axis(symmetries, power, axis=1)
        return symmetries[(power == identity).all(1) & ~((symmetries == identity) & must_move[generator]).any(1)]

    def conjugates(permutation: Ints) -> Iterator[bytes]:
        budget.check()
        return map(bytes, np.take_along_axis(symmetries, permutation[inverses], axis=1).astype(np.uint8))

    def key(permutation: Ints) -> bytes:
        return bytes(permutation.tolist())

    seconds = roots(group.n, 1) if group.n > 1 else symmetries[:1]
    seen_firsts: set[bytes] = set()
    seen: set[tuple[bytes, ...]] = set()
    for a in roots(group.m, group.n):
        if key(a) in seen_firsts:
            continue
        seen_firsts.update(conjugates(a))
        for b in seconds[(seconds[:, a] == a[seconds]).all(1)]:
            if (key(a), key(b))[: len(group.generators)] in seen:
                continue
            budget.check()
            rows = _powers(a, group.m)[:, _powers(b, group.n)].reshape(group.order, -1)
            if ((rows == identity) & must_move).any():
                continue
            for images in {pair.tobytes(): pair for pair in rows[group.automorphisms[:, group.generators]]}.values():
                seen.update(zip(*map(conjugates, images)))
            yield RowAction(group, rows, symmetries)


def _powers(permutation: Ints, count: int) -> Ints:
    powers = [np.arange(len(permutation))]
    for _ in range(count - 1):
        powers.append(permutation[powers[-1]])
    return np.array(powers)
