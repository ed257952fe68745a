"""Train a classifier with the loop that metrics use, alone or as one worker of a team."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import update_bn

from cyscan.arrays import Floats, Ints
from cyscan.classifiers.classifier import Classifier
from cyscan.classifiers.dataset import FREE, TRAINED_DEPTH, UNIFORM, Dataset
from cyscan.classifiers.encoding import fits
from cyscan.classifiers.settings import Settings
from cyscan.identity import stream
from cyscan.metrics.team import ALONE, Team
from cyscan.metrics.training import Training
from cyscan.timing import Stopwatch

# The shares of a batch that are free, uniform on their matrix, and uniform over all matrices together.
PAPER_SHARES, OWN_SHARES, MATCHED_SHARES = (0.6, 0.1, 0.3), (0.8, 0.2, 0.0), (0.5, 0.5, 0.0)
MEMORY = 0.98  # of the running means
VALIDATIONS = 10  # points of the validation curve
SAMPLES, PASSES = 1024, 8  # for a validation, and for BatchNorm's statistics


def chances(data: Dataset, matrices: Any, shares: tuple[float, ...]) -> Floats:
    """How often each action is drawn. Within the first two shares, all CICYs count the same, as do their matrices."""
    _, owner = np.unique(data.cicy, return_inverse=True)
    of_matrix = matrices / np.bincount(owner, matrices).clip(1)[owner]
    free, drawn = data.kinds == FREE, data.kinds == UNIFORM
    parts = [own * (of_matrix / np.bincount(data.matrix, own).clip(1))[data.matrix] for own in (free, drawn)]
    parts.append(drawn * data.represented() * matrices[data.matrix])
    return np.dot(shares, [part / part.sum() for part in parts])


class _CrossEntropy:
    """A step's batch depends on the seed and the step alone, and each worker takes a slice of it."""

    def __init__(self, classifier: Classifier, data: Dataset, matrices: Any, team: Team) -> None:
        self.classifier, self.data, self.team = classifier, data, team
        self.parameters = list(classifier.network.parameters())
        self.marks = chances(data, matrices, OWN_SHARES if classifier.invariant else PAPER_SHARES).cumsum()
        self.error, self.losses = 0.0, {"train_accuracy": 0.0}

    def draw(self, key: int | str, count: int, rank: int = 0) -> Ints:
        """Training actions. This also seeds PyTorch, for their permutations and for dropout."""
        rng, device = stream("batch", self.classifier.settings.seed, key), self.classifier.device
        chosen = np.searchsorted(self.marks, rng.random(count) * self.marks[-1], "right")
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(int(rng.integers(2**62)) + rank)
        return chosen

    def gradients(self, step: int) -> list[Tensor]:
        classifier, settings, device = self.classifier, self.classifier.settings, self.classifier.device
        chosen = self.draw(step, settings.batch, self.team.rank)[self.team.rank :: self.team.size]
        labels = torch.tensor(self.data.kinds[chosen] == FREE, device=device)
        with torch.enable_grad():
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                odds = classifier.network(classifier.inputs(self.data.actions(chosen))).flatten().float()
            loss = binary_cross_entropy_with_logits(odds, labels.float(), reduction="sum") / settings.batch
            gradients = list(torch.autograd.grad(loss, self.parameters))
        numbers = torch.stack([loss.detach(), ((odds > 0) == labels).sum() / settings.batch])
        self.team.add_up([*gradients, numbers])
        (error, accuracy), fresh = numbers.tolist(), max(1 - MEMORY, 1 / (step + 1))
        self.error += fresh * (error - self.error)
        self.losses["train_accuracy"] += fresh * (accuracy - self.losses["train_accuracy"])
        return gradients


class Fit:
    def __init__(self, data: Dataset, settings: Settings, team: Team = ALONE, device: Any = "cpu") -> None:
        self.data, self.settings, self.classifier = data, settings, Classifier.untrained(settings).on(device)
        usable = (data.depth <= TRAINED_DEPTH) & (self.classifier.invariant | fits(data.configurations))
        sides = data.sides(settings.split)
        self._objective = _CrossEntropy(self.classifier, data, usable & (sides == 0), team)
        self.training = Training(self._objective, "adam")
        weights = chances(data, usable & (sides == 1), MATCHED_SHARES)
        self._held = stream("validation").choice(len(weights), SAMPLES, p=weights)
        self._validation: list[tuple[float, ...]] = []
        self.seconds = 0.0  # of CPU time in this worker, resumed or not

    @property
    def steps(self) -> int:
        return self.training.steps

    def train(self, watch: Callable[[float], None], after_step: Callable[[], None] = lambda: None) -> bool:
        """False if it diverged."""
        total, start, stopwatch = self.settings.steps, self.seconds, Stopwatch()

        def validate() -> None:
            if self.steps * VALIDATIONS // total > (self.steps - 1) * VALIDATIONS // total:
                self._validation.append((self.steps, self._accuracy()))
            self.seconds = start + stopwatch.seconds
            after_step()

        if self.steps == total:  # it was stopped during its test
            return True
        self.training.after_step = validate
        self.classifier.network.train()
        with self._own_randomness():
            return self.training.run(self.settings.learning_rate, lambda: self.steps / total, 0, 1, watch)

    def trained(self) -> Classifier:
        """BatchNorm's running statistics lag behind the weights, enough to ruin attention. So they are taken anew."""
        with self._own_randomness():
            parts = np.split(self._objective.draw("statistics", SAMPLES), PASSES)
            update_bn(([self.classifier.inputs(self.data.actions(part))] for part in parts), self.classifier.network)
        return replace(self.classifier)

    def curves(self) -> dict[str, Any]:
        names = enumerate(("train_loss", "train_accuracy"), start=1)
        curves = {name: [(row[0], row[k]) for row in self.training.curve] for k, name in names}
        return curves | {"validation_accuracy": self._validation}

    def state(self) -> dict[str, Any]:
        own = {"validation": np.reshape(self._validation, (-1, 2)), "seconds": np.array(self.seconds)}
        return self.training.state() | own

    def restore(self, state: Mapping[str, Any]) -> None:
        self.training.restore(state)
        self._validation = list(map(tuple, state["validation"].tolist()))
        self.seconds = float(state["seconds"])

    def _own_randomness(self) -> AbstractContextManager[None]:
        device = self.classifier.device
        return torch.random.fork_rng([device] if device.type == "cuda" else [])

    def _accuracy(self) -> float:
        """Without votes, on a balanced draw from the validation CICYs."""
        network, right = self.trained().network.eval(), 0
        for part in np.split(self._held, PASSES):
            odds = network(self.classifier.inputs(self.data.actions(part))).flatten()
            right += int(((odds > 0).numpy(force=True) == (self.data.kinds[part] == FREE)).sum())
        network.train()
        return right / len(self._held)
