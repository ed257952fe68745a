"""An attempt whose points, inputs, training and measurement are all on the device."""

import time

import numpy as np
import torch

from cyscan.metrics.attempts import NetworkAttempt
from cyscan.metrics.device.objective import StackObjective, warm_up
from cyscan.metrics.device.pool import Member
from cyscan.metrics.device.quality import device_measure
from cyscan.metrics.device.sizes import STEPS_PER_SECOND, Sizes
from cyscan.metrics.device.soap import StackSoap
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.quality import Quality
from cyscan.metrics.recipe import Recipe
from cyscan.metrics.replay import Source
from cyscan.metrics.training import Objective
from cyscan.sampling.device import draws_on_device
from cyscan.sampling.points import Points
from cyscan.timing import Stopwatch

DEVICES = ("cuda",)


def suits(recipe: Recipe) -> bool:
    """Other fits keep their points and inputs on the host, wherever their network is."""
    settings = recipe.settings
    own_points = recipe.region or settings.train_points or settings.steps == 0
    other_model = settings.classical or settings.general or settings.optimiser not in (None, "soap")
    return settings.device.startswith(DEVICES) and not own_points and not other_model


class DeviceAttempt(NetworkAttempt):
    metric: PhiMetric

    def __init__(self, recipe: Recipe) -> None:
        settings = recipe.settings
        warm_up(torch.device(settings.device))
        steps = settings.seconds * STEPS_PER_SECOND if settings.seconds else settings.length
        host_drawn = not draws_on_device(recipe.manifold)
        self.sizes = Sizes.for_budget(steps, settings.batch, settings.width, settings.depth, host_drawn)
        clock = Stopwatch(time.perf_counter)  # CPU time need not count the waits for the device
        super().__init__(recipe)
        self.clock = clock
        self.training.optimiser = StackSoap(self.training.objective.parameters)

    def _sizes(self) -> tuple[list[int], int, float]:
        return self.sizes.widths, self.sizes.batch, self.settings.learning_rate or self.sizes.rate

    def _phi_objective(self, metric: PhiMetric, source: Source, rng: np.random.Generator, batch: int) -> Objective:
        error = super()._phi_objective(metric, source, rng, batch).error if self.recipe.start else 1.0
        self.member = Member(metric.inputs, metric.network, self.recipe.seed, self.recipe.purpose, error)
        return StackObjective([self.member], batch)

    def _measure(self, points: Points) -> Quality:
        return device_measure(self.metric, points)

    def trained_elsewhere(self, steps: int, curve: list[tuple[float, ...]], seconds: float) -> None:
        """Take the record of a stack that held this network. `seconds` are all that the attempt has cost."""
        self.training.steps, self.training.curve, self._earlier, self.clock = steps, curve, seconds, Stopwatch()
        self.finish()
