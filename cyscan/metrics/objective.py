"""The gradient of the phi model's loss, batch after batch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Floats, Ints
from cyscan.metrics import fused
from cyscan.metrics.loss import monge_ampere
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.replay import Replay


class PhiObjective:
    """`error` is a running mean of |eta - 1|. Both the loss's scale and the floor on eigenvalues follow it down."""

    def __init__(self, network: PhiNetwork, replay: Replay, batch: int) -> None:
        self.network, self.replay, self.batch = network, replay, batch
        self.parameters = [parameter.detach() for parameter in network.parameters()]
        self.error = 1.0
        self.losses: dict[str, float] = {}
        self._n = replay.inputs.functions.quotient.manifold.dimension
        self._gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        features, width = network.first.shape
        self._memory = fused.scratch(self._n, features, width, len(network.hidden) + 1)

    def gradients(self, step: int) -> list[Tensor]:
        batch = self.replay.draw(self.batch)
        differentiate = self.fused if self.network.last.device.type == "cpu" else self.autograd
        residuals, shortfalls = differentiate(batch, 1.3 * self.error, min(2 * self.error, 0.2))
        self.replay.keep_hardest(batch, shortfalls)
        weight = self.replay.weight[batch]
        sums = np.array([weight @ np.abs(residuals), weight.sum()], np.result_type(residuals, weight))
        if self.replay.team.size > 1:
            self.replay.team.add_up([*self._gradients, torch.from_numpy(sums)])
        self.error += 0.05 * (float(sums[0] / sums[1]) - self.error)
        return self._gradients

    def fused(self, batch: Ints, scale: float, floor: float) -> tuple[Floats, Floats]:
        parameters: Any
        gradients: Any
        parameters, gradients = (
            tuple(tensor.numpy() for tensor in group) for group in (self.parameters, self._gradients)
        )
        data = self.replay.jets, self.replay.log_eta, self.replay.weight
        return fused.loss_gradient((0,) * self._n, parameters, data, batch, scale, floor, gradients, self._memory)

    def autograd(self, batch: Ints, scale: float, floor: float) -> tuple[Floats, Floats]:
        arrays, last = (self.replay.jets, self.replay.log_eta, self.replay.weight), self.network.last
        jets, log_eta, weight = (torch.from_numpy(array[batch]).to(last.device) for array in arrays)
        with torch.enable_grad():
            loss, residuals, shortfalls = monge_ampere(
                self.network(jets), log_eta + self._n * last[-1], weight, scale, floor
            )
            self._gradients = list(torch.autograd.grad(loss, list(self.network.parameters())))
        return residuals.numpy(force=True), shortfalls.numpy(force=True)
