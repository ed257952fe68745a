"""Compiled walks through the tree of `Lifts.labels`, which picks a representation for one orbit after another.

The twists that leave the earlier picks alone permute the next orbit's options, and the least of each class is kept.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.kernels import kernel, part

Flags = NDArray[np.bool_]


class Tree(NamedTuple):
    """The orbits of rows come first, then those of columns. A twist is a character of the group for each orbit."""

    contents: Ints  # (orbits, options, irreducibles): how often each irreducible representation occurs
    moves: Ints  # (orbits, options, characters): the option after a twist
    twists: Ints  # (generators, orbits)
    sums: Ints  # (characters, characters)
    negatives: Ints  # (characters,)
    scalars: Ints  # (row orbits, options): a bit for each element but the identity that acts as a scalar
    traces: Complexes  # (row orbits, options, column orbits, elements): on that orbit's part of the monomials
    duals: Complexes  # (column orbits, irreducibles, elements): these take a trace to multiplicities


@part
def _open_columns(tree: Tree, offered: Flags, picks: Ints, allowed: Flags) -> bool:
    """Once the rows are picked, allow the equations that have independent polynomials. False at a dead end."""
    rows, scalars = len(tree.scalars), -1
    for row in range(rows):
        scalars &= tree.scalars[row, picks[row]]
    if scalars:
        return False
    most = np.zeros(tree.duals.shape[1])
    for column in range(len(tree.duals)):
        most[:] = 0.5
        for element in range(tree.duals.shape[2]):
            trace = 1 + 0j
            for row in range(rows):
                trace *= tree.traces[row, picks[row], column, element]
            for k in range(len(most)):
                most[k] += (trace * tree.duals[column, k, element]).real
        found = False
        for option in range(offered.shape[1]):
            fits = offered[rows + column, option]
            for k in range(len(most)):
                fits &= tree.contents[rows + column, option, k] < most[k]
            allowed[rows + column, option] = fits
            found |= fits
        if not found:
            return False
    return True


@part
def _twisted(tree: Tree, depth: int, option: int, twists: Ints, reached: Ints, ways: Ints) -> int:
    """As `Lifts._twist_orbit`: fill in the options that twists[depth] reach, a way to each, and twists[depth + 1]."""
    count, reached[0], orbits = 1, option, twists.shape[2]
    for orbit in range(depth, orbits):
        ways[0, orbit] = 0
    for k in range(twists.shape[1]):
        for orbit in range(depth, orbits):
            twists[depth + 1, k, orbit] = twists[depth, k, orbit]
        before = count
        while True:
            character, place = twists[depth + 1, k, depth], 0
            while place < before and reached[place] != tree.moves[depth, option, character]:
                place += 1
            if place < before:
                break
            for j in range(before):
                reached[count] = tree.moves[depth, reached[j], character]
                for orbit in range(depth, orbits):
                    ways[count, orbit] = tree.sums[ways[j, orbit], twists[depth + 1, k, orbit]]
                count += 1
            for orbit in range(depth, orbits):
                twists[depth + 1, k, orbit] = tree.sums[twists[depth + 1, k, orbit], twists[depth, k, orbit]]
        for orbit in range(depth, orbits if place else 0):
            twists[depth + 1, k, orbit] = tree.sums[twists[depth + 1, k, orbit], tree.negatives[ways[place, orbit]]]
    return count


def workspace(tree: Tree, offered: Flags) -> tuple[Ints, Ints, Ints, Flags]:
    """The twists at each depth, `_twisted`'s two results, and the options that are allowed now."""
    orbits, _, characters = tree.moves.shape
    twists = np.repeat(tree.twists[None], orbits + 1, axis=0)
    return twists, np.zeros(characters, np.int64), np.zeros((characters, orbits), np.int64), offered.copy()


@kernel
def walk(tree: Tree, offered: Flags, work: tuple[Ints, Ints, Ints, Flags], picks: Ints, leaves: Ints) -> int:
    """Write the next leaves, and return how many. `picks` starts as all -1, and with `work` keeps the place."""
    twists, reached, ways, allowed = work
    orbits, count = len(picks), 0
    depth = orbits - 1 if picks[0] >= 0 else 0
    while depth >= 0 and count < len(leaves):
        picks[depth] += 1
        option = picks[depth]
        if option == offered.shape[1]:
            picks[depth] = -1
            depth -= 1
        elif allowed[depth, option]:
            least = option
            for place in range(_twisted(tree, depth, option, twists, reached, ways)):
                least = min(least, reached[place])
            if least < option:
                continue
            if depth == orbits - 1:
                for orbit in range(orbits):
                    leaves[count, orbit] = picks[orbit]
                count += 1
            elif depth + 1 != len(tree.scalars) or _open_columns(tree, offered, picks, allowed):
                depth += 1
    return count


@kernel
def descend(tree: Tree, offered: Flags, work: tuple[Ints, Ints, Ints, Flags], picks: Ints, dice: Floats) -> Floats:
    """Replace each row of picks by the leaf that is equivalent to it. A pick of -1 is drawn, with its number in [0, 1).

    Returns 0 where there is no such leaf. For a row of draws it returns one over the leaf's probability, whose mean is
    the number of leaves (Knuth's estimate).
    """
    twists, reached, ways, allowed = work
    weights, carried = np.ones(len(picks)), np.zeros(picks.shape[1], np.int64)
    for index in range(len(picks)):
        carried[:] = 0
        for depth in range(picks.shape[1]):
            if depth == len(tree.scalars) and not _open_columns(tree, offered, picks[index], allowed):
                weights[index] = 0
                break
            option = picks[index, depth]
            if option >= 0:
                option = tree.moves[depth, option, carried[depth]]
            else:
                choices = 0
                for k in range(allowed.shape[1]):
                    choices += allowed[depth, k]
                weights[index] *= choices
                passed = int(dice[index, depth] * choices)
                while choices and passed >= 0:
                    option += 1
                    passed -= allowed[depth, option]
            if not allowed[depth, option]:
                weights[index] = 0
                break
            count, least = _twisted(tree, depth, option, twists, reached, ways), 0
            for place in range(count):
                least = place if reached[place] < reached[least] else least
            weights[index] /= count
            picks[index, depth] = reached[least]
            for orbit in range(depth, len(carried)):
                carried[orbit] = tree.sums[carried[orbit], ways[least, orbit]]
    return weights
