"""SOAP for a stack of networks on a GPU: it never makes the host wait, and a diverged network harms no other."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from cyscan.metrics.device.graphs import Replayed
from cyscan.metrics.soap import Soap

ROUNDS = 2
RIDGE = 1e-6  # of the trace: above the covariance's rounding, and enough for Cholesky's method in double precision


class StackSoap(Soap):
    """The gradients must arrive in the same tensors at every step."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        super().__init__(parameters)
        self._rate = parameters[0].new_zeros(())
        self._observe, self._update = Replayed(self._rate.device), Replayed(self._rate.device)

    def observe(self, gradients: Sequence[Tensor]) -> None:
        self._observe(partial(super().observe, gradients))

    def update(self, gradients: Sequence[Tensor], rate: float | Tensor) -> None:
        self._update(partial(super().update, gradients, self._rate.fill_(rate)))

    def eigenbasis(self, covariance: Tensor, earlier: Tensor) -> Tensor:
        """Orthogonal iteration from the earlier one. A GPU's `eigh` takes such matrices one at a time."""
        covariance, basis = covariance.double(), earlier.double()
        covariance = covariance / (covariance.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-100)
        for _ in range(ROUNDS):
            basis = basis.baddbmm(covariance, basis, beta=RIDGE)
            factor = torch.linalg.cholesky_ex(basis.mT @ basis).L
            basis = torch.linalg.solve_triangular(factor.mT, basis, upper=True, left=False)
        return basis
