"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbases of each weight matrix's gradient covariances."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

MOMENTUM, MEMORY, DECAY = 0.92, 0.99, 0.05
REFRESH = 100  # steps between eigendecompositions
_STATE = ("mean", "square", "left_covariance", "right_covariance", "left", "right")


class Soap:
    """Updates matrices, stacks of matrices and vectors in place. A matrix of one column is a vector."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.blocks = [_Block(parameter) for parameter in parameters]
        self.steps = 0

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self.steps += 1
        rate *= math.sqrt(1 - MEMORY**self.steps) / (1 - MOMENTUM**self.steps)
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
            block.update(gradient.reshape(block.weights.shape), rate)

    def state(self) -> dict[str, Tensor]:
        arrays = {f"{k}.{name}": getattr(block, name) for k, block in enumerate(self.blocks) for name in _STATE}
        return {"steps": torch.tensor(self.steps), **arrays}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        for k, block in enumerate(self.blocks):
            for name in _STATE:
                getattr(block, name).copy_(state[f"{k}.{name}"])


class _Block:
    def __init__(self, parameter: Tensor) -> None:
        shape = parameter.shape if parameter.ndim > 1 else (parameter.numel(), 1)
        self.weights = parameter.detach().view(-1, *shape[-2:])
        self.decay = DECAY if shape[-1] > 1 else 0.0
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)  # in the eigenbases
        self.left_covariance, self.right_covariance = (
            self.weights.new_zeros(len(self.weights), k, k) for k in shape[-2:]
        )
        self.left, self.right = self.bases = [
            torch.zeros_like(c) for c in (self.left_covariance, self.right_covariance)
        ]
        for basis in self.bases:
            basis.diagonal(0, 1, 2).fill_(1)

    def observe(self, gradient: Tensor) -> None:
        self.left_covariance.baddbmm_(gradient, gradient.mT, beta=MEMORY**2)
        self.right_covariance.baddbmm_(gradient.mT, gradient, beta=MEMORY**2)

    def turn_to(self, left: Tensor, right: Tensor) -> None:
        mean = self.left @ self.mean @ self.right.mT
        self.mean.copy_(self.left.copy_(left).mT @ mean @ self.right.copy_(right))

    def update(self, gradient: Tensor, rate: float | Tensor) -> None:
        rotated = self.left.mT.bmm(gradient).bmm(self.right)
        self.mean.lerp_(rotated, 1 - MOMENTUM)
        self.square.lerp_(rotated.mul_(rotated), 1 - MEMORY)
        # Clamped, because `square` is stale just after the bases move.
        direction = self.square.add(1e-20).rsqrt_().mul_(self.mean).clamp_(-1, 1)
        self.weights -= self.weights.baddbmm(self.left.bmm(direction), self.right.mT, beta=self.decay).mul_(rate)
