"""The phi network's Hessian, loss and gradient on the CPU, in one pass that stays in cache.

It stands beside the PyTorch code in `network.py` and `loss.py`, which it is tested against. Arrays are (channel, point,
neuron), with lanes across neurons. The channels are the value, the 2n real derivatives, and the Hessian contracted with
the loss's derivative.
"""

from typing import Any

import numpy as np
import torch

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.kernels import SINGLES, WIDE_REGISTERS, filled, kernel, lanes, part, sqrt, total

CHUNK = 16  # points at a time
BARRIER, CLIP = 7.0, 2.5  # of the loss; they are compiled in


@part
def _lanes(array: Floats) -> Any:
    return lanes(array.reshape((*array.shape[:-1], array.shape[-1] // SINGLES, SINGLES)))


@part
def _rows(array: Floats, first: int, last: int) -> Floats:
    return array[first:last].reshape(-1, array.shape[2])


@part
def _product(a: Floats, b: Floats, out: Floats, add: bool) -> None:
    """out = a @ b, or out += a @ b; the rows of `a` come in fours, and the columns of `b` in whole registers."""
    right, result = _lanes(b), _lanes(out)
    zero, wide = filled(right[0, 0], 0), right.shape[1] // 4 * 4 * WIDE_REGISTERS
    for m in range(0, len(a), 4):
        for j in range(0, wide, 4):
            c00 = c01 = c02 = c03 = c10 = c11 = c12 = c13 = c20 = c21 = c22 = c23 = c30 = c31 = c32 = c33 = zero
            for k in range(len(b)):
                b0, b1, b2, b3 = right[k, j], right[k, j + 1], right[k, j + 2], right[k, j + 3]
                a0, a1, a2, a3 = a[m, k], a[m + 1, k], a[m + 2, k], a[m + 3, k]
                c00, c01, c02, c03 = c00 + a0 * b0, c01 + a0 * b1, c02 + a0 * b2, c03 + a0 * b3
                c10, c11, c12, c13 = c10 + a1 * b0, c11 + a1 * b1, c12 + a1 * b2, c13 + a1 * b3
                c20, c21, c22, c23 = c20 + a2 * b0, c21 + a2 * b1, c22 + a2 * b2, c23 + a2 * b3
                c30, c31, c32, c33 = c30 + a3 * b0, c31 + a3 * b1, c32 + a3 * b2, c33 + a3 * b3
            tile = ((c00, c01, c02, c03), (c10, c11, c12, c13), (c20, c21, c22, c23), (c30, c31, c32, c33))
            for row in range(4):
                for column in range(4):
                    result[m + row, j + column] = tile[row][column] + (result[m + row, j + column] if add else zero)
        for j in range(wide, right.shape[1]):
            c0 = c1 = c2 = c3 = zero
            for k in range(len(b)):
                b0 = right[k, j]
                c0, c1, c2, c3 = c0 + a[m, k] * b0, c1 + a[m + 1, k] * b0, c2 + a[m + 2, k] * b0, c3 + a[m + 3, k] * b0
            for row, value in enumerate((c0, c1, c2, c3)):
                result[m + row, j] = value + (result[m + row, j] if add else zero)


@part
def _forward(axes: tuple[int, ...], weights: Any, x: Floats, tape: Any, hessian: Floats) -> None:
    """The Hessians of a chunk, from its inputs x (channel, point, feature).

    phi's Hessian is the sum over neurons of dphi/da sigma''(z) dz dzbar, plus the inputs' own Hessians times dphi/dx.
    So only values and first derivatives go forward, and dphi/da comes back in one more channel.
    """
    n = len(axes)
    top = 1 + 2 * n
    first, hidden, last, first_transposed, hidden_transposed = weights
    z_, a_, slopes_, pull_, down_, _, inputs_, input_pull_, sums_ = tape
    z, a, slopes, pull, down = _lanes(z_), _lanes(a_), _lanes(slopes_), _lanes(pull_), _lanes(down_)
    layers, width = len(z), z_.shape[3]
    for layer in range(layers):
        source, matrix = (x, first) if layer == 0 else (a_[layer - 1], hidden[layer - 1, :width])
        _product(_rows(source, 0, top), matrix, _rows(z_[layer], 0, top), False)
        bias = _lanes(hidden[layer - 1])[width]
        for p in range(CHUNK):
            for j in range(z.shape[3]):
                value = z[layer, 0, p, j] + bias[j] if layer else z[layer, 0, p, j]
                s = 1 / sqrt(1 + value * value)
                t = value * s
                slope, cube = 0.5 + t * (1 - 0.5 * t * t), s * s * s
                a[layer, 0, p, j] = 0.5 * value * (1 + t)
                slopes[layer, 0, p, j] = slope
                slopes[layer, 1, p, j] = cube * (1 - 1.5 * t * t)
                slopes[layer, 2, p, j] = cube * s * t * (7.5 * t * t - 6)
                for c in range(1, top):
                    a[layer, c, p, j] = slope * z[layer, c, p, j]
    output, sums = _lanes(last[:-1]), _lanes(sums_)
    sums_.fill(0)
    for layer in range(layers - 1, -1, -1):
        for p in range(CHUNK):
            for j in range(z.shape[3]):
                if layer == layers - 1:
                    pull[layer, p, j] = output[j]
                down[layer, top, p, j] = pull[layer, p, j] * slopes[layer, 0, p, j]
                curve = pull[layer, p, j] * slopes[layer, 1, p, j]
                for k in range(n):
                    real, imag = curve * z[layer, 1 + k, p, j], curve * z[layer, 1 + n + k, p, j]
                    minus, plus = real - imag, real + imag
                    for i in range(n):
                        sums[p, i * n + k, 0] += z[layer, 1 + i, p, j] * minus + z[layer, 1 + n + i, p, j] * plus
        matrix, target = (hidden_transposed[layer - 1], pull_[layer - 1]) if layer else (first_transposed, input_pull_)
        _product(down_[layer, top], matrix, target, False)
    inputs, input_pull = _lanes(inputs_), _lanes(input_pull_)
    for p in range(CHUNK):
        for entry in range(n * n):
            value = sums[p, entry, 0]
            for j in range(input_pull.shape[1]):
                value += (input_pull[p, j] + output[z.shape[3] + j]) * inputs[p, entry, j]
            hessian[p, entry] = total(value)


@part
def _backward(axes: tuple[int, ...], weights: Any, x_: Floats, tape: Any, cotangent: Floats, gradients: Any) -> None:
    """Add the gradient of sum(cotangent * Hessian), after `_forward`."""
    n = len(axes)
    top = 1 + 2 * n
    first, hidden, _, _, hidden_transposed = weights
    first_gradient, hidden_gradient, last_gradient = gradients
    z_, a_, slopes_, pull_, down_, up_, inputs_, _, _ = tape
    z, a, slopes, pull, down, up = _lanes(z_), _lanes(a_), _lanes(slopes_), _lanes(pull_), _lanes(down_), _lanes(up_)
    x, inputs, output = _lanes(x_), _lanes(inputs_), _lanes(last_gradient[:-1])
    layers, width = len(z), z_.shape[3]
    form = np.empty((CHUNK, 2 * n, 2 * n), np.float32)  # the cotangent as a real quadratic form in dz
    for p in range(CHUNK):
        for i in range(n):
            for k in range(n):
                one, other = cotangent[p, i * n + k], cotangent[p, k * n + i]
                form[p, i, k] = form[p, n + i, n + k] = (one + other) / 2
                form[p, n + i, k] = form[p, k, n + i] = (one - other) / 2
        for j in range(x.shape[2]):
            value = cotangent[p, 0] * inputs[p, 0, j]
            for entry in range(1, n * n):
                value += cotangent[p, entry] * inputs[p, entry, j]
            x[top, p, j] = value
            output[z.shape[3] + j] += value
    for layer in range(layers):
        source, matrix = (x_, first) if layer == 0 else (a_[layer - 1], hidden[layer - 1, :width])
        _product(source[top], matrix, z_[layer, top], False)
        for p in range(CHUNK):
            for j in range(z.shape[3]):
                g, curve, contracted = pull[layer, p, j], slopes[layer, 1, p, j], z[layer, top, p, j]
                quadratic = filled(g, 0)
                for c in range(2 * n):
                    value = form[p, c, 0] * z[layer, 1, p, j]
                    for k in range(1, 2 * n):
                        value += form[p, c, k] * z[layer, 1 + k, p, j]
                    quadratic += value * z[layer, 1 + c, p, j]
                    down[layer, 1 + c, p, j] = 2 * g * curve * value
                down[layer, 0, p, j] = g * (curve * contracted + slopes[layer, 2, p, j] * quadratic)
                a[layer, top, p, j] = slopes[layer, 0, p, j] * contracted + curve * quadratic
                if layer == layers - 1:
                    output[j] += a[layer, top, p, j]
    for layer in range(layers - 1, 0, -1):
        _product(
            _rows(a_[layer - 1], 0, top + 1).T,
            _rows(down_[layer], 0, top + 1),
            hidden_gradient[layer - 1, :width],
            True,
        )
        _product(_rows(down_[layer], 0, top), hidden_transposed[layer - 1], _rows(up_, 0, top), False)
        bias = _lanes(hidden_gradient[layer - 1])[width]
        for p in range(CHUNK):
            for j in range(z.shape[3]):
                bias[j] += down[layer, 0, p, j]
                slope = slopes[layer - 1, 0, p, j]
                along = filled(slope, 0)
                for c in range(1, top):
                    along += up[c, p, j] * z[layer - 1, c, p, j]
                    down[layer - 1, c, p, j] += slope * up[c, p, j]
                down[layer - 1, 0, p, j] += slope * up[0, p, j] + slopes[layer - 1, 1, p, j] * along
    _product(_rows(x_, 0, top + 1).T, _rows(down_[0], 0, top + 1), first_gradient, True)


@part
def _point_loss(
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


def scratch(n: int, features: int, width: int, depth: int) -> Floats:
    """Enough memory for `loss_gradient`, aligned as PyTorch aligns it."""
    per_point = (
        (2 + 2 * n) * ((3 * depth + 1) * width + features) + 4 * depth * width + (n * n + 1) * (features + SINGLES)
    )
    return torch.zeros(CHUNK * per_point + width * (features + depth * width)).numpy()


@kernel
def loss_gradient(
    axes: tuple[int, ...],
    parameters: tuple[Floats, Floats, Floats],
    data: tuple[Floats, Floats, Floats],
    batch: Ints,
    scale: float,
    floor: float,
    gradients: tuple[Floats, Floats, Floats],
    memory: Floats,
) -> tuple[Floats, Floats]:
    """Set the gradients of the loss summed over `batch` (whole chunks); return each point's residual and shortfall.

    `axes` has one entry per complex dimension, which makes that a compile-time constant.
    """
    n = len(axes)
    top = 1 + 2 * n
    first, hidden, last = parameters
    jets, log_eta, weight = data
    layers, (features, width) = len(hidden) + 1, first.shape
    shape = (layers, top + 1, CHUNK, width)
    memory, z = _carve(memory, shape)
    memory, a = _carve(memory, shape)
    memory, down = _carve(memory, shape)
    memory, up = _carve(memory, shape[1:])
    memory, slopes = _carve(memory, (layers, 3, CHUNK, width))
    memory, pull = _carve(memory, (layers, CHUNK, width))
    memory, x = _carve(memory, (top + 1, CHUNK, features))
    memory, inputs = _carve(memory, (CHUNK, n * n, features))
    memory, input_pull = _carve(memory, (CHUNK, features))
    memory, sums = _carve(memory, (CHUNK, n * n, SINGLES))
    memory, first_transposed = _carve(memory, (width, features))
    memory, hidden_transposed = _carve(memory, (layers - 1, width, width))
    for k in range(width):
        for i in range(features):
            first_transposed[k, i] = first[i, k]
        for layer in range(layers - 1):
            for i in range(width):
                hidden_transposed[layer, k, i] = hidden[layer, i, k]
    weights = (first, hidden, last, first_transposed, hidden_transposed)
    tape = (z, a, slopes, pull, down, up, inputs, input_pull, sums)
    hessian, cotangent = np.empty((CHUNK, n * n), np.float32), np.empty((CHUNK, n * n), np.float32)
    work, residuals, shortfalls = np.empty((3, n, n), np.complex128), np.empty(len(batch)), np.empty(len(batch))
    gradients[0].fill(0)
    gradients[1].fill(0)
    gradients[2].fill(0)
    jet_lanes, x_lanes, input_lanes = _lanes(jets), _lanes(x), _lanes(inputs)
    for start in range(0, len(batch), CHUNK):
        for p in range(CHUNK):
            for j in range(features // SINGLES):
                for c in range(top):
                    x_lanes[c, p, j] = jet_lanes[batch[start + p], c, j]
                for entry in range(n * n):
                    input_lanes[p, entry, j] = jet_lanes[batch[start + p], top + entry, j]
        _forward(axes, weights, x, tape, hessian)
        for p in range(CHUNK):
            point = batch[start + p]
            ratio = np.exp(log_eta[point] + n * last[-1])
            by_ratio, residuals[start + p], shortfalls[start + p] = _point_loss(
                axes, hessian[p], ratio, weight[point], scale, floor, work, cotangent[p]
            )
            gradients[2][-1] += n * by_ratio
        _backward(axes, weights, x, tape, cotangent, gradients)
    return residuals, shortfalls


@part
def _carve(memory: Floats, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    size = 1
    for length in shape:
        size *= length
    return memory[size:], memory[:size].reshape(shape)
