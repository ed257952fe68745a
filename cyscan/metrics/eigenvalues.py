"""The determinant and the least eigenvalue of many small Hermitian matrices, from their characteristic polynomials.

On a GPU, `eigvalsh` is slow on small matrices and makes the host wait.
"""

import math

import torch
from torch import Tensor

ITERATIONS = 12


def invariants(packed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of packed matrices (..., n, n): the determinant and the least eigenvalue, with their first derivatives, and the
    root mean square of the adjugate's eigenvalues.

    The least eigenvalue is approached from below. Where it is multiple it stays a little short.
    """
    with torch.no_grad():
        n, g = packed.shape[-1], packed.double()
        adjugates, coefficients = _characteristic(g)
        mean = coefficients[..., 1:2] / n
        spread = ((g.square().sum((-2, -1))[..., None] / n - mean.square()).abs() * (n - 1)).sqrt()
        shift = spread - mean + 0.1  # Samuelson's bound: g + shift is positive, and Newton's method keeps it so
        powers = torch.arange(n, -1, -1, dtype=g.dtype, device=g.device)
        both = torch.stack([coefficients, (coefficients * powers).roll(1, -1)])
        for _ in range(ITERATIONS):
            value, slope = (both * shift**powers).sum(-1, keepdim=True)
            shift = torch.addcdiv(shift, value, slope, value=-1)
        projector = (adjugates * (shift ** powers[1:])[..., None, None]).sum(-3)
        projector /= projector.diagonal(0, -2, -1).sum(-1)[..., None, None]
        values = torch.stack([coefficients[..., n], -shift[..., 0]]).to(packed.dtype)
        slopes = torch.stack([adjugates[..., -1, :, :], projector]).to(packed.dtype)
    determinant, least = values + (slopes * (packed - packed.detach())).sum((-2, -1))
    return determinant, least, torch.linalg.matrix_norm(slopes[0]) / math.sqrt(n)


def _characteristic(g: Tensor) -> tuple[Tensor, Tensor]:
    """The coefficients of adj(g + x) and det(g + x), from the highest power down, by Faddeev and LeVerrier."""
    n, real, imag = g.shape[-1], (g + g.mT)[..., None] / 2, (g - g.mT)[..., None] / 2
    unit = torch.eye(n, dtype=g.dtype, device=g.device)
    adjugates, coefficients = [unit.expand_as(g)], [torch.ones_like(g[..., 0, 0])]
    for order in range(1, n + 1):
        last = adjugates[-1]
        coefficients.append((g * last).sum((-2, -1)) / order)
        if order < n:
            product = g if order == 1 else (real * last[..., None, :, :] + imag * last.mT[..., None, :, :]).sum(-2)
            adjugates.append(coefficients[-1][..., None, None] * unit - product)
    return torch.stack(adjugates, -3), torch.stack(coefficients, -1)
