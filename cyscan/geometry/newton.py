"""Holomorphic charts on the common zeros of some polynomials, by the implicit function theorem."""

import numpy as np

from cyscan.arrays import Complexes, Ints
from cyscan.geometry.equations import Equations
from cyscan.geometry.evaluation import Table, TableBuilder, evaluate, room_for
from cyscan.kernels import DOUBLES, complex_lanes, kernel

ITERATIONS = 2  # a step h leaves the variety by h^2, so these leave h^8


class Variety:
    """The zeros of the equations, at points with no coordinate exactly zero."""

    def __init__(self, equations: Equations) -> None:
        axes = range(len(equations.units))
        builder = TableBuilder(equations.units)
        rows = [builder.add(*equation) for equation in equations.polynomials]
        self._rows = np.array([[*(builder.derivative(row, axis) for axis in axes), row] for row in rows])
        self._table = builder.table()

    def __call__(self, x: Complexes) -> tuple[Complexes, Complexes]:
        """The values (..., equations) and the gradients (..., equations, coordinates)."""
        flat = _rows_at(self._table, self._rows.ravel(), np.ascontiguousarray(x, complex).reshape(-1, x.shape[-1]))
        found = flat.reshape(*x.shape[:-1], *self._rows.shape)
        return found[..., -1], found[..., :-1]

    def tangents(self, x: Complexes, axes: Complexes, normals: Complexes) -> Complexes:
        """The `axes` (..., n, coordinates), made tangent at x by adding `normals` (..., equations, coordinates)."""
        gradients = self(x)[1].mT
        return axes - axes @ gradients @ _inverse(normals @ gradients) @ normals

    def graph(self, x: Complexes, axes: Complexes, normals: Complexes, u: Complexes) -> tuple[Complexes, Complexes]:
        """The chart x(u) = x + u . axes + w(u) . normals about each point, where w solves the equations.

        `axes` (points, n, coordinates) are tangent at x, and the steps `u` (steps, n) are short. Returns x(u) as
        (points, steps, coordinates) and dx/du as (points, steps, n, coordinates).
        """
        moved = x[:, None] + u @ axes
        for _ in range(ITERATIONS):
            values, gradients = self(moved)
            slopes = (gradients.reshape(len(x), -1, x.shape[1]) @ normals.mT).reshape(*values.shape, -1)
            moved -= (_inverse(slopes) * values[..., None, :]).sum(-1) @ normals
        return moved, self.tangents(moved, axes[:, None], normals[:, None])


def _inverse(matrices: Complexes) -> Complexes:
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)


@kernel
def _rows_at(table: Table, rows: Ints, points: Complexes) -> Complexes:
    count, coordinates = points.shape
    powers, terms, values = room_for(table, coordinates)
    x_, wanted_ = np.empty((coordinates, 2, DOUBLES)), np.empty((len(rows), 2, DOUBLES))
    x, wanted, result = complex_lanes(x_), complex_lanes(wanted_), np.empty((count, len(rows)), np.complex128)
    for start in range(0, count, DOUBLES):
        for p in range(DOUBLES):
            for i in range(coordinates):
                value = points[min(start + p, count - 1), i]
                x_[i, 0, p], x_[i, 1, p] = value.real, value.imag
        evaluate(table, x, powers, terms, values)
        for k in range(len(rows)):
            wanted[k] = values[rows[k]]
        for p in range(min(DOUBLES, count - start)):
            for k in range(len(rows)):
                result[start + p, k] = complex(wanted_[k, 0, p], wanted_[k, 1, p])
    return result
