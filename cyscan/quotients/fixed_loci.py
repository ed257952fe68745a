"""The fixed locus of one group element in the ambient space, and whether a generic invariant member meets it.

A component is a product of projective eigenspaces, one for each cycle of rows. On it, each cycle of equations either
vanishes identically or leaves one generic section of a nef bundle. Such sections have a common zero exactly when each
can be matched to its own dimension of a factor that it involves (Hall's condition). This holds for any order.
"""

import math
from typing import NamedTuple

import numpy as np

from cyscan.arrays import Ints
from cyscan.kernels import kernel, part


class Cycles(NamedTuple):
    """An element g, cycle by cycle. Phases count turns of 1 / modulus.

    At a fixed point, g rescales the factors of row cycle c by numbers whose product is an eigenvalue T_c. Equation
    cycle e survives there if holonomy[e] = sum_c degrees[e, c] T_c.
    """

    of_row: Ints  # the cycle that each row is in; cycles are numbered by their first rows
    of_equation: Ints
    sizes: Ints  # (row cycles,), the number of coordinates of one factor
    eigenvalues: Ints  # (row cycles, coordinates), ascending with repeats in the first sizes[c] places
    degrees: Ints  # (equation cycles, row cycles), summed over the equations, in one row
    holonomy: Ints  # (equation cycles,)
    modulus: int

    def eigenspaces(self, cycle: int) -> dict[int, int]:
        """The projective dimension for each eigenvalue."""
        values = self.eigenvalues[cycle, : self.sizes[cycle]].tolist()
        return {value: values.count(value) - 1 for value in values}


def rows_of(configuration: Ints) -> Ints:
    """The projective factor of each coordinate."""
    return np.arange(len(configuration)).repeat(configuration.sum(1))


def cycles_of(configuration: Ints, images: Ints, phases: Ints, level: int) -> Cycles:
    images, phases = np.ascontiguousarray(images), np.ascontiguousarray(phases)
    return Cycles(*cycle_tables(configuration, rows_of(configuration), images, phases, level))


def met_components(configuration: Ints, images: Ints, phases: Ints, levels: Ints | int) -> Ints:
    """For each element of a batch (elements, symbols), a fixed component that its generic invariant member meets.

    Returns (elements, rows): the eigenvalue of each row cycle as in `Cycles`, or all -1 if there is no fixed point.
    """
    images, phases = np.ascontiguousarray(images), np.ascontiguousarray(phases)
    found, levels = np.full((len(images), len(configuration)), -1), np.full(len(images), levels, np.int64)
    _met_components(configuration, rows_of(configuration), images, phases, levels, found)
    return found


