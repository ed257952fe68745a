"""The phi network's Hessian, loss and gradient on the CPU, in one pass that stays in cache.

It stands beside the PyTorch code in `network.py` and `loss.py`, which it is tested against. Arrays are (channel, point,
neuron), with lanes across neurons. The channels are the value, the 2n real derivatives, and the Hessian contracted with
the loss's derivative.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cyscan.arrays import Floats, Ints
from cyscan.kernels import SINGLES, filled, kernel, lanes, part, sqrt, total
from cyscan.metrics.point_loss import point_loss
from cyscan.metrics.products import product, row_lanes

CHUNK = 16  # points at a time

# The memory holds these for each layer: before and after the activation, its derivatives, dphi/da, the loss's
# derivative by z. Layer 0 has the inputs in A, their Hessians in Z, the network's `last` in WEIGHTS, and spare room.
Z, A, SLOPES, PULL, DOWN, WEIGHTS, TRANSPOSED, GRADIENT = range(8)


@part
def _shaped(memory: Floats, shape: tuple[int, ...]) -> Floats:
    size = 1
    for length in shape:
        size *= length
    return memory[:size].reshape(shape)


@part
def _channels(memory: Floats, first: int, last: int, width: int) -> Floats:
    """Some channels of a layer, as the rows of one matrix."""
    return _shaped(memory[first * CHUNK * width :], ((last - first) * CHUNK, width))


@part
def _layer(memory: Floats, channels: int, width: int) -> Any:
    return lanes(_shaped(memory, (channels, CHUNK, width // SINGLES, SINGLES)))


@part
def _forward(axes: tuple[int, ...], sizes: Ints, memory: Floats, hessian: Floats) -> None:
    """The Hessians of a chunk, from its inputs.

    phi's Hessian is the sum over neurons of dphi/da sigma''(z) dz dzbar, plus the inputs' own Hessians times dphi/dx.
    So only values and first derivatives go forward, and dphi/da comes back in one more channel.
    """
    n, depth = len(axes), len(sizes) - 1
    top = 1 + 2 * n
    for layer in range(1, depth + 1):
        own, before, width = memory[layer], sizes[layer - 1], sizes[layer]
        matrix, source = _shaped(own[WEIGHTS], (before + 1, width)), _channels(memory[layer - 1, A], 0, top, before)
        product(source, matrix[:before], _channels(own[Z], 0, top, width), False)
        z, a, slopes = _layer(own[Z], top, width), _layer(own[A], top, width), _layer(own[SLOPES], 3, width)
        bias = row_lanes(matrix)[before]
        for p in range(CHUNK):
            for j in range(len(bias)):
                value = z[0, p, j] + bias[j]
                s = 1 / sqrt(1 + value * value)
                t = value * s
                slope, cube = 0.5 + t * (1 - 0.5 * t * t), s * s * s
                a[0, p, j] = 0.5 * value * (1 + t)
                slopes[0, p, j] = slope
                slopes[1, p, j] = cube * (1 - 1.5 * t * t)
                slopes[2, p, j] = cube * s * t * (7.5 * t * t - 6)
                for c in range(1, top):
                    a[c, p, j] = slope * z[c, p, j]
    sums = lanes(_shaped(memory[0, SLOPES], (CHUNK, n * n, SINGLES)))
    memory[0, SLOPES, : CHUNK * n * n * SINGLES] = 0
    for layer in range(depth, 0, -1):
        own, before, width = memory[layer], sizes[layer - 1], sizes[layer]
        z, down = _layer(own[Z], top, width), _layer(own[DOWN], top + 1, width)
        pull, slopes = _layer(own[PULL], 1, width), _layer(own[SLOPES], 3, width)
        for p in range(CHUNK):
            for j in range(z.shape[2]):
                down[top, p, j] = pull[0, p, j] * slopes[0, p, j]
                curve = pull[0, p, j] * slopes[1, p, j]
                for k in range(n):
                    real, imag = curve * z[1 + k, p, j], curve * z[1 + n + k, p, j]
                    minus, plus = real - imag, real + imag
                    for i in range(n):
                        sums[p, i * n + k] += z[1 + i, p, j] * minus + z[1 + n + i, p, j] * plus
        back, target = _shaped(own[TRANSPOSED], (width, before)), _channels(memory[layer - 1, PULL], 0, 1, before)
        product(_channels(own[DOWN], top, top + 1, width), back, target, False)
    inputs, pull = _layer(memory[0, Z], n * n, sizes[0]), _layer(memory[0, PULL], 1, sizes[0])
    linear = row_lanes(_shaped(memory[0, WEIGHTS, sizes[-1] :], (sizes[0],)))
    for p in range(CHUNK):
        for entry in range(n * n):
            value = sums[p, entry]
            for j in range(len(linear)):
                value += (pull[0, p, j] + linear[j]) * inputs[entry, p, j]
            hessian[p, entry] = total(value)


@part
def _backward(axes: tuple[int, ...], sizes: Ints, memory: Floats, cotangent: Floats, form: Floats) -> None:
    """Add the gradient of sum(cotangent * Hessian), after `_forward`."""
    n, depth = len(axes), len(sizes) - 1
    top = 1 + 2 * n
    x, inputs = _layer(memory[0, A], top + 1, sizes[0]), _layer(memory[0, Z], n * n, sizes[0])
    output = row_lanes(_shaped(memory[0, GRADIENT], (sizes[-1] + sizes[0],)))
    for p in range(CHUNK):
        for i in range(n):  # the cotangent as a real quadratic form in dz
            for k in range(n):
                one, other = cotangent[p, i * n + k], cotangent[p, k * n + i]
                form[p, i, k] = form[p, n + i, n + k] = (one + other) / 2
                form[p, n + i, k] = form[p, k, n + i] = (one - other) / 2
        for j in range(x.shape[2]):
            value = cotangent[p, 0] * inputs[0, p, j]
            for entry in range(1, n * n):
                value += cotangent[p, entry] * inputs[entry, p, j]
            x[top, p, j] = value
            output[sizes[-1] // SINGLES + j] += value
    for layer in range(1, depth + 1):
        own, before, width = memory[layer], sizes[layer - 1], sizes[layer]
        source = _channels(memory[layer - 1, A], top, top + 1, before)
        product(source, _shaped(own[WEIGHTS], (before, width)), _channels(own[Z], top, top + 1, width), False)
        z, a, down = _layer(own[Z], top + 1, width), _layer(own[A], top + 1, width), _layer(own[DOWN], top, width)
        pull, slopes = _layer(own[PULL], 1, width), _layer(own[SLOPES], 3, width)
        for p in range(CHUNK):
            for j in range(z.shape[2]):
                g, curve, contracted = pull[0, p, j], slopes[1, p, j], z[top, p, j]
                quadratic, twice = filled(g, 0), 2 * g * curve
                for c in range(2 * n):
                    value = form[p, c, 0] * z[1, p, j]
                    for k in range(1, 2 * n):
                        value += form[p, c, k] * z[1 + k, p, j]
                    quadratic += value * z[1 + c, p, j]
                    down[1 + c, p, j] = twice * value
                down[0, p, j] = g * (curve * contracted + slopes[2, p, j] * quadratic)
                a[top, p, j] = slopes[0, p, j] * contracted + curve * quadratic
                if layer == depth:
                    output[j] += a[top, p, j]
    for layer in range(depth, 0, -1):
        own, lower, before, width = memory[layer], memory[layer - 1], sizes[layer - 1], sizes[layer]
        gradient, rows = _shaped(own[GRADIENT], (before + 1, width)), _channels(own[DOWN], 0, top + 1, width)
        product(_channels(lower[A], 0, top + 1, before).T, rows, gradient[:before], True)
        if layer == 1:
            break
        bias, values = row_lanes(gradient)[before], row_lanes(rows)
        for p in range(CHUNK):
            for j in range(len(bias)):
                bias[j] += values[p, j]
        back = _shaped(own[TRANSPOSED], (width, before))
        product(rows[: top * CHUNK], back, _channels(memory[0, DOWN], 0, top, before), False)
        z, down = _layer(lower[Z], top, before), _layer(lower[DOWN], top, before)
        up, slopes = _layer(memory[0, DOWN], top, before), _layer(lower[SLOPES], 2, before)
        for p in range(CHUNK):
            for j in range(z.shape[2]):
                slope = slopes[0, p, j]
                along = filled(slope, 0)
                for c in range(1, top):
                    along += up[c, p, j] * z[c, p, j]
                    down[c, p, j] += slope * up[c, p, j]
                down[0, p, j] += slope * up[0, p, j] + slopes[1, p, j] * along


def scratch(n: int, sizes: Sequence[int]) -> Floats:
    """The memory for `loss_gradient`, aligned by PyTorch. Rows of odd length do not collide in the cache."""
    largest = max(CHUNK * (n + 1) ** 2 * max(sizes), *((a + 1) * b for a, b in itertools.pairwise(sizes)))
    return torch.zeros(len(sizes), GRADIENT + 1, (largest // SINGLES + 4 | 1) * SINGLES).numpy()


def views(memory: Floats, kind: int, parameters: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Where the WEIGHTS or the GRADIENT of each of the network's parameters lie."""
    return [torch.from_numpy(row[: p.numel()]).view(p.shape) for row, p in zip(memory[:, kind], parameters)]


