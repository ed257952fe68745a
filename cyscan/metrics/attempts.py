"""One attempt at a fit. Each further one has new random numbers and a lower learning rate."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from cyscan.arrays import Complexes, Floats
from cyscan.errors import InputError
from cyscan.metrics import algebraic
from cyscan.metrics.ansatze import AnsatzMetric
from cyscan.metrics.inputs import steepness
from cyscan.metrics.metric import BLOCK, blocks
from cyscan.metrics.objective import PhiObjective
from cyscan.metrics.paper_losses import AnsatzObjective, Losses
from cyscan.metrics.perceptron import own_network, perceptron
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.quality import Quality, measure
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.recipe import Recipe
from cyscan.metrics.regions import RegionReplay
from cyscan.metrics.replay import CHEAP_REUSE, REUSE, Replay, Source, cycled, drawn, in_blocks
from cyscan.metrics.team import ALONE, Team
from cyscan.metrics.training import Objective, Training
from cyscan.metrics.tuning import tuning_points
from cyscan.sampling.points import Points
from cyscan.sampling.sample import sample
from cyscan.timing import Stopwatch

PROBE, PROBES = 16, 6  # blocks in a probe, and the most probes
MARGIN, SAFE = 0.02, 0.25  # eigenvalues: what damping leaves, and above which one probe is enough
WARM_RATE = 0.7  # of the usual one, for a fit that starts from another
CLASSICAL_SECONDS = 10  # that a classical model is sized for by default

Watch = Callable[[float], None]


def device_named(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"cannot use the device {name}: PyTorch finds {torch.cuda.device_count()} GPUs")
    return device


class NetworkAttempt:
    """By default it draws its own points. A worker of a `team` is given its `source`, and an `rng` for its batches."""

    def __init__(
        self, recipe: Recipe, team: Team = ALONE, source: Source | None = None, rng: np.random.Generator | None = None
    ) -> None:
        self.clock, self.recipe, self.settings, self.team = Stopwatch(), recipe, recipe.settings, team
        self.damping = recipe.start.report["damping"] if recipe.start and recipe.settings.steps == 0 else 1.0
        self._earlier = 0.0  # the seconds spent in other processes
        manifold, settings, own = recipe.manifold, recipe.settings, recipe.stream()
        (widths, batch, rate), device, seed = self._sizes(), device_named(settings.device), int(own.integers(2**62))
        rate *= WARM_RATE if recipe.start and not settings.learning_rate else 1
        self.rate, rng = rate / 3**recipe.number, rng or own
        if source is None and settings.train_points:
            source = cycled(sample(manifold, settings.train_points, recipe.seed, purpose=recipe.purpose), rng)
        source = source or drawn(manifold, recipe.seed, recipe.purpose)
        self.metric: PhiMetric | AnsatzMetric
        self.losses: Losses | None = None
        objective: Objective
        if settings.general:
            self.metric = _ansatz(recipe, seed)
            self.metric.network.to(device)
            self.losses = Losses(self.metric, settings)
            objective = AnsatzObjective(self.losses, source, rng, team)
        else:
            self.metric = recipe.untrained(widths, seed)
            self.metric.network.to(device)
            objective = self._phi_objective(self.metric, source, rng, batch)
        method: str = settings.optimiser or "soap"
        method = "slow soap" if method == "soap" and not settings.general else method
        self.training = Training(objective, method, settings.momentum, settings.schedule != "constant")
        self._probes = in_blocks(
            drawn(manifold, recipe.seed, f"probe {recipe.number}"), PROBE // min(len(manifold.degrees), 4) * BLOCK
        )
        self._run = 0.0, 0.0  # the shares of the budget between which a run is under way
        self._length = min(1, 500 / settings.work) if settings.sigma else 1.0  # of the next run

    def _sizes(self) -> tuple[list[int], int, float]:
        """The phi model's widths, the batch and the learning rate."""
        return self.settings.widths, *self.settings.completed()[1:]

    def _phi_objective(self, metric: PhiMetric, source: Source, rng: np.random.Generator, batch: int) -> Objective:
        recipe = self.recipe
        if recipe.region:
            replay: Replay = RegionReplay(metric.inputs, recipe.region, recipe.seed, recipe.purpose, rng)
        else:
            cheap = len(recipe.manifold.degrees) == 1 and self.team.size == 1
            replay = Replay(metric.inputs, source, rng, self.team, CHEAP_REUSE if cheap else REUSE)
        objective = PhiObjective(metric.network, replay, batch)
        if recipe.start:
            objective.centre()
        return objective

    @property
    def seconds(self) -> float:
        return self._earlier + self.clock.seconds

    def train(self, watch: Watch) -> bool:
        """One run over the whole budget; for a target, runs of growing length. False if the fit diverged."""
        training, target = self.training, 0.85 * (self.settings.sigma or 0)
        if self.settings.steps == 0:
            return True
        while self._run[1] or ((start := self._spent()) < 1 and training.objective.error > target):
            if not self._run[1]:
                self._run = start, 1 if start + 2 * self._length > 1 else start + self._length
                self._length *= 2
            if not training.run(self.rate, self._spent, *self._run, watch):
                return False
            self._run = 0.0, 0.0
        return True

    def _spent(self) -> float:
        if self.settings.seconds is None:
            return self.training.steps / self.settings.work
        return float(self.team.mean([self.seconds])[0]) / self.settings.seconds

    def state(self) -> dict[str, Any]:
        objective = self.training.objective
        more = (
            {"multipliers": objective.multipliers.numpy(force=True)} if isinstance(objective, AnsatzObjective) else {}
        )
        return self.training.state() | more | {"progress": np.array([*self._run, self._length, self.seconds])}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.training.restore(state)
        if isinstance(objective := self.training.objective, AnsatzObjective):
            objective.multipliers.copy_(torch.tensor(state["multipliers"]))
        start, stop, self._length, self._earlier = state["progress"].tolist()
        self._run = start, stop

    def finish(self) -> None:
        curve = self.training.state()["curve"]
        self.metric.curve = curve[:, :2].copy()
        if isinstance(self.metric, AnsatzMetric):
            self.metric.history = dict(zip(self.training.objective.losses, curve.T[2:]))

    def _probe(self) -> None:
        """Damp the correction until the metric is positive at new points, chosen where it is likeliest to fail."""
        clean = 0
        for number in range(PROBES):
            z, weight = next(self._probes)
            risk = self._risk(z, weight, by_inputs=number > 0)
            _, matrix = self.metric.local(z[np.argsort(risk)[-BLOCK:]], np.float32)
            least = float(np.linalg.eigvalsh(matrix).min()) if np.isfinite(matrix).all() else math.inf
            clean = 0 if self._damp(least) else clean + 1
            if clean == 3 or least > SAFE:
                break

    def _risk(self, z: Complexes, weight: Floats, by_inputs: bool) -> Floats:
        """High at rare points, where the reference is too large, and where the inputs vary fast, which costs more."""
        if not by_inputs or (inputs := self.metric.inputs) is None:
            return self.metric.quotient.chart(z).log_eta - np.log(weight) / 2
        jets = inputs.room(BLOCK, np.float32)
        parts = (inputs.evaluate(z[block], jets).log_eta + 2 * np.log(steepness(jets)) for block in blocks(len(z)))
        return np.concatenate([*parts]) - np.log(weight) / 2

    def _damp(self, least: float) -> bool:
        """Scaling the correction moves every eigenvalue towards 1. Where one was negative, leave room for worse."""
        if not least < 0 or self.settings.strict is False:
            return False
        factor = (1 - MARGIN + max(least, -1) / 4) / (1 - least)
        self.metric.damp(factor)
        self.damping *= factor
        return True

    def _measure(self, points: Points) -> Quality:
        return measure(self.metric, points)

    def checked(self, points: Points) -> Quality:
        self._probe()
        quality = self._measure(points)
        if self._damp(quality.min_eigenvalue):
            self._probe()
            quality = self._measure(points)
        return quality

    def columns(self, points: Points) -> dict[str, Any]:
        losses = self.losses.columns(points) if self.losses else {}
        return {
            **losses,
            "symmetry_order": self.recipe.symmetry_order,
            "damping": self.damping,
            "steps": self.training.steps,
        }


