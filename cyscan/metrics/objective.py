"""The gradient of the phi model's loss, batch after batch."""

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Floats, Ints
from cyscan.metrics import fused
from cyscan.metrics.loss import FLOOR, SCALE, TOP, monge_ampere
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.replay import REFILL, Replay


class PhiObjective:
    """`error` is a running mean of |eta - 1|. Both the loss's scale and the floor on eigenvalues follow it down."""

    def __init__(self, network: PhiNetwork, replay: Replay, batch: int) -> None:
        self.network, self.replay, self.batch = network, replay, batch
        self.parameters = [parameter.detach() for parameter in network.parameters()]
        self.error = 1.0
        self.losses: dict[str, float] = {}
        self._n = replay.inputs.functions.quotient.manifold.dimension
        self._sizes, self._memory = np.array(network.sizes), fused.scratch(self._n, network.sizes)
        self._weights, self._gradients = (
            fused.views(self._memory, kind, self.parameters) for kind in (fused.WEIGHTS, fused.GRADIENT)
        )

    def gradients(self, step: int) -> list[Tensor]:
        batch = self.replay.draw(self.batch)
        residuals, shortfalls = self._differentiate(batch, SCALE * self.error, min(FLOOR * self.error, TOP))
        self.replay.review(batch, residuals, shortfalls)
        weight = self.replay.weight[batch]
        sums = np.array([weight @ np.abs(residuals), weight.sum()], np.result_type(residuals, weight))
        if self.replay.team.size > 1:
            self.replay.team.add_up([*self._gradients, torch.from_numpy(sums)])
        self.error += 0.05 * (float(sums[0] / sums[1]) - self.error)
        return self._gradients

    def centre(self) -> None:
        """For a network that was trained before: set its scale, and `error`, on new points."""
        batch = self.replay.draw(2 * REFILL)
        eta, weight = 1 + self._differentiate(batch, 1.0, 0.01)[0], self.replay.weight[batch]
        mean = float(np.average(eta, weights=weight))
        self.parameters[0][-1] -= float(np.log(max(mean, 1e-3))) / self._n
        self.error = float(np.average(np.abs(eta / mean - 1), weights=weight))

    def _differentiate(self, batch: Ints, scale: float, floor: float) -> tuple[Floats, Floats]:
        return (self.fused if self.network.last.device.type == "cpu" else self.autograd)(batch, scale, floor)

    def fused(self, batch: Ints, scale: float, floor: float) -> tuple[Floats, Floats]:
        torch._foreach_copy_(self._weights, self.parameters)
        data = self.replay.jets, self.replay.log_eta, self.replay.weight
        return fused.loss_gradient((0,) * self._n, self._sizes, data, batch, scale, floor, self._memory)

    def autograd(self, batch: Ints, scale: float, floor: float) -> tuple[Floats, Floats]:
        arrays, last = (self.replay.jets, self.replay.log_eta, self.replay.weight), self.network.last
        jets, log_eta, weight = (torch.from_numpy(array[batch]).to(last.device) for array in arrays)
        with torch.enable_grad():
            loss, residuals, shortfalls = monge_ampere(
                self.network(jets), log_eta + self._n * last[-1], weight, scale, floor
            )
            self._gradients = list(torch.autograd.grad(loss, list(self.network.parameters())))
        return residuals.numpy(force=True), shortfalls.numpy(force=True)
