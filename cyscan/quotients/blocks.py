"""Projective representations of an abelian group on one orbit of rows, or of equal-degree equations.

The matrices obey the group law up to a cocycle t: for a symbol i of the orbit's first member,
phases[g, i] + phases[h, images[g, i]] = t[g, h] + phases[g + h, i]. The irreducible representations with that cocycle
are induced from characters of a largest subgroup whose matrices commute, and are told apart by the central subgroup.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cyscan.arrays import Ints
from cyscan.quotients.groups import AbelianGroup, Subgroup

Flags = NDArray[np.bool_]
Counts = tuple[int, ...]  # how often each irreducible representation occurs


class Cosets:
    """s[c] + g = remainders[c, g] + s[targets[c, g]], with s the first element of each coset of the subgroup."""

    def __init__(self, group: AbelianGroup, subgroup: Subgroup) -> None:
        self.group, self.subgroup = group, subgroup
        self.representatives, coset = np.unique(group.table[list(subgroup)].min(0), return_inverse=True)
        remainder = np.zeros(group.order, np.int64)
        members = np.array(subgroup)[:, None]
        remainder[group.table[members, self.representatives]] = members
        sums = group.table[self.representatives]
        self.targets, self.remainders = coset[sums], remainder[sums]

    def character(self, cocycle: Ints, modulus: int) -> Ints:
        """One solution of x[g] + x[h] = cocycle[g, h] + x[g + h] on the subgroup, where the cocycle is symmetric."""
        grid, phases = self.group.grid(self.subgroup), np.zeros(self.group.order, np.int64)
        for line in (grid[:, 0], grid[0]):
            steps = cocycle[line, line[1 % len(line)]]
            phases[line] = np.arange(len(line)) * (steps.sum() // len(line)) - (steps.cumsum() - steps)
        phases[grid] = phases[grid[:, :1]] + phases[grid[:1]] - cocycle[grid[:, :1], grid[:1]]
        return phases % modulus

    def induced(self, cocycle: Ints, character: Ints) -> Ints:
        """The phases (cosets, order) of the representation with a symbol for each coset."""
        back = cocycle[self.remainders, self.representatives[self.targets]]
        return cocycle[self.representatives] + character[self.remainders] - back


cosets_of = cache(Cosets)


class Representations:
    """The irreducible representations of a stabiliser with a given cocycle (order, order), out of `modulus`."""

    def __init__(self, group: AbelianGroup, stabiliser: Subgroup, cocycle: Ints, modulus: int) -> None:
        self.cocycle, self.modulus = cocycle, modulus
        commute = (cocycle - cocycle.T) % modulus == 0
        self.centre = np.array([g for g in stabiliser if commute[g, list(stabiliser)].all()])
        commuting: list[int] = []
        for g in stabiliser:
            if commute[g, commuting].all():
                commuting.append(g)
        self.dimension = len(stabiliser) // len(commuting)
        self.cosets = cosets_of(group, tuple(commuting))
        multiples = np.indices(group.grid(tuple(commuting)).shape).reshape(2, -1).T
        characters = self.cosets.character(cocycle, modulus) + multiples @ group.coordinates(tuple(commuting), modulus)
        self.central, chosen = np.unique(characters[:, self.centre] % modulus, axis=0, return_index=True)
        induced = [self.cosets.induced(cocycle, character) for character in characters[chosen]]
        self.phases = np.array(induced).T % modulus  # (order, cosets, representations)
        self._place = {row.tobytes(): index for index, row in enumerate(self.central)}
        self._twists: dict[bytes, list[int]] = {}

    def sums(self, dimension: int, trace_bound: int, most: Counts | None = None) -> Iterator[Counts]:
        """The direct sums of that dimension that `most` contains, less some with a trace above the bound."""
        kinds = len(self.central)
        total, rest = divmod(dimension, self.dimension)
        slack = trace_bound * (kinds - 1) // self.dimension  # by the orthogonality of characters
        if not rest:
            low, high = max(0, -((slack - total) // kinds)), (total + slack) // kinds
            yield from _compositions(total, low, most or (high,) * kinds)

    def twisted(self, counts: Counts, character: Ints) -> Counts:
        """The representation times an ordinary character (order,)."""
        key = character.tobytes()
        if key not in self._twists:
            self._twists[key] = [
                self._place[row.tobytes()] for row in (self.central - character[self.centre]) % self.modulus
            ]
        return tuple(map(counts.__getitem__, self._twists[key]))

    def decompose(self, fixed: Flags, phases: Ints) -> Counts:
        """The contents of a monomial representation, from whether each element fixes each symbol, and its phase.

        An orbit of the centre holds once each character that agrees with the phases of a symbol's stabiliser.
        """
        fixed = fixed[self.centre]
        agree = (self.central[:, :, None] == phases[self.centre] % self.modulus) | ~fixed
        return tuple((agree.all(1) @ fixed.sum(0) // (len(self.centre) * self.dimension)).tolist())


def _compositions(total: int, low: int, highs: Counts) -> Iterator[Counts]:
    """In ascending order."""
    if not highs:
        yield ()
        return
    others = highs[1:]
    for first in range(max(low, total - sum(others)), min(highs[0], total - low * len(others)) + 1):
        for rest in _compositions(total - first, low, others):
            yield (first, *rest)
