"""SOAP, Adam and SGD behind one interface."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor

from cyscan.metrics.soap import SlowSoap, Soap


class Optimiser(Protocol):
    def step(self, gradients: Sequence[Tensor], rate: float) -> None: ...

    def state(self) -> dict[str, Tensor]: ...

    def restore(self, state: Mapping[str, Tensor]) -> None: ...


def optimiser_for(parameters: Sequence[Tensor], name: str, momentum: float | None) -> Optimiser:
    if name == "adam":
        return _Torch(torch.optim.Adam(parameters, betas=(0.9 if momentum is None else momentum, 0.999)))
    if name == "sgd":
        return _Torch(torch.optim.SGD(parameters, momentum=0.95 if momentum is None else momentum))
    return {"soap": Soap, "slow soap": SlowSoap}[name](parameters)


class _Torch:
    def __init__(self, optimiser: torch.optim.Optimizer) -> None:
        self.optimiser = optimiser

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        (group,) = self.optimiser.param_groups
        group["lr"] = rate
        for parameter, gradient in zip(group["params"], gradients):
            parameter.grad = gradient
        self.optimiser.step()

    def state(self) -> dict[str, Tensor]:
        states = self.optimiser.state_dict()["state"]
        return {f"{k}.{name}": value for k in states for name, value in states[k].items() if value is not None}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        states: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            index, name = key.split(".")
            states.setdefault(int(index), {})[name] = value
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})
