"""The tangent space of X and the curvature of line bundles, on the D-term level set. Arguments are lanes of points.

There the tangent space is what is orthogonal to the gauge orbit and to the normals of the equations, and the quotient
metric is the flat one. A Hermitian matrix H is held as the real matrix Re H + Im H, which loses nothing, since the two
parts are its symmetric and antisymmetric halves.
"""

from typing import Any

from cyscan.arrays import Floats, Ints
from cyscan.kernels import conjugate, log, part, sqrt, square


@part
def packed(a: Any, b: Any) -> Any:
    """Re + Im of a conj(b)."""
    return a.real * (b.real - b.imag) + a.imag * (b.real + b.imag)


@part
def unitary_frame(charges: Floats, gradients: Ints, x: Any, values: Any, mirrors: Any, frame: Any) -> Any:
    """Fill `frame` (n, coordinates) by Householder's method, and return log(det g / |Omega|^2) up to a constant.

    That is the log of the Gram determinant of the normals over that of the gauge directions.
    """
    gauge, coordinates = charges.shape
    zero = values[0]
    log_eta = zero.real
    for k in range(len(mirrors)):
        for i in range(coordinates):
            mirrors[k, i] = x[i] * charges[k, i] if k < gauge else conjugate(values[gradients[k - gauge, i]])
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
    return log_eta


@part
def _reflect(mirrors: Any, k: int, vectors: Any, row: int) -> None:
    overlap = conjugate(mirrors[k, k]) * vectors[row, k]
    for i in range(k + 1, mirrors.shape[1]):
        overlap += conjugate(mirrors[k, i]) * vectors[row, i]
    for i in range(k, mirrors.shape[1]):
        vectors[row, i] -= mirrors[k, i] * overlap


@part
def curvatures(charges: Floats, x: Any, frame: Any, stiffness: Any, curvature: Any) -> None:
    """Fill `curvature` (basis, n^2) with the form in each basis class: the change of the metric with that modulus.

    It solves sum_i Q_ai Q_bi |x_i|^2 F_b = sum_i Q_ai dx_i conj(dx_i).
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
                weight = square(x[i]) * charges[a, i]
                for b in range(a, gauge):
                    stiffness[a, b] += weight * charges[b, i]
                for c in range(n):
                    for d in range(n):
                        curvature[a, c * n + d] += packed(frame[c, i], frame[d, i]) * charges[a, i]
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
