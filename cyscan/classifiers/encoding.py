"""The paper's compressed encoding of an action as one matrix, and random permutations of its rows and columns.

The configuration is padded to 15 x 18. Each generator adds three rows: the numbers of the coordinates that it takes 1,
2, ... to, times their phases, folded in two; and the same for the equations. Complex phases take two planes.
"""

import cmath
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from cyscan.classifiers.batches import PRIME_WORDS, Actions, Bytes, joined, unpadded
from cyscan.errors import OutOfScope
from cyscan.quotients.groups import abelian_group

ROWS, COLUMNS, DEGREES = 15, 18, 6  # degrees are less than DEGREES on any threefold
COORDINATES = 2 * COLUMNS
SLOTS = COORDINATES + COLUMNS  # of one generator
NUMBERS = COORDINATES + 1
ROOTS = {"Z2": 2, "Z3": 3, "Z4": 4, "Z2xZ2": 4}  # a projective action of Z2 x Z2 can need i


class Encoded(NamedTuple):
    """The two parts of the matrix, in short integers. Their leading axes broadcast, so actions can share a matrix."""

    degrees: Tensor  # (..., ROWS, COLUMNS)
    codes: Tensor  # (..., generators, SLOTS): the number + NUMBERS * the power of the root of unity; 0 is padding


def fits(configurations: Bytes) -> np.ndarray:
    """For each padded matrix, whether the encoding has room for it."""
    large = configurations[:, ROWS:].any((1, 2)) | configurations[:, :, COLUMNS:].any((1, 2))
    return ~large & (configurations.max((1, 2)) < DEGREES)


def check_size(configurations: Bytes) -> None:
    if len(large := configurations[~fits(configurations)]):
        rows, columns = unpadded(large[0]).shape
        raise OutOfScope(
            f"the matrix is {rows} x {columns}, and the encoding of the models mlp and mha takes up to {ROWS} x "
            f"{COLUMNS}, with degrees up to {DEGREES - 1}; the model equivariant takes any size"
        )


def read_words(group: str) -> list[tuple[int, ...]]:
    """The elements that the models read: the generators, and those of prime order, which decide about fixed points."""
    generators: list[tuple[int, ...]] = [(k,) for k in range(len(abelian_group(group).generators))]
    return list(dict.fromkeys(generators + PRIME_WORDS[group]))


def extended(actions: Actions) -> Actions:
    """With each of `read_words` as a generator."""
    images, phases = actions.elements(read_words(actions.group))
    return replace(actions, images=images, phases=phases)


def encode(actions: Actions, device: torch.device | str = "cpu") -> Encoded:
    check_size(actions.configurations)
    powers = actions.phases // (actions.level // ROOTS[actions.group])
    arrays = actions.configurations, actions.images + 1 + NUMBERS * powers.astype(np.int16)
    degrees, codes = (torch.tensor(array, device=device) for array in arrays)
    count, slots = degrees.sum((1, 2))[:, None, None], torch.arange(SLOTS, device=device)
    degrees = pad(degrees, (0, COLUMNS - degrees.shape[2], 0, ROWS - degrees.shape[1]))
    first = (slots >= COORDINATES) * count  # the first symbol of the slot's kind
    used = torch.cat([slots[:COORDINATES] < count, degrees.amax(1, keepdim=True) > 0], 2)
    symbols = (slots % COORDINATES + first).mul_(used).expand(*codes.shape[:2], -1)
    return Encoded(degrees, codes.gather(2, symbols).sub_(first.short()).mul_(used))


@cache
def code_values(group: str) -> Tensor:
    """What each code stands for: (codes, planes)."""
    roots = torch.tensor([cmath.exp(2j * cmath.pi * k / ROOTS[group]) for k in range(ROOTS[group])])
    values = torch.view_as_real(roots[:, None] * torch.arange(NUMBERS)).flatten(0, 1)
    return values[:, : 1 if ROOTS[group] == 2 else 2].round(decimals=5)


def entry_features(group: str) -> Tensor:
    """How the models read an entry below the configuration: (SLOTS, codes, features).

    They get its value, scaled to at most 1, and a flag for its phase and for whether it is its own slot's number. From
    the value alone a network must learn that comparison slot by slot, and a few dozen CICYs do not teach it.
    """
    values, roots = code_values(group) / COORDINATES, ROOTS[group]
    powers, numbers = torch.arange(len(values)) // NUMBERS, torch.arange(len(values)) % NUMBERS
    moved = numbers != torch.arange(SLOTS)[:, None] % COORDINATES + 1
    flags = one_hot(powers + roots * moved, 2 * roots) * (numbers > 0)[:, None]
    return torch.cat([values.expand(SLOTS, -1, -1), flags], 2)


