"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbases of each weight matrix's gradient covariances."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

MEMORY, DECAY = 0.99, 0.05
REFRESH = 100  # steps between eigendecompositions
SLOW_WEIGHT, SLOW_RAMP = 3.0, 1500  # of the slow mean beside the fast one, and the steps until it has that
SLOW_SPAN, SLOW_START = 8, 200  # it looks back over an eighth of the steps so far, counted from this many


class Soap:
    """Updates matrices, stacks of matrices and vectors in place. A matrix of one column is a vector."""

    momentum, means = 0.92, 1

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.blocks = [_Block(parameter, self.means) for parameter in parameters]
        self.steps = 0

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self.steps += 1
        rate *= math.sqrt(1 - MEMORY**self.steps) / (1 - self.momentum**self.steps)
        if self.steps % 2:
            self.observe(gradients)
        if self.steps % REFRESH == 0 or self.steps in (1, 3, 7, 15, 31, 63):
            for block in self.blocks:
                block.turn_to(*map(self.eigenbasis, (block.left_covariance, block.right_covariance), block.bases))
        self.update(gradients, rate)

    def observe(self, gradients: Sequence[Tensor]) -> None:
        for block, gradient in zip(self.blocks, gradients):
            block.observe(gradient.reshape(block.weights.shape))

    def eigenbasis(self, covariance: Tensor, earlier: Tensor) -> Tensor:
        return torch.linalg.eigh(covariance.double())[1]

    def update(self, gradients: Sequence[Tensor], rate: float | Tensor) -> None:
        for block, gradient in zip(self.blocks, gradients):
            rotated = block.left.mT.bmm(gradient.reshape(block.weights.shape)).bmm(block.right)
            mean = self.averaged(block.means, rotated)
            block.square.lerp_(rotated.mul_(rotated), 1 - MEMORY)
            # Clamped, because `square` is stale just after the bases move.
            block.move(block.square.add(1e-20).rsqrt_().mul_(mean).clamp_(-1, 1), rate)

    def averaged(self, means: list[Tensor], gradient: Tensor) -> Tensor:
        return means[0].lerp_(gradient, 1 - self.momentum)

    def state(self) -> dict[str, Tensor]:
        return {"steps": torch.tensor(self.steps), **self._tensors()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name])

    def _tensors(self) -> dict[str, Tensor]:
        return {f"{k}.{j}": tensor for k, block in enumerate(self.blocks) for j, tensor in enumerate(block.tensors)}


class SlowSoap(Soap):
    """For small batches, whose gradients are mostly noise: it adds a mean over many steps, as AdEMAMix does to Adam."""

    momentum, means = 0.8, 2

    @property
    def _ramp(self) -> float:
        return min(1, self.steps / SLOW_RAMP)

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        super().step(gradients, rate * (1 - 0.4 * self._ramp))

    def averaged(self, means: list[Tensor], gradient: Tensor) -> Tensor:
        slow = means[1].lerp_(gradient, SLOW_SPAN / (self.steps + SLOW_START))
        return super().averaged(means, gradient).add(slow, alpha=SLOW_WEIGHT * self._ramp)


class _Block:
    """The `means` of the gradient and its mean `square` are in the eigenbases."""

    def __init__(self, parameter: Tensor, means: int) -> None:
        shape = parameter.shape if parameter.ndim > 1 else (parameter.numel(), 1)
        self.weights = parameter.detach().view(-1, *shape[-2:])
        self.decay = DECAY if shape[-1] > 1 else 0.0
        self.square, *self.means = (torch.zeros_like(self.weights) for _ in range(1 + means))
        covariances = [self.weights.new_zeros(len(self.weights), k, k) for k in shape[-2:]]
        self.left_covariance, self.right_covariance = covariances
        self.left, self.right = self.bases = list(map(torch.zeros_like, covariances))
        for basis in self.bases:
            basis.diagonal(0, 1, 2).fill_(1)
        self.tensors = [self.square, *self.means, *covariances, *self.bases]

    def observe(self, gradient: Tensor) -> None:
        self.left_covariance.baddbmm_(gradient, gradient.mT, beta=MEMORY**2)
        self.right_covariance.baddbmm_(gradient.mT, gradient, beta=MEMORY**2)

    def turn_to(self, left: Tensor, right: Tensor) -> None:
        plain = [self.left @ mean @ self.right.mT for mean in self.means]
        self.left.copy_(left)
        self.right.copy_(right)
        for mean, values in zip(self.means, plain):
            mean.copy_(self.left.mT @ values @ self.right)

    def move(self, direction: Tensor, rate: float | Tensor) -> None:
        self.weights -= self.weights.baddbmm(self.left.bmm(direction), self.right.mT, beta=self.decay).mul_(rate)
