"""Complex derivatives by central differences. Both the points and the weights are NumPy arrays."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from cyscan.arrays import Complexes

STEP = 3e-4  # for quantities of order one in float64: truncation and rounding both leave about 1e-7


@dataclass(frozen=True, eq=False)
class Stencil:
    """d_a f = first[a] . f(steps), and d_a dbar_b f = second[a, b] . f(steps). The first step is zero."""

    steps: Complexes  # (steps, n)
    first: Complexes  # (n, steps)
    second: Complexes  # (n, n, steps)


@cache
def stencil(n: int, mixed: bool) -> Stencil:
    """Four points on each axis. Only if `mixed` does it also give the second derivatives with a != b."""
    unit, turns = np.eye(n), 1j ** np.arange(4)
    pairs = [(a, b, phase) for a, b in itertools.combinations(range(n), 2) for phase in (1, 1j)] if mixed else []
    lines = np.array([*unit, *(unit[a] + phase * unit[b] for a, b, phase in pairs)])
    steps = np.vstack([np.zeros(n), STEP * np.kron(lines, turns[:, None])])
    on_line = np.eye(len(lines))
    first = np.c_[np.zeros(n), np.kron(on_line[:n], turns.conj())] / (4 * STEP)
    along = np.c_[np.full(len(lines), -4.0), np.kron(on_line, np.ones(4))] / (4 * STEP**2)  # d_v dbar_v, per line
    second = np.zeros((n, n, len(steps)), complex)
    second[range(n), range(n)] = along[:n]
    for line, (a, b, phase) in enumerate(pairs, n):
        part = phase * (along[line] - along[a] - along[b]) / 2
        second[a, b] += part
        second[b, a] += part.conj()
    return Stencil(steps, first, second)


@cache
def forward_stencil(n: int) -> Stencil:
    """First derivatives alone, from two points on each axis."""
    step, turns = STEP**2, np.array([1, 1j])
    first = np.c_[np.full(n, 1j - 1), np.kron(np.eye(n), turns.conj())] / (2 * step)
    steps = np.vstack([np.zeros(n), step * np.kron(np.eye(n), turns[:, None])])
    return Stencil(steps, first, np.zeros((0, 0, len(steps)), complex))
