"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbases of each weight matrix's gradient covariances."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

MOMENTUM, MEMORY, DECAY = 0.92, 0.99, 0.05
REFRESH = 40  # steps between eigendecompositions
_STATE = ("mean", "square", "left_covariance", "right_covariance", "left", "right")


class Soap:
    """Updates matrices, stacks of matrices and vectors in place."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.blocks = [_Block(parameter) for parameter in parameters]
        self.steps = 0

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self.steps += 1
        rate *= math.sqrt(1 - MEMORY**self.steps) / (1 - MOMENTUM**self.steps)
        for block, gradient in zip(self.blocks, gradients):
            gradient = gradient.reshape(block.weights.shape)
            if self.steps % 2:
                block.observe(gradient)
            if self.steps % REFRESH == 0 or self.steps in (1, 3, 7, 15):
                block.refresh()
            block.update(gradient, rate)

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
        self.decay = DECAY if parameter.ndim > 1 else 0.0
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)  # in the eigenbases
        self.left_covariance, self.right_covariance = (
            self.weights.new_zeros(len(self.weights), k, k) for k in shape[-2:]
        )
        self.left, self.right = (torch.zeros_like(c) for c in (self.left_covariance, self.right_covariance))

    def observe(self, gradient: Tensor) -> None:
        self.left_covariance.baddbmm_(gradient, gradient.mT, beta=MEMORY**2)
        self.right_covariance.baddbmm_(gradient.mT, gradient, beta=MEMORY**2)

    def refresh(self) -> None:
        mean = self.left @ self.mean @ self.right.mT
        self.left, self.right = (
            torch.linalg.eigh(c.double())[1].to(c.dtype) for c in (self.left_covariance, self.right_covariance)
        )
        self.mean = self.left.mT @ mean @ self.right

    def update(self, gradient: Tensor, rate: float) -> None:
        rotated = self.left.mT.bmm(gradient).bmm(self.right)
        self.mean.lerp_(rotated, 1 - MOMENTUM)
        self.square.lerp_(rotated.mul_(rotated), 1 - MEMORY)
        # Clamped, because `square` is stale just after the bases move.
        direction = self.square.add(1e-20).rsqrt_().mul_(self.mean).clamp_(-1, 1)
        self.weights.baddbmm_(self.left.bmm(direction), self.right.mT, alpha=-rate, beta=1 - rate * self.decay)
