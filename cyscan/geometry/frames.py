"""The tangent space of X and the curvature of line bundles, on the D-term level set. Arguments are lanes of points.

There the tangent space is what is orthogonal to the gauge orbit and to the normals of the equations, and the quotient
metric is |stretch dx|^2, with stretch = 1 / (1 - bend |x|^2).

A Hermitian matrix H is held as the real matrix Re H + Im H, which loses nothing, since the two
parts are its symmetric and antisymmetric halves.
"""

from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.evaluation import Table, evaluate, room_for
from cyscan.kernels import DOUBLES, complex_lanes, conjugate, kernel, lanes, log, part, sqrt, square


@part
def packed(a: Any, b: Any) -> Any:
    """Re + Im of a conj(b)."""
    return a.real * (b.real - b.imag) + a.imag * (b.real + b.imag)


@part
def unitary_frame(charges: Floats, gradients: Ints, x: Any, stretch: Any, values: Any, mirrors: Any, frame: Any) -> Any:
    """Fill `frame` (n, coordinates) by Householder's method, and return log(det g / |Omega|^2) up to a constant.

    That is the log of the Gram determinant of the normals over that of the gauge directions, plus that of the discs'
    metric.
    """
    gauge, coordinates = charges.shape
    zero = values[0]
    volume = stretch[0]
    for i in range(1, coordinates):
        volume *= stretch[i]
    log_eta = 2 * log(volume)
    for k in range(len(mirrors)):
        for i in range(coordinates):
            if k < gauge:
                mirrors[k, i] = x[i] * (stretch[i] * charges[k, i])
            else:
                mirrors[k, i] = conjugate(values[gradients[k - gauge, i]]) / stretch[i]
        for earlier in range(k):
            _reflect(mirrors, earlier, mirrors, k)
        norm = zero.real
        for i in range(k, coordinates):
            norm += square(mirrors[k, i])
        log_eta += log(norm) * (-1.0 if k < gauge else 1.0)
        head = mirrors[k, k] + 1e-150  # gives a zero a phase
        length, size = sqrt(norm), sqrt(square(head))
        mirrors[k, k] += head * (length / size)
        scale = 1 / sqrt(norm + length * size)
        for i in range(k, coordinates):
            mirrors[k, i] *= scale
    for a in range(len(frame)):
        for i in range(coordinates):
            frame[a, i] = zero + (1.0 if i == len(mirrors) + a else 0.0)
        for k in range(len(mirrors) - 1, -1, -1):
            _reflect(mirrors, k, frame, a)
        for i in range(coordinates):
            frame[a, i] /= stretch[i]
    return log_eta


@part
def _reflect(mirrors: Any, k: int, vectors: Any, row: int) -> None:
    overlap = conjugate(mirrors[k, k]) * vectors[row, k]
    for i in range(k + 1, mirrors.shape[1]):
        overlap += conjugate(mirrors[k, i]) * vectors[row, i]
    for i in range(k, mirrors.shape[1]):
        vectors[row, i] -= mirrors[k, i] * overlap


@part
def curvatures(charges: Floats, x: Any, stretch: Any, frame: Any, stiffness: Any, curvature: Any) -> None:
    """Fill `curvature` (basis, n^2) with the form in each basis class: the metric's derivative by that modulus.

    It solves sum_i Q_ai Q_bi |stretch x|_i^2 F_b = sum_i Q_ai (2 stretch_i - 1) |stretch dx|_i^2.
    """
    gauge, n = len(charges), len(frame)
    zero = x[0].real * 0
    for a in range(gauge):
        for b in range(gauge):
            stiffness[a, b] = zero
        for entry in range(n * n):
            curvature[a, entry] = zero
        for i in range(len(x)):
            if charges[a, i]:
                metric = stretch[i] * stretch[i] * charges[a, i]
                weight, source = square(x[i]) * metric, (2 * stretch[i] - 1) * metric
                for b in range(a, gauge):
                    stiffness[a, b] += weight * charges[b, i]
                for c in range(n):
                    for d in range(n):
                        curvature[a, c * n + d] += packed(frame[c, i], frame[d, i]) * source
    for a in range(gauge):
        stiffness[a, a] = 1 / stiffness[a, a]
        for b in range(a + 1, gauge):
            factor = stiffness[a, b] * stiffness[a, a]
            for c in range(b, gauge):
                stiffness[b, c] -= factor * stiffness[a, c]
            for entry in range(n * n):
                curvature[b, entry] -= factor * curvature[a, entry]
    for a in range(gauge - 1, -1, -1):
        for entry in range(n * n):
            value = curvature[a, entry]
            for b in range(a + 1, gauge):
                value -= stiffness[a, b] * curvature[b, entry]
            curvature[a, entry] = value * stiffness[a, a]


@kernel
def tangent_frames(table: Table, gradients: Ints, charges: Floats, points: Complexes) -> tuple[Complexes, Floats]:
    """`unitary_frame` and its result for the flat quotient through each point, as plain arrays."""
    (count, coordinates), mirror_count = points.shape, len(charges) + len(gradients)
    powers, terms, values = room_for(table, coordinates)
    x_, frame_ = np.empty((coordinates, 2, DOUBLES)), np.empty((coordinates - mirror_count, coordinates, 2, DOUBLES))
    mirrors, flat = (
        complex_lanes(np.empty((mirror_count, coordinates, 2, DOUBLES))),
        lanes(np.ones((coordinates, DOUBLES))),
    )
    frames, log_eta = (
        np.empty((count, len(frame_), coordinates), np.complex128),
        np.empty((count // DOUBLES + 1, DOUBLES)),
    )
    for start in range(0, count, DOUBLES):
        gather(points, start, x_)
        evaluate(table, complex_lanes(x_), powers, terms, values)
        lanes(log_eta)[start // DOUBLES] = unitary_frame(
            charges, gradients, complex_lanes(x_), flat, values, mirrors, complex_lanes(frame_)
        )
        scatter_frames(frame_, frames, start)
    return frames, log_eta.ravel()[:count]


@part
def gather(points: Complexes, start: int, x: Floats) -> None:
    """A register of points (coordinates, 2, DOUBLES); the last is repeated to fill it."""
    for p in range(DOUBLES):
        for i in range(points.shape[1]):
            value = points[min(start + p, len(points) - 1), i]
            x[i, 0, p], x[i, 1, p] = value.real, value.imag


@part
def scatter_frames(frame: Floats, frames: Complexes, start: int) -> None:
    for p in range(min(DOUBLES, len(frames) - start)):
        for a in range(frames.shape[1]):
            for i in range(frames.shape[2]):
                frames[start + p, a, i] = complex(frame[a, i, 0, p], frame[a, i, 1, p])
