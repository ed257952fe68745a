"""The one training loop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from cyscan.metrics.optimisers import optimiser_for

WARM_UP = 50
CURVE_POINTS = 50


class Objective(Protocol):
    parameters: list[Tensor]
    error: float  # a running mean of the residual
    losses: dict[str, float]  # running means of the loss's terms, if it has several

    def gradients(self, step: int) -> list[Tensor]: ...


@dataclass
class Training:
    objective: Objective
    method: str = "soap"
    momentum: float | None = None
    decay: bool = True
    steps: int = 0
    curve: list[tuple[float, ...]] = field(default_factory=list)  # the step, the running error, the running losses
    after_step: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self.optimiser = optimiser_for(self.objective.parameters, self.method, self.momentum)
        self._first, self._done = 0, 0.0  # where the present run began, and how far it is

    @torch.no_grad()
    def run(
        self, rate: float, spent: Callable[[], float], start: float, stop: float, watch: Callable[[float], None]
    ) -> bool:
        """Let the rate fall to zero while the share of the budget that is `spent` rises from `start` to `stop`.

        Returns False if the fit diverged. `watch` is told that share now and then.
        """
        while self._done < 1:
            gradients = self.objective.gradients(self.steps)
            if not math.isfinite(self.objective.error):
                return False
            self.steps += 1
            scheduled = rate * min(1, (self.steps - self._first) / WARM_UP) * (1 - self._done)
            self.optimiser.step(gradients, scheduled if self.decay else rate)
            marks, share = int(self._done * CURVE_POINTS), spent()
            self._done = min(1, (share - start) / (stop - start))
            if int(self._done * CURVE_POINTS) > marks:
                self.curve.append((self.steps, self.objective.error, *self.objective.losses.values()))
                watch(min(1, share))
            self.after_step()
        self._first, self._done = self.steps, 0.0
        return True

    def state(self) -> dict[str, Any]:
        """As arrays: all that `restore` needs to go on from here with new points."""
        objective = self.objective
        tensors = {f"parameter.{k}": parameter for k, parameter in enumerate(objective.parameters)}
        tensors |= {f"optimiser.{name}": value for name, value in self.optimiser.state().items()}
        numbers = [self.steps, self._first, self._done, objective.error, *objective.losses.values()]
        curve = np.reshape(self.curve, (-1, 2 + len(objective.losses)))
        return {name: value.numpy(force=True).copy() for name, value in tensors.items()} | {
            "numbers": np.array(numbers, float),
            "curve": curve,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        objective = self.objective
        for k, parameter in enumerate(objective.parameters):
            parameter.detach().copy_(torch.tensor(state[f"parameter.{k}"]))
        own = (name for name in state if name.startswith("optimiser."))
        self.optimiser.restore({name.removeprefix("optimiser."): torch.tensor(state[name]) for name in own})
        steps, first, self._done, objective.error, *losses = state["numbers"].tolist()
        self.steps, self._first, self.curve = int(steps), int(first), list(map(tuple, state["curve"].tolist()))
        objective.losses = dict(zip(objective.losses, losses))