@kernel
def cycle_tables(
    configuration: Ints, row_of: Ints, images: Ints, phases: Ints, level: int
) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints, int]:
    rows, equations = configuration.shape
    count = len(row_of)
    # For each cycle of symbols, at its first member: the length and the total phase.
    first, length, total = np.full(len(images), -1), np.zeros(len(images), np.int64), np.zeros(len(images), np.int64)
    for start in range(len(images)):
        symbol = start
        while first[symbol] < 0:
            first[symbol] = start
            length[start] += 1
            total[start] += phases[symbol]
            symbol = images[symbol]
    of_row, row_length, row_cycles = np.full(rows, -1), np.zeros(rows, np.int64), 0
    refinement = 1
    for start in range(count):
        if of_row[row_of[start]] < 0:
            symbol = start
            while of_row[row_of[symbol]] < 0:
                of_row[row_of[symbol]] = row_cycles
                row_length[row_cycles] += 1
                symbol = images[symbol]
            row_cycles += 1
        if length[start] > 1:
            turns = length[start] // row_length[of_row[row_of[start]]]
            refinement *= turns // math.gcd(turns, refinement)
    modulus = level * refinement
    sizes, eigenvalues = np.zeros(row_cycles, np.int64), np.zeros((row_cycles, count), np.int64)
    for start in range(count):
        if length[start]:
            cycle = of_row[row_of[start]]
            turns = length[start] // row_length[cycle]
            for k in range(turns):
                value, place = (total[start] + level * k) * (refinement // turns) % modulus, sizes[cycle]
                while place and eigenvalues[cycle, place - 1] > value:
                    eigenvalues[cycle, place] = eigenvalues[cycle, place - 1]
                    place -= 1
                eigenvalues[cycle, place] = value
                sizes[cycle] += 1
    of_equation, holonomy, equation_cycles = np.zeros(equations, np.int64), np.zeros(equations, np.int64), 0
    degrees = np.zeros((equations, row_cycles), np.int64)
    for j in range(equations):
        if length[count + j]:
            of_equation[j] = equation_cycles
            holonomy[equation_cycles] = total[count + j] * refinement % modulus
            equation_cycles += 1
        of_equation[j] = of_equation[first[count + j] - count]
        cycle = 0
        for row in range(rows):
            if of_row[row] == cycle:  # the first row of its cycle
                degrees[of_equation[j], cycle] += configuration[row, j]
                cycle += 1
    return of_row, of_equation, sizes, eigenvalues, degrees[:equation_cycles], holonomy[:equation_cycles], modulus


@kernel
def _met_components(configuration: Ints, row_of: Ints, images: Ints, phases: Ints, levels: Ints, found: Ints) -> None:
    """Depth first over the eigenspaces. An equation is matched as soon as its last factor is chosen."""
    rows, equations = configuration.shape
    last, position, chosen = np.zeros(equations, np.int64), np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    owners = np.zeros((rows + 1, equations), np.int64)  # by depth: the factor that each equation is matched to
    spare = np.zeros((rows + 1, rows), np.int64)  # by depth: the dimensions of each factor not yet taken
    queue, came_from = np.zeros(equations, np.int64), np.zeros(rows, np.int64)
    for element in range(len(images)):
        parts = cycle_tables(configuration, row_of, images[element], phases[element], levels[element])
        _, _, sizes, eigenvalues, degrees, holonomy, modulus = parts
        for e in range(len(degrees)):
            owners[0, e] = -1
            for cycle in range(len(sizes)):
                if degrees[e, cycle]:
                    last[e] = cycle
        depth = position[0] = 0
        while depth >= 0:
            start = position[depth]
            if start == sizes[depth]:
                depth -= 1
                continue
            chosen[depth] = eigenvalues[depth, start]
            while position[depth] < sizes[depth] and eigenvalues[depth, position[depth]] == chosen[depth]:
                position[depth] += 1
            for e in range(len(degrees)):
                owners[depth + 1, e] = owners[depth, e]
            for cycle in range(depth):
                spare[depth + 1, cycle] = spare[depth, cycle]
            spare[depth + 1, depth] = position[depth] - start - 1
            matched = True
            for e in range(len(degrees)):
                if last[e] == depth:
                    character = -holonomy[e]
                    for cycle in range(depth + 1):
                        character += degrees[e, cycle] * chosen[cycle]
                    if character % modulus == 0 and not _match(e, degrees, owners, spare, depth + 1, queue, came_from):
                        matched = False
                        break
            if matched:
                depth += 1
                if depth == len(sizes):
                    for cycle in range(depth):
                        found[element, cycle] = chosen[cycle]
                    break
                position[depth] = 0


@part
def _match(new: int, degrees: Ints, owners: Ints, spare: Ints, depth: int, queue: Ints, came_from: Ints) -> bool:
    """Give one more equation a dimension, moving others along an augmenting path if need be."""
    for cycle in range(depth):
        came_from[cycle] = -1
    queue[0], head, tail = new, 0, 1
    while head < tail:
        for cycle in range(depth):
            if degrees[queue[head], cycle] and came_from[cycle] < 0:
                came_from[cycle] = queue[head]
                if spare[depth, cycle]:
                    spare[depth, cycle] -= 1
                    target = cycle
                    while target >= 0:
                        e = came_from[target]
                        owners[depth, e], target = target, owners[depth, e]
                    return True
                for e in range(len(degrees)):
                    if owners[depth, e] == cycle:
                        queue[tail] = e
                        tail += 1
        head += 1
    return False
