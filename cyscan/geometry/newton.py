"""Holomorphic charts on the common zeros of some polynomials, by the implicit function theorem."""

import numpy as np

from cyscan.arrays import Complexes
from cyscan.geometry.equations import Equations

ITERATIONS = 2  # a step h leaves the variety by h^2, so these leave h^8


class Variety:
    """The zeros of the equations, at points with no coordinate exactly zero."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations

    def __call__(self, x: Complexes) -> list[Complexes]:
        """The values (..., equations) and the gradients (..., equations, coordinates)."""
        return self.equations.derivatives(x)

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