def _ansatz(recipe: Recipe, seed: int) -> AnsatzMetric:
    settings = recipe.settings
    inputs = recipe.inputs() if settings.features == "global" else None
    metric = AnsatzMetric(recipe.quotient, settings.model, settings.features, settings.reference or "tuned", inputs)
    if recipe.network is not None:
        metric.network = own_network(recipe.network, metric.sizes, seed)
        metric.origin["network"] = settings.network
        return metric
    metric.origin |= {"width": settings.completed()[0], "depth": settings.depth}
    metric.network = perceptron(metric.sizes, metric.origin["width"], settings.depth, settings.initial_scale, seed)
    if settings.model == "free" and not settings.initial_scale:  # so that it starts as a metric
        [*metric.network.parameters()][-1].detach().copy_(torch.eye(recipe.manifold.dimension).flatten() / 3)
    return metric


class ClassicalAttempt:
    """`steps` are iterations over one fixed sample."""

    def __init__(self, recipe: Recipe) -> None:
        self.clock, self.recipe, settings = Stopwatch(), recipe, recipe.settings
        self.degree, exponents = algebraic.chosen_sections(
            recipe.symmetries, recipe.t, settings.model, settings.degree, settings.seconds or CLASSICAL_SECONDS
        )
        self.metric = algebraic.AlgebraicMetric(Quotient(recipe.manifold, recipe.t), settings.model, exponents)

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    def train(self, watch: Watch) -> bool:
        manifold, settings, count = self.recipe.manifold, self.recipe.settings, len(self.metric.exponents)
        iterate: Callable[..., Iterator[float]]
        if settings.model == "donaldson":
            iterate, size = algebraic.balance, min(50_000 + 10 * count**2, 1_000_000)
        else:
            forms = algebraic.InvariantForms(self.metric, self.recipe.symmetries, tuning_points(manifold))
            iterate, size = partial(algebraic.minimise, forms), algebraic.training_size(len(forms.start))
        size = settings.train_points or size * (1 + self.recipe.number)
        points, most = (
            sample(manifold, size, self.recipe.seed, purpose=self.recipe.purpose),
            settings.steps or algebraic.ITERATIONS,
        )
        curve = []
        for step, error in enumerate(itertools.islice(iterate(self.metric, points), most), 1):
            curve.append((step, error))
            watch(step / most)
            if self.seconds > (settings.seconds or math.inf):
                break
        self.metric.curve = np.array(curve)
        return True

    def checked(self, points: Points) -> Quality:
        return measure(self.metric, points)

    def columns(self, points: Points) -> dict[str, Any]:
        order = self.recipe.symmetries.order if self.metric.model == "algebraic" else 1
        return {"degree": self.degree, "symmetry_order": order, "steps": len(self.metric.curve)}
