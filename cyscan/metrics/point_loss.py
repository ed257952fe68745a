"""The loss of `loss.py` and its derivative, at one point and inside a kernel."""

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.kernels import part

BARRIER, CLIP = 7.0, 2.5  # they are compiled in


@part
def point_loss(
    axes: tuple[int, ...],
    hessian: Floats,
    ratio: float,
    weight: float,
    scale: float,
    floor: float,
    work: Complexes,
    cotangent: Floats,
) -> tuple[float, float, float]:
    """One point of `loss.monge_ampere`, where eta = ratio * det(1 + Hessian).

    Sets the clipped derivative by the Hessian. Returns that by log(ratio), the residual and the shortfall.
    """
    n = len(axes)
    g, adjugate, following = work[0], work[1], work[2]
    for i in range(n):
        for k in range(n):
            one, other = hessian[i * n + k], hessian[k * n + i]
            g[i, k], adjugate[i, k] = complex((one + other) / 2 + (i == k), (one - other) / 2), i == k
    determinant, safe = 1.0, True
    for order in range(1, n + 1):  # Faddeev and LeVerrier's recursion for the symmetric polynomials of the eigenvalues
        lower, determinant = determinant, 0.0
        for i in range(n):
            for k in range(n):
                determinant += (g[i, k] * adjugate[k, i]).real / order
        safe &= determinant > floor * lower  # at the last order, this bounds the sum of the inverse eigenvalues
        if order < n:
            for i in range(n):
                for k in range(n):
                    value = complex(determinant * (i == k), 0)
                    for between in range(n):
                        value -= g[i, between] * adjugate[between, k]
                    following[i, k] = value
            adjugate, following = following, adjugate
    residual = ratio * determinant - 1
    slope, size = ratio * weight * residual / np.sqrt(residual * residual + scale * scale), 0.0
    for i in range(n):
        for k in range(n):
            size += (adjugate[i, k].real + adjugate[i, k].imag) ** 2 / n
    slope *= min(1, CLIP / (abs(slope) * np.sqrt(size)))
    for i in range(n):
        for k in range(n):
            cotangent[i * n + k] = slope * (adjugate[i, k].real + adjugate[i, k].imag)
    shortfall = 0.0
    if not safe and np.isfinite(determinant):
        values, vectors = np.linalg.eigh(g)
        shortfall = max(floor - values[0], 0)
        for i in range(n):
            for k in range(n):
                outer = vectors[i, 0] * vectors[k, 0].conjugate()
                cotangent[i * n + k] -= BARRIER * min(shortfall / floor, 1) * (outer.real + outer.imag)
    return slope * determinant, residual, shortfall