@part
def _take_weights(sizes: Ints, memory: Floats) -> None:
    for layer in range(1, len(sizes)):
        before, width = sizes[layer - 1], sizes[layer]
        matrix = _shaped(memory[layer, WEIGHTS], (before, width))
        back = _shaped(memory[layer, TRANSPOSED], (width, before))
        for k in range(width):
            for i in range(before):
                back[k, i] = matrix[i, k]
    for p in range(CHUNK):
        for j in range(sizes[-1]):
            memory[-1, PULL, p * sizes[-1] + j] = memory[0, WEIGHTS, j]


@part
def _take_points(axes: tuple[int, ...], features: int, jets: Floats, places: Ints, memory: Floats) -> None:
    n = len(axes)
    top = 1 + 2 * n
    jet_lanes, x, inputs = row_lanes(jets), _layer(memory[0, A], top, features), _layer(memory[0, Z], n * n, features)
    for p in range(CHUNK):
        point = jet_lanes[places[p]]
        for c in range(top):
            for j in range(x.shape[2]):
                x[c, p, j] = point[c, j]
        for entry in range(n * n):
            for j in range(x.shape[2]):
                inputs[entry, p, j] = point[top + entry, j]


@kernel
def hessians(axes: tuple[int, ...], sizes: Ints, jets: Floats, memory: Floats) -> Floats:
    """The packed Hessians (points, n^2), with arguments as for `loss_gradient`."""
    places = np.minimum(np.arange(len(jets) + CHUNK), len(jets) - 1)
    found = np.empty((len(places), len(axes) ** 2), np.float32)
    _take_weights(sizes, memory)
    for start in range(0, len(jets), CHUNK):
        _take_points(axes, sizes[0], jets, places[start:], memory)
        _forward(axes, sizes, memory, found[start:])
    return found[: len(jets)]


