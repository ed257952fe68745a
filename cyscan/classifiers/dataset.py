"""Actions with their exact verdicts, and the two ways to split them by CICY."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.classifiers.batches import Actions, Bytes, joined, unpadded
from cyscan.errors import InputError
from cyscan.identity import digest, stream

FREE, UNIFORM, NEAR = range(3)  # kinds of action: free; drawn uniformly from the others; one character from a free one
SIDES = ("training", "validation", "test")
SPLITS = ("size", "hodge")
TRAINED_DEPTH = 1


class Part(NamedTuple):
    """What a data set holds of one matrix."""

    configuration: Bytes
    cicy: int
    depth: int  # ineffective splits from a listed matrix
    hodge: tuple[int, int]
    candidates: float  # an estimate of how many actions it has, free or not
    kinds: Bytes
    images: Bytes
    phases: Bytes


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every matrix has a free action, and all of those are here. A CICY's first matrix is a listed one."""

    group: str
    origin: dict[str, Any]  # the options that it was built with
    configurations: Bytes  # this and the next four have a row per matrix
    cicy: Ints
    depth: Ints
    hodge: Ints
    candidates: Floats
    matrix: Ints  # this and the rest have a row per action, in the order of the matrices
    kinds: Bytes
    images: Bytes
    phases: Bytes

    @classmethod
    def of(cls, group: str, origin: dict[str, Any], parts: Sequence[Part]) -> Self:
        configurations, cicy, depth, hodge, candidates, kinds, images, phases = zip(*parts)
        matrices = joined([matrix[None] for matrix in configurations]), *map(np.array, (cicy, depth, hodge, candidates))
        owners = np.repeat(np.arange(len(parts)), list(map(len, kinds)))
        arrays: list[Any] = [*matrices, owners, *map(joined, (kinds, images, phases))]
        return cls(group, origin, *arrays)

    @classmethod
    def array_names(cls) -> list[str]:
        return [field.name for field in fields(cls)[2:]]

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.array_names()}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.group, {name: hashlib.sha256(a.tobytes()).hexdigest() for name, a in self.arrays().items()})

    def actions(self, chosen: Ints) -> Actions:
        return Actions(self.group, self.configurations[self.matrix[chosen]], self.images[chosen], self.phases[chosen])

    def sides(self, split: str) -> Ints:
        """The place in `SIDES` of each matrix. It depends on the data alone, and not on the seed of any training.

        `size` is the paper's split: the CICYs of each matrix size are dealt out in turn, training first. `hodge` deals
        out whole Hodge pairs, the commonest first, each to the side that has the fewest CICYs.
        """
        numbers, first, place = np.unique(self.cicy, return_index=True, return_inverse=True)
        keys = self.hodge[first] if split == "hodge" else [unpadded(self.configurations[k]).shape for k in first]
        members: dict[tuple[int, ...], list[int]] = {}
        for index in stream("split", split).permutation(len(numbers)).tolist():
            members.setdefault(tuple(keys[index]), []).append(index)
        sides = np.full(len(numbers), -1)
        for own in sorted(members.values(), key=len, reverse=True):
            fewest = np.bincount(sides[sides >= 0], minlength=len(SIDES)).argmin()
            sides[own] = fewest if split == "hodge" else np.arange(len(own)) % len(SIDES)
        if sides.max() < len(SIDES) - 1:
            needs = "three Hodge pairs" if split == "hodge" else "three matrices of one size"
            raise InputError(f"{len(numbers)} CICYs are too few to leave one for the test, which takes {needs}")
        return sides[place]

    def balanced(self, matrices: Any, pooled: bool) -> Ints:
        """The free actions on the flagged matrices, and as many with fixed points.

        Those are drawn uniformly from all that the matrices have, if `pooled`, and so mostly from the largest.
        Otherwise each matrix gives as many as it has free ones.
        """
        free = np.flatnonzero(matrices[self.matrix] & (self.kinds == FREE))
        counts, sizes = np.bincount(self.matrix[free]), self.candidates * matrices
        if pooled and len(free):
            counts = stream("balanced").multinomial(len(free), sizes / sizes.sum())
        others = (np.flatnonzero((self.matrix == k) & (self.kinds == UNIFORM)) for k in np.flatnonzero(counts))
        return np.concatenate([free, *map(np.resize, others, counts[counts > 0])])

    def represented(self) -> Floats:
        """How many of its matrix's candidates each action stands for. A near miss stands for none."""
        free, drawn = (np.bincount(self.matrix, self.kinds == kind) for kind in (FREE, UNIFORM))
        each = np.maximum(self.candidates - free, 1) / drawn.clip(1)
        return (self.kinds == FREE) + (self.kinds == UNIFORM) * each[self.matrix]

    def summary(self) -> dict[str, Any]:
        listed = self.depth[self.matrix] == 0
        counts = {"cicys": len(set(self.cicy.tolist())), "hodge_pairs": len(np.unique(self.hodge, axis=0))}
        counts |= {"matrices": len(self.cicy), "actions": len(self.kinds)}
        counts |= {"listed_free_actions": int((listed & (self.kinds == FREE)).sum())}
        return {"group": self.group, **self.origin, **counts, "fingerprint": self.fingerprint}
