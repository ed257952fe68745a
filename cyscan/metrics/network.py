"""The network for phi. It maps the jets of its inputs to the complex Hessian of its output."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Activation = Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]  # its value and first two derivatives


class PhiNetwork(nn.Module):
    """A perceptron with a linear path from its inputs, and the activation z (1 + z / sqrt(1 + z^2)) / 2.

    One input is constant, and serves as the first layer's bias; a later layer's bias is its last row. `last` holds the
    output weights, those of the linear path, and the logarithm of the scale that brings eta to 1.
    """

    def __init__(self, features: int, widths: Sequence[int], generator: torch.Generator | None = None) -> None:
        super().__init__()
        generator, self.sizes = generator or torch.Generator(), (features, *widths)
        self.last = nn.Parameter(torch.zeros(widths[-1] + features + 1))
        self.layers = nn.ParameterList(
            torch.randn(before + (k > 0), width, generator=generator) * (1.5 if k else 0.5) / before**0.5
            for k, (before, width) in enumerate(itertools.pairwise(self.sizes))
        )

    def potential(self, inputs: Tensor) -> Tensor:
        """phi itself, from the inputs' values (points, features)."""
        layers, value, last = self._layers(inputs.dtype), inputs, self.last.to(inputs.dtype)
        for matrix, bias in layers:
            value = _activation(value @ matrix + bias)[0]
        return torch.cat([value, inputs], 1) @ last[:-1]

    def _layers(self, dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
        first, *hidden = (layer.to(dtype) for layer in self.layers)
        return [(first, first.new_zeros(())), *((matrix[:-1], matrix[-1]) for matrix in hidden)]

    def forward(self, jets: Tensor) -> Tensor:
        """From (points, 1 + 2n + n^2, features) to the packed Hessians (points, n, n)."""
        n, width, last = math.isqrt(jets.shape[1]) - 1, self.sizes[-1], self.last.to(jets.dtype)
        gram, pull = second_derivatives(self._layers(jets.dtype), _activation, last[:width], jets[:, : 1 + 2 * n])
        return packed_gram(gram, (jets[:, 1 + 2 * n :] * (pull + last[width:-1])[:, None]).sum(2).view(-1, n, n))


def _activation(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    s = (1 + z * z).rsqrt()
    t = z * s
    return 0.5 * z * (1 + t), 0.5 + t * (1 - 0.5 * t * t), s**3 * (1 - 1.5 * t * t)


def second_derivatives(
    layers: list[tuple[Tensor, Tensor]], activation: Activation, pull: Tensor, jets: Tensor
) -> tuple[Tensor, Tensor]:
    """A perceptron's Hessian (points, k, k) along the directions in `jets` (points, 1 + k, features), and its gradient.

    `pull` holds its output weights. The Hessian is the sum over neurons of dphi/da sigma''(z) dz dz.
    """
    value, d, tape, gram = jets[:, 0], jets[:, 1:], [], jets.new_zeros(())
    for matrix, bias in layers:
        dz, (value, slope, curve) = d @ matrix, activation(value @ matrix + bias)
        d = dz * slope[:, None]
        tape.append((matrix, slope, curve, dz))
    for matrix, slope, curve, dz in reversed(tape):
        gram = gram + (dz * (pull * curve)[:, None]) @ dz.mT
        pull = (pull * slope) @ matrix.T
    return gram, pull


def packed_gram(gram: Tensor, plus: Tensor | float = 0) -> Tensor:
    """A packed Hermitian form (points, n, n), from the real form (points, 2n, 2n) on Re d and Im d."""
    n = gram.shape[1] // 2
    return plus + gram[:, :n, :n] + gram[:, n:, n:] + gram[:, n:, :n] - gram[:, :n, n:]