@kernel
def loss_gradient(
    axes: tuple[int, ...],
    sizes: Ints,
    data: tuple[Floats, Floats, Floats],
    batch: Ints,
    scale: float,
    floor: float,
    memory: Floats,
) -> tuple[Floats, Floats]:
    """Set the gradients of the loss summed over `batch` (whole chunks); return each point's residual and shortfall.

    The caller puts the weights in `memory`, and finds their gradients there. `axes` has one entry per complex
    dimension, which makes that a compile-time constant.
    """
    n, (jets, log_eta, weight), end = len(axes), data, sizes[-1] + sizes[0]
    _take_weights(sizes, memory)
    memory[0, GRADIENT, : end + 1] = 0
    for layer in range(1, len(sizes)):
        memory[layer, GRADIENT, : (sizes[layer - 1] + 1) * sizes[layer]] = 0
    hessian, cotangent = np.empty((CHUNK, n * n), np.float32), np.empty((CHUNK, n * n), np.float32)
    form = np.empty((CHUNK, 2 * n, 2 * n), np.float32)
    work, residuals, shortfalls = np.empty((3, n, n), np.complex128), np.empty(len(batch)), np.empty(len(batch))
    for start in range(0, len(batch), CHUNK):
        _take_points(axes, sizes[0], jets, batch[start:], memory)
        _forward(axes, sizes, memory, hessian)
        for p in range(CHUNK):
            ratio = np.exp(log_eta[batch[start + p]] + n * memory[0, WEIGHTS, end])
            by_ratio, residuals[start + p], shortfalls[start + p] = point_loss(
                axes, hessian[p], ratio, weight[batch[start + p]], scale, floor, work, cotangent[p]
            )
            memory[0, GRADIENT, end] += n * by_ratio
        _backward(axes, sizes, memory, cotangent, form)
    return residuals, shortfalls
