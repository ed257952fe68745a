"""The phi model: the quotient metric plus d dbar of a network's output."""

from typing import Any

import numpy as np
import torch

from cyscan.arrays import Complexes
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.metric import FittedMetric
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.quotient import Chart, Quotient, unpacked

BLOCK = 128  # points whose activations fit in the cache


class PhiMetric(FittedMetric):
    def __init__(self, inputs: Inputs, network: PhiNetwork) -> None:
        super().__init__(inputs.functions.quotient)
        self.inputs, self.network = inputs, network

    @torch.no_grad()
    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        jets, device = self.inputs.room(len(z), dtype), self.network.last.device
        chart = self.inputs.evaluate(z, jets, **wanted)
        blocks = torch.from_numpy(jets).to(device).split(BLOCK if device.type == "cpu" else len(z))
        hessian = torch.cat([self.network(block) for block in blocks]).double().numpy(force=True)
        return chart, np.eye(self.manifold.dimension) + unpacked(hessian)

    def damp(self, factor: float) -> None:
        """Multiply phi by a number."""
        self.network.last.detach()[:-1] *= factor

    def arrays(self) -> dict[str, Any]:
        weights = {name: value.numpy(force=True) for name, value in self.network.state_dict().items()}
        return super().arrays() | self.inputs.arrays() | weights

    @classmethod
    def restored(cls, quotient: Quotient, arrays: Any) -> "PhiMetric":
        features, width = arrays["first"].shape
        network = PhiNetwork(features, width, len(arrays["hidden"]) + 1)
        network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
        return cls(Inputs.restored(quotient, arrays), network)
