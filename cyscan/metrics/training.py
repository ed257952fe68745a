"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from cyscan.metrics.soap import Soap

WARM_UP = 50
CURVE_POINTS = 50


class Objective(Protocol):
    parameters: list[Tensor]
    error: float

    def gradients(self) -> list[Tensor]: ...


@dataclass
class Training:
    objective: Objective
    steps: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)  # the running error, by step

    def __post_init__(self) -> None:
        self.optimiser = Soap(self.objective.parameters)

    @torch.no_grad()
    def run(
        self, rate: float, spent: Callable[[], float], start: float, stop: float, watch: Callable[[float], None]
    ) -> bool:
        """Let the rate fall to zero while the share of the budget that is `spent` rises from `start` to `stop`.

        Returns False if the fit diverged. `watch` is told that share now and then.
        """
        first, marks, done = self.steps, 0, 0.0
        while done < 1:
            gradients = self.objective.gradients()
            if not math.isfinite(self.objective.error):
                return False
            self.steps += 1
            self.optimiser.step(gradients, rate * min(1, (self.steps - first) / WARM_UP) * (1 - done))
            done = min(1, (spent() - start) / (stop - start))
            if int(done * CURVE_POINTS) > marks:
                marks = int(done * CURVE_POINTS)
                self.curve.append((self.steps, self.objective.error))
                watch(min(1, spent()))
        return True