def as_matrices(encoded: Encoded, group: str) -> Tensor:
    """The paper's matrices, (..., planes, 15 + 3 * generators, 18)."""
    below = code_values(group).to(encoded.codes.device)[encoded.codes.long()].movedim(-1, -3)
    below = below.reshape(*below.shape[:-2], -1, COLUMNS)
    above = pad(encoded.degrees.unsqueeze(-3).float(), (0, 0, 0, 0, 0, below.shape[-3] - 1))
    return torch.cat([above.expand(*below.shape[:-2], -1, -1), below], -2)


def decode(matrices: Tensor, group: str) -> Actions:
    """The actions of a stack of the paper's matrices. Rows and columns of zeros may be anywhere, and are dropped."""
    level, configurations, images, phases = abelian_group(group).m ** 2, [], [], []
    for planes in matrices.numpy(force=True):
        values = planes[0] + 1j * (planes[1] if len(planes) > 1 else 0)
        degrees, lists = values[:ROWS].real.round().astype(np.int8), values[ROWS:].reshape(-1, SLOTS)
        columns, count = degrees.any(0), degrees.sum()
        entries = np.hstack([lists[:, :count], lists[:, COORDINATES:][:, columns]])
        numbers = np.abs(entries).round().astype(int) - 1
        numbers[:, count:] = count + columns.cumsum()[numbers[:, count:]] - 1
        configurations.append(degrees[degrees.any(1)][None, :, columns])
        images.append(numbers[None])
        phases.append((np.angle(entries) / (2 * np.pi) * level).round()[None] % level)
    return Actions(group, joined(configurations), joined(images), joined(phases))


def random_places(
    shape: tuple[int, ...], device: torch.device | str, generator: torch.Generator | None = None
) -> Tensor:
    """Uniform permutations (*shape, ROWS + COLUMNS): the new place of each row, then of each column."""
    keys = torch.rand((*shape, ROWS + COLUMNS), device=device, generator=generator)
    return torch.cat([keys[..., :ROWS].argsort(), keys[..., ROWS:].argsort()], -1)


def permuted(encoded: Encoded, places: Tensor) -> Encoded:
    """Each action under each of its permutations of the padded matrix, with the leading axes (actions, votes).

    `places` is (matrices, votes, ROWS + COLUMNS). Coordinates are numbered afresh in the order of the rows, and an
    equation stays below its column.
    """
    (degrees, codes), (rows, columns) = encoded, places.split([ROWS, COLUMNS], -1)
    votes, coordinates = places.shape[1], torch.arange(COORDINATES, device=places.device)
    height, width = (degrees.amax(0).nonzero().amax(0) + 1).tolist()  # the rest is padding
    cells = (rows[..., :height, None] * COLUMNS + columns[..., None, :width]).flatten(2)
    moved = degrees.new_zeros(*cells.shape[:2], ROWS * COLUMNS)
    moved.scatter_(2, cells, degrees[:, None, :height, :width].flatten(2).expand_as(cells))
    sizes = degrees.sum(2, dtype=degrees.dtype).long()
    ends, each = sizes.cumsum(1), sizes[:, None].expand_as(rows)
    shifts = torch.empty_like(rows).scatter_(2, rows, each).cumsum(2).gather(2, rows) - ends[:, None]
    marks = ends.new_zeros(len(ends), NUMBERS).scatter_add_(1, ends, torch.ones_like(ends))
    row_of = marks[:, :COORDINATES].cumsum(1)  # ROWS for padding, which stays at the end
    slots = coordinates + pad(shifts, (0, 1)).gather(2, row_of[:, None].expand(-1, votes, -1))
    numbers = pad(torch.cat([slots, columns], 2).short() + 1, (1, 0))  # each slot's new number, after a 0 for padding
    old = codes % NUMBERS
    sources = (old + (old > 0) * (torch.arange(SLOTS).to(codes) // COORDINATES * COORDINATES)).long()
    shape = len(codes), votes, codes.shape[1], -1
    new = numbers[:, :, None].expand(shape).gather(3, sources[:, None].expand(shape)).add_((codes - old)[:, None])
    targets = torch.cat([slots, COORDINATES + columns], 2)[:, :, None].expand(shape)
    return Encoded(moved.unflatten(2, (ROWS, COLUMNS)), torch.empty_like(new).scatter_(3, targets, new))
