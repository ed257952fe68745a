"""The phi model: the quotient metric plus d dbar of a network's output."""

import copy
from typing import Any

import numpy as np
import torch

from cyscan.arrays import Complexes, Floats
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics import fused
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.metric import FittedMetric
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.quotient import Chart, Quotient, unpacked
from cyscan.metrics.regions import Placement

BLOCK = 128  # points whose activations fit in the cache


class PhiMetric(FittedMetric):
    def __init__(self, inputs: Inputs, network: PhiNetwork) -> None:
        super().__init__(inputs.functions.quotient)
        self.inputs, self.network = inputs, network
        self.placement: Placement | None = None  # if the network serves a region of moduli space

    @torch.no_grad()
    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        chart = self.inputs.evaluate(z, jets := self.inputs.room(len(z), dtype), **wanted)
        return chart, np.eye(self.manifold.dimension) + unpacked(self._hessians(jets).astype(float))

    def _hessians(self, jets: Floats) -> Floats:
        network, n, device = self.network, self.manifold.dimension, self.network.last.device
        if device.type != "cpu" or jets.dtype != np.float32:
            blocks = torch.from_numpy(jets).to(device).split(BLOCK if device.type == "cpu" else len(jets))
            return torch.cat([network(block) for block in blocks]).numpy(force=True)
        memory, parameters = fused.scratch(n, network.sizes), tuple(network.parameters())
        torch._foreach_copy_(fused.views(memory, fused.WEIGHTS, parameters), parameters)
        return fused.hessians((0,) * n, np.array(network.sizes), jets, memory).reshape(-1, n, n)

    def carried(self, manifold: CalabiYau, t: Floats) -> "PhiMetric":
        """A copy of the network, at another point of moduli space."""
        constants = self.placement.of(manifold, t) if self.placement else self.inputs.constants
        return PhiMetric(
            self.inputs.carried(self.quotient.carried(manifold, t), constants), copy.deepcopy(self.network)
        )

    def damp(self, factor: float) -> None:
        """Multiply phi by a number."""
        self.network.last.detach()[:-1] *= factor

    def description(self) -> dict[str, Any]:
        return super().description() | ({"region": True} if self.placement else {})

    def arrays(self) -> dict[str, Any]:
        weights = {name: value.numpy(force=True) for name, value in self.network.state_dict().items()}
        placement = self.placement._asdict() if self.placement else {}
        return super().arrays() | self.inputs.arrays() | weights | {"sizes": np.array(self.network.sizes)} | placement

    @classmethod
    def restored(cls, quotient: Quotient, arrays: Any, region: bool = False) -> "PhiMetric":
        network = PhiNetwork(int(arrays["sizes"][0]), arrays["sizes"][1:].tolist())
        network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
        metric = cls(Inputs.restored(quotient, arrays), network)
        if region:
            metric.placement = Placement(*(arrays[name] for name in Placement._fields))
        return metric
