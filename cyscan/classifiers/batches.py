"""Many actions of one group, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cyscan.errors import InputError
from cyscan.quotients.actions import GroupAction
from cyscan.quotients.groups import abelian_group, named_group

Bytes = NDArray[np.int8]

# For each subgroup of prime order, an element that generates it, as a product of the group's generators.
PRIME_WORDS: dict[str, list[tuple[int, ...]]] = {
    "Z2": [(0,)],
    "Z3": [(0,)],
    "Z4": [(0, 0)],
    "Z2xZ2": [(0,), (1,), (0, 1)],
}


def group_name(text: str) -> str:
    """The usual spelling of a group that has classifiers."""
    if (name := named_group(text).name) not in PRIME_WORDS:
        raise InputError(f"classifiers cover the groups {', '.join(PRIME_WORDS)}, not {name}")
    return name


@dataclass(frozen=True, eq=False)
class Actions:
    """The fields of `GroupAction`, stacked. Zeros at the end of each axis pad the smaller matrices."""

    group: str
    configurations: Bytes  # (actions, rows, columns), or (1, rows, columns) if they share it
    images: Bytes  # (actions, generators, symbols)
    phases: Bytes

    @property
    def level(self) -> int:
        return abelian_group(self.group).m ** 2

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, chosen: Any) -> Self:
        configurations = self.configurations[chosen if len(self.configurations) > 1 else slice(None)]
        return replace(self, configurations=configurations, images=self.images[chosen], phases=self.phases[chosen])

    def action(self, index: int | np.integer) -> GroupAction:
        configuration = unpadded(self.configurations[index if len(self.configurations) > 1 else 0]).astype(np.int64)
        symbols = configuration.sum() + configuration.shape[1]
        images, phases = (part[index, :, :symbols].astype(np.int64) for part in (self.images, self.phases))
        return GroupAction(configuration, self.group, images, phases, self.level)

    def prime_elements(self) -> tuple[Bytes, Bytes]:
        """Images and phases (actions, elements, symbols). A fixed point of any element is one of these."""
        return self.elements(PRIME_WORDS[self.group])

    def elements(self, words: Sequence[tuple[int, ...]]) -> tuple[Bytes, Bytes]:
        """Images and phases (actions, words, symbols) of these products of the generators."""
        elements = []
        for first, *rest in words:
            images, phases = self.images[:, first], self.phases[:, first]
            for generator in rest:
                phases = (phases + np.take_along_axis(self.phases[:, generator], images, 1)) % self.level
                images = np.take_along_axis(self.images[:, generator], images, 1)
            elements.append((images, phases))
        return np.stack([images for images, _ in elements], 1), np.stack([phases for _, phases in elements], 1)


def unpadded(configuration: Bytes) -> Bytes:
    return np.ascontiguousarray(configuration[: configuration.any(1).sum(), : configuration.any(0).sum()])


def joined(arrays: Sequence[Bytes]) -> Bytes:
    """One after another, padded with zeros along the other axes."""
    whole = np.zeros((sum(map(len, arrays)), *np.max([array.shape[1:] for array in arrays], axis=0)), np.int8)
    for array, stop in zip(arrays, np.cumsum(list(map(len, arrays)))):
        whole[(slice(stop - len(array), stop), *map(slice, array.shape[1:]))] = array
    return whole
