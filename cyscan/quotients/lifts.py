"""All linear actions above one permutation of the rows, up to changes of basis.

Each orbit of rows carries a projective representation of its stabiliser. Their cocycles fix those of the equations,
which carry representations in turn. Multiplying a factor's matrices by a character, a twist, changes no map of the
ambient space. So a class of actions is labelled by the cocycles and the least list of representations under twists.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cyscan.arrays import Ints
from cyscan.geometry.canonical import as_matrix
from cyscan.quotients.actions import relabelled_symbols, weights_of
from cyscan.quotients.blocks import Counts, Representations, cosets_of
from cyscan.quotients.budget import Budget
from cyscan.quotients.family import hashes, terms_of
from cyscan.quotients.fixed_loci import rows_of
from cyscan.quotients.groups import AbelianGroup, Subgroup
from cyscan.quotients.permutations import RowAction

Label = tuple[tuple[int, ...], tuple[Counts, ...]]  # the class of each row orbit's cocycle; each orbit's contents
Lift = tuple[Ints, Ints]  # images and phases (order, symbols) of every element


@dataclass(frozen=True)
class _Orbit:
    """An orbit of rows, or of distinct columns."""

    degrees: Ints  # (rows,), of the first member
    stabiliser: Subgroup
    symbols: Ints  # (order, dimension): those of the member to which each element takes the first


class Lifts:
    def __init__(self, configuration: Ints, action: RowAction, modulus: int) -> None:
        """`modulus` must be a multiple of the square of the group's exponent."""
        self.configuration, self.action, self.group, self.modulus = configuration, action, action.group, modulus
        rows = len(configuration)
        self.row_of, self.weights = rows_of(configuration), weights_of(configuration)
        self.first_rows = np.flatnonzero(action.rows.min(0) == np.arange(rows)).tolist()
        self.orbits = [*self._orbits(0, len(self.row_of)), *self._orbits(len(self.row_of), self.weights.shape[1])]
        self.sizes = [orbit.symbols.shape[1] for orbit in self.orbits]
        # For each orbit of rows, two characters of the stabiliser, spread over the orbit: (2, order, rows).
        self.characters = np.zeros((len(self.first_rows), 2, self.group.order, rows), np.int64)
        for characters, first, orbit in zip(self.characters, self.first_rows, self.orbits):
            cosets = cosets_of(self.group, orbit.stabiliser)
            basis = self.group.coordinates(orbit.stabiliser, modulus)
            characters[:, :, action.rows[cosets.representatives, first]] = basis[:, cosets.remainders.T]
        self.degrees = np.array([orbit.degrees for orbit in self.orbits])
        twists = (self.characters @ self.degrees.T % modulus).reshape(-1, self.group.order, len(self.orbits))
        self.twists = [np.ascontiguousarray(twist.T) for twist in twists if twist.any()]  # each (orbits, order)
        self.ranks = [self.group.grid(orbit.stabiliser).shape for orbit in self.orbits[: len(self.first_rows)]]
        self._representations: dict[tuple[int, ...], list[Representations]] = {}
        self._matrices: dict[tuple[Representations, int, Counts], tuple[Ints, Ints, Ints]] = {}

    def labels(self, trace_bounds: Sequence[int] | None, budget: Budget) -> Iterator[Label]:
        """Every class that is faithful and has independent invariant polynomials.

        With bounds, instead every class but some in which an element fixes a row with a trace above the row's bound.
        """
        sizes, row_orbits = self.sizes, len(self.first_rows)
        bounds = [trace_bounds[row] for row in self.first_rows] + sizes[row_orbits:] if trace_bounds else sizes

        def extend(
            classes: tuple[int, ...], chosen: tuple[Counts, ...], twists: list[Ints], most: dict[int, Counts] | None
        ) -> Iterator[Label]:
            kinds, depth = self.kinds(classes), len(chosen)
            if depth == len(kinds):
                yield classes, chosen
                return
            if depth == row_orbits and not trace_bounds and not (most := self._polynomials((classes, chosen))):
                return
            seen: set[Counts] = set()
            for counts in kinds[depth].sums(sizes[depth], bounds[depth], most[depth] if most else None):
                budget.check()
                if counts not in seen:
                    orbit, stabiliser = self._twist_orbit(kinds[depth], depth, counts, twists)
                    seen.update(orbit)
                    yield from extend(classes, (*chosen, counts), stabiliser, most)

        for classes in self.cocycle_classes(trace_bounds, budget):
            yield from extend(classes, (), self.twists, None)

    def cocycle_classes(self, trace_bounds: Sequence[int] | None, budget: Budget) -> Iterator[tuple[int, ...]]:
        """The choices of a cocycle for each orbit of rows that leave every orbit a representation of its size."""
        options, sizes = [], self.sizes
        for index, (_, count) in enumerate(self.ranks):
            kinds = (self._kind(index, k * self._row_cocycle(index)[..., self.first_rows[index]]) for k in range(count))
            bound = trace_bounds[self.first_rows[index]] if trace_bounds else sizes[index]
            options.append([k for k, kind in enumerate(kinds) if any(kind.sums(sizes[index], bound))])
        for classes in itertools.product(*options):
            budget.check()
            if all(size % kind.dimension == 0 for size, kind in zip(sizes, self.kinds(classes))):
                yield classes

    def lift(self, label: Label) -> Lift:
        """Monomial matrices for a class."""
        images, phases = np.zeros((2, self.group.order, self.weights.shape[1]), np.int64)
        for index, (kind, counts) in enumerate(zip(self.kinds(label[0]), label[1])):
            if (kind, index, counts) not in self._matrices:
                self._matrices[kind, index, counts] = self._direct_sum(kind, self.orbits[index], counts)
            symbols, images[:, symbols], phases[:, symbols] = self._matrices[kind, index, counts]
        return images, phases

    def label(self, images: Ints, phases: Ints) -> Label:
        """The class of any monomial matrices above this permutation. Each element may be rescaled as it likes."""
        classes, rescaling = [], np.zeros((self.group.order, len(self.configuration)), np.int64)
        for index, (first, (_, count), orbit) in enumerate(zip(self.first_rows, self.ranks, self.orbits)):
            symbol, grid = orbit.symbols[0, 0], self.group.grid(orbit.stabiliser)
            cocycle = phases[:, symbol, None] + phases[:, images[:, symbol]].T - phases[self.group.table, symbol]
            a, b = grid[1 % len(grid), 0], grid[0, 1 % count]
            classes.append(int((cocycle[b, a] - cocycle[a, b]) % self.modulus * count // self.modulus))
            difference = (classes[-1] * self._row_cocycle(index)[..., first] - cocycle) % self.modulus
            cosets = cosets_of(self.group, orbit.stabiliser)
            members = self.action.rows[cosets.representatives, first]
            rescaling[:, members] = cosets.induced(difference, cosets.character(difference, self.modulus)).T
        phases = (phases + rescaling @ self.weights) % self.modulus
        contents, twists, twist = [], self.twists, np.zeros((len(self.orbits), self.group.order), np.int64)
        for index, (kind, orbit) in enumerate(zip(self.kinds(tuple(classes)), self.orbits)):
            symbols = orbit.symbols[0]
            counts = kind.twisted(kind.decompose(images[:, symbols] == symbols, phases[:, symbols]), twist[index])
            reached, twists = self._twist_orbit(kind, index, counts, twists)
            contents.append(min(reached))
            twist = (twist + reached[contents[-1]]) % self.modulus
        return tuple(classes), tuple(contents)

    def relabelled(self, lift: Lift, automorphism: Ints, symmetry: Ints) -> Lift:
        """Element g of the result is element automorphism[g], and its row r is row symmetry[r]."""
        columns = np.empty(self.configuration.shape[1], np.int64)
        columns[np.lexsort(self.configuration)] = np.lexsort(self.configuration[symmetry])
        old = relabelled_symbols(self.row_of, symmetry, columns)
        return np.argsort(old)[lift[0][automorphism][:, old]], lift[1][automorphism][:, old]

    def equivalents(self, label: Label, normaliser: list[tuple[Ints, Ints]], budget: Budget) -> set[Label]:
        """The classes that relabelling rows, columns and group elements makes of this one."""
        found, waiting = {label}, [label]
        while waiting and normaliser:
            lift = self.lift(waiting.pop())
            for automorphism, symmetry in normaliser:
                budget.check()
                if (other := self.label(*self.relabelled(lift, automorphism, symmetry))) not in found:
                    found.add(other)
                    waiting.append(other)
        return found

    def _polynomials(self, rows_only: Label) -> dict[int, Counts] | None:
        """For each orbit of equations, the contents of all polynomials of its degree. None if it is not faithful."""
        count, kinds = len(self.row_of), self.kinds(rows_only[0])
        images, phases = (part[:, :count] for part in self.lift(rows_only))
        scalar = (images == np.arange(count)) & (phases == phases[:, np.searchsorted(self.row_of, self.row_of)])
        if scalar[1:].all(1).any():
            return None
        equations, exponents = terms_of(as_matrix(self.configuration))
        names, contents = hashes(count)[images] @ exponents.T, {}
        for index in range(len(self.first_rows), len(self.orbits)):
            own = equations == self.orbits[index].symbols[0, 0] - count
            contents[index] = kinds[index].decompose(names[:, own] == names[0, own], phases @ exponents[own].T)
        return contents

    def _orbits(self, start: int, stop: int) -> Iterator[_Orbit]:
        members: dict[tuple[int, ...], list[int]] = {}
        for symbol, degrees in enumerate(as_matrix(self.weights[:, start:stop].T), start):
            members.setdefault(degrees, []).append(symbol)
        inverses, seen = np.argsort(self.action.rows, axis=1), set[tuple[int, ...]]()
        for degrees in members:
            if degrees not in seen:
                moved = as_matrix(np.array(degrees)[inverses])
                seen.update(moved)
                stabiliser = tuple(g for g, image in enumerate(moved) if image == degrees)
                yield _Orbit(np.array(degrees), stabiliser, np.array([members[image] for image in moved]))

    def _row_cocycle(self, index: int) -> Ints:
        """The clock and shift matrices' cocycle (order, order, rows), which generates all those of a row orbit."""
        first, second = self.characters[index]
        return second[:, None] * (first * self.ranks[index][0] // self.modulus)[:, self.action.rows].swapaxes(0, 1)

    def _kind(self, index: int, cocycle: Ints) -> Representations:
        return _representations(
            self.group, self.orbits[index].stabiliser, (cocycle % self.modulus).tobytes(), self.modulus
        )

    def kinds(self, classes: tuple[int, ...]) -> list[Representations]:
        """The irreducible representations that each orbit can hold, given the row orbits' cocycles."""
        if classes not in self._representations:
            cocycles = np.zeros((self.group.order, self.group.order, len(self.orbits)), np.int64)
            for index in np.flatnonzero(classes).tolist():
                cocycles += classes[index] * self._row_cocycle(index) @ self.degrees.T
            self._representations[classes] = [self._kind(k, cocycles[..., k]) for k in range(len(self.orbits))]
        return self._representations[classes]

    def _twist_orbit(
        self, kind: Representations, index: int, counts: Counts, twists: list[Ints]
    ) -> tuple[dict[Counts, Ints], list[Ints]]:
        """What the twists make of one orbit's contents, each with a twist that does it; and generators of the rest."""
        reached, stabiliser = {counts: np.zeros((len(self.orbits), self.group.order), np.int64)}, []
        if len(set(counts)) == 1:
            return reached, twists
        for twist in twists:
            before, multiple = list(reached.items()), twist
            while (image := kind.twisted(counts, multiple[index])) not in reached:
                for other, way in before:
                    reached[kind.twisted(other, multiple[index])] = (way + multiple) % self.modulus
                multiple = (multiple + twist) % self.modulus
            if image == counts and multiple is twist:
                stabiliser.append(twist)
            elif (rest := (multiple - reached[image]) % self.modulus).any():
                stabiliser.append(rest)
        return reached, stabiliser

    @staticmethod
    def _direct_sum(kind: Representations, orbit: _Orbit, counts: Counts) -> tuple[Ints, Ints, Ints]:
        """The symbols of an orbit, with their images and phases."""
        members = orbit.symbols[kind.cosets.representatives].tolist()
        # A member has as many cosets as the dimension, and each takes its next symbol in every summand.
        cosets = [member[members[:k].count(member) :: kind.dimension] for k, member in enumerate(members)]
        symbols = np.array(cosets)  # (cosets, summands)
        images = symbols[kind.cosets.targets.T].reshape(len(orbit.symbols), -1)
        return symbols.ravel(), images, kind.phases.repeat(counts, axis=2).reshape(images.shape)


@lru_cache(maxsize=1024)
def _representations(group: AbelianGroup, stabiliser: Subgroup, cocycle: bytes, modulus: int) -> Representations:
    return Representations(group, stabiliser, np.frombuffer(cocycle, np.int64).reshape(group.order, -1), modulus)
