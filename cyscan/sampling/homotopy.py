"""Follow points of X as the slices that cut them out move along straight lines, a register of paths at a time.

There are fewer equations than Cox coordinates, and each step is the shortest that solves them. That is orthogonal to
the gauge orbit, so no chart is needed and the coordinates keep their size.
"""

from typing import Any, NamedTuple

import numpy as np

from cyscan.arrays import Complexes, Ints
from cyscan.geometry.evaluation import Table, evaluate, room_for
from cyscan.kernels import DOUBLES, aligned, complex_lanes, conjugate, kernel, lanes, part, square

MAX_STEPS = 1000
MAX_NEWTON = 40
ARRIVED = 1e-9  # the length of a Newton step; the next would be below rounding
LONGEST = 0.3


class System(NamedTuple):
    """Rows of a `Table`."""

    equations: Ints  # (equations, coordinates + 1): the gradient, then the polynomial
    sections: Ints  # (terms, 3): a monomial, the coordinate of a derivative or else `coordinates`, and that row


@kernel
def follow(
    table: Table, system: System, points: Complexes, ends: Ints, slices: Complexes, start: float, tolerance: float
) -> Ints:
    """Move each point in place from the slices `slices[ends[p, 0]]` (n, monomials) to `slices[ends[p, 1]]`.

    A step is taken if its correction is below `tolerance` times its length. With `start` = 1 this is Newton's method
    alone. Returns the number of steps of each path, or -1 where it was lost.
    """
    count, coordinates = points.shape
    n, monomials = slices.shape[1:]
    powers, terms, values = room_for(table, coordinates)
    x_, moves_ = aligned((coordinates, 2, DOUBLES)), aligned((2, coordinates, 2, DOUBLES))
    line_, time_ = aligned((2, n, monomials, 2, DOUBLES)), aligned((1, DOUBLES))
    x, moves, line, time = complex_lanes(x_), complex_lanes(moves_), complex_lanes(line_), lanes(time_)
    rows = complex_lanes(aligned((len(system.equations) + n, coordinates + 2, 2, DOUBLES)))
    norms = lanes(aligned((len(rows), DOUBLES)))
    here, velocity, bend = np.zeros((3, DOUBLES, coordinates), np.complex128)
    reached, stride = np.zeros(DOUBLES), np.zeros(DOUBLES)
    path, refused, polished = np.full(DOUBLES, -1), np.zeros(DOUBLES, np.int64), np.zeros(DOUBLES, np.int64)
    steps, waiting, running = np.zeros(count, np.int64), 0, 0
    while waiting < count or running:
        for p in range(DOUBLES):
            if path[p] < 0 and waiting < count:
                path[p], reached[p], stride[p], refused[p], polished[p] = waiting, start, 0.1, 2, 0
                for i in range(coordinates):
                    here[p, i], velocity[p, i], bend[p, i] = points[waiting, i], 0, 0
                for k in range(n):
                    for m in range(monomials):
                        first, last = slices[ends[waiting, 0], k, m], slices[ends[waiting, 1], k, m]
                        line_[0, k, m, 0, p], line_[0, k, m, 1, p] = last.real, last.imag
                        line_[1, k, m, 0, p], line_[1, k, m, 1, p] = (last - first).real, (last - first).imag
                waiting, running = waiting + 1, running + 1
            h = min(stride[p], 1 - reached[p]) * (refused[p] < 2)  # after two refusals, correct the point itself
            time_[0, p] = reached[p] + h - 1 if h < 1 - reached[p] else 0
            for i in range(coordinates):
                guess = here[p, i] + h * (velocity[p, i] + h * bend[p, i])
                x_[i, 0, p], x_[i, 1, p] = guess.real, guess.imag
        evaluate(table, x, powers, terms, values)
        _linearise(system, values, line, time[0], rows)
        _shortest(rows, norms, moves)
        for p in range(DOUBLES):
            if path[p] < 0:
                continue
            h, error, speed = time_[0, p] + 1 - reached[p], 0.0, 0.0
            for i in range(coordinates):
                error += moves_[0, i, 0, p] ** 2 + moves_[0, i, 1, p] ** 2
                speed += moves_[1, i, 0, p] ** 2 + moves_[1, i, 1, p] ** 2
            error, speed, still = np.sqrt(error), np.sqrt(speed), refused[p] == 2 or reached[p] == 1
            allowed = tolerance * min(h * speed, LONGEST) + ARRIVED
            if still or error <= allowed:
                length = min(1, LONGEST / error)
                for i in range(coordinates):
                    tangent = complex(moves_[1, i, 0, p], moves_[1, i, 1, p])
                    bend[p, i], velocity[p, i] = 0 if still else (tangent - velocity[p, i]) * (0.5 / h), tangent
                    correction = complex(moves_[0, i, 0, p], moves_[0, i, 1, p])
                    here[p, i] = complex(x_[i, 0, p], x_[i, 1, p]) + length * correction
                stride[p] = min(stride[p], tolerance / speed) if still else h * min(2, 0.75 * np.sqrt(allowed / error))
                reached[p], refused[p] = time_[0, p] + 1, 0
                polished[p] += reached[p] == 1
            else:
                stride[p], refused[p] = 0.45 * h, refused[p] + 1
            steps[path[p]] += 1
            arrived = reached[p] == 1 and error < ARRIVED
            if arrived or polished[p] > MAX_NEWTON or steps[path[p]] > MAX_STEPS or not np.isfinite(error):
                for i in range(coordinates):
                    points[path[p], i] = here[p, i]
                steps[path[p]], path[p], running = steps[path[p]] if arrived else -1, -1, running - 1
    return steps


@part
def _linearise(system: System, values: Any, line: Any, time: Any, rows: Any) -> None:
    """Each row is a gradient, then the value, then the derivative by time."""
    equations, sections = system
    for j in range(len(rows)):
        for i in range(rows.shape[1]):
            rows[j, i] = values[equations[j, i] if j < len(equations) and i < equations.shape[1] else 0]
    last = rows.shape[1] - 1
    for k in range(line.shape[1]):
        j = len(equations) + k
        for term in range(len(sections)):
            m, column, value = sections[term, 0], sections[term, 1], values[sections[term, 2]]
            rows[j, column] += (line[0, k, m] + line[1, k, m] * time) * value
            if column == last - 1:
                rows[j, last] += line[1, k, m] * value


@part
def _shortest(rows: Any, norms: Any, moves: Any) -> None:
    """The shortest solutions for both right-hand sides, by Gram and Schmidt. A row of zeros is no condition."""
    coordinates, zero = moves.shape[1], rows[0, rows.shape[1] - 1]
    for i in range(coordinates):
        moves[0, i] = moves[1, i] = zero
    for j in range(len(rows)):
        for k in range(j):
            overlap = zero
            for i in range(coordinates):
                overlap += rows[j, i] * conjugate(rows[k, i])
            overlap *= norms[k]
            for i in range(coordinates + 2):
                rows[j, i] -= rows[k, i] * overlap
        norm = zero.real + 1e-280
        for i in range(coordinates):
            norm += square(rows[j, i])
        norms[j] = 1 / norm
        value, slope = rows[j, coordinates] * norms[j], rows[j, coordinates + 1] * norms[j]
        for i in range(coordinates):
            moves[0, i] -= conjugate(rows[j, i]) * value
            moves[1, i] -= conjugate(rows[j, i]) * slope
