"""Train one metric data-parallel under Ray Train."""

import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import digest
from cyscan.metrics.attempts import NetworkAttempt, Watch
from cyscan.metrics.fit import fit_metric, fit_options
from cyscan.metrics.metric import FittedMetric
from cyscan.metrics.perceptron import Network
from cyscan.metrics.recipe import Recipe
from cyscan.metrics.replay import REUSE, Source
from cyscan.metrics.team import Team
from cyscan.sampling.options import BLOCK_POINTS, DEFAULT_POINTS, SampleOptions
from cyscan.scan.large_samples import draw_sample
from cyscan.scan.training.checkpoints import State
from cyscan.scan.training.trainers import Trainer
from cyscan.store.arrays import Group
from cyscan.store.metrics import load_metric, write_metric
from cyscan.store.study import StudyStore

CHECKPOINT_STEPS = 1000
TRAIN_POINTS = 20_000, 20_000_000  # per worker at least, and in all at most, by default
SMALL_SAMPLE = 2_000_000  # drawn sooner than actors start


def train_metric(
    geometry: CalabiYau | Any,
    kahler_moduli: Any = None,
    *,
    workers: int,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    checkpoint_steps: int = CHECKPOINT_STEPS,
    points: int = DEFAULT_POINTS,
    seed: int = 0,
    network: Network | None = None,
    watch: Watch = lambda done: None,
    **options: Any,
) -> FittedMetric:
    """What `fit_metric` gives, with each step's gradient summed over `workers`, each of which has a `batch` of its own.

    They take a GPU each if the cluster has any, unless `device` is cpu. `out` receives the training points, the
    checkpoints, MLflow's database and at last the metric; every node must see it, and the same call resumes it.
    """
    manifold, settings = load_geometry(geometry, seed), fit_options(options, network)
    t = manifold.kahler_class(kahler_moduli)
    if settings.classical:
        raise InputError(f"the model {settings.model} is not a network, and takes no workers")
    trainer = Trainer(out, workers, address, options.get("device"), checkpoint_steps, watch)
    if (settings.train_points or math.inf) < workers * settings.large_batch * ("kahler_class" in settings.loss_weights):
        raise InputError(f"{workers} workers need train_points of at least {workers * settings.large_batch}")
    given = settings.model_dump(mode="json", exclude_none=True)
    wanted = {"geometry": manifold.key, "kahler_moduli": t.tolist(), "seed": seed, "points": points}
    seconds: list[float] = []  # of one worker, in each attempt

    def train(recipe: Recipe) -> State | None:
        if state := trainer.fit(partial(_Trainee, recipe, _points(recipe, store, workers)), recipe.number):
            seconds.append(float(state["progress"][-1]))
        return state

    with trainer.folder(manifold.name or "metric", wanted | given, manifold.key) as store:
        if (store.path / "zarr.json").exists():
            return load_metric(store.path, network)
        with trainer.running():
            options = options | {"device": "cpu"}  # this process only checks the result
            metric = fit_metric(manifold, t, points=points, seed=seed, network=network, trainer=train, **options)
            metric.report["fit_cpu_seconds"] += (workers - 1) * sum(seconds)
            trainer.log(metric.report | {"workers": workers})
            metric.report |= {"workers": workers, "resumed_at": trainer.resumed_at}
            with tempfile.TemporaryDirectory(dir=store.path / "training") as draft:
                write_metric(metric, Path(draft))
                for part in sorted(Path(draft).iterdir(), key=lambda path: path.name == "zarr.json"):
                    shutil.rmtree(store.path / part.name, ignore_errors=True)
                    part.replace(store.path / part.name)
            return metric


def _points(recipe: Recipe, store: StudyStore, workers: int) -> Path:
    """By default as many as a fit in one process would draw for these steps."""
    settings, folder = recipe.settings, store.path / "training" / "points"
    each = max(TRAIN_POINTS[0], settings.work * settings.completed()[1] // REUSE)
    options = SampleOptions(points=settings.train_points or min(TRAIN_POINTS[1], each * workers))
    if not folder.exists():
        seed, drawers = int(digest("training", recipe.seed), 16), workers if options.points > SMALL_SAMPLE else 1
        with store.publishing(folder) as draft:
            draw_sample(recipe.manifold, options, seed, draft, None, drawers)
    return folder


def stored_part(points: Path, team: Team, rng: np.random.Generator) -> Source:
    """This worker's share of a stored sample, again and again. One chunk is in memory, and their order is random."""
    group = Group(points, "points")
    first, last = (group.attributes["report"]["points"] * rank // team.size for rank in (team.rank, team.rank + 1))
    ends = [first, *range((first // BLOCK_POINTS + 1) * BLOCK_POINTS, last, BLOCK_POINTS), last]
    while True:
        for start, stop in rng.permutation(list(itertools.pairwise(ends))).tolist():
            order = rng.permutation(stop - start)
            yield group.read("z", slice(start, stop))[order], group.read("weight", slice(start, stop))[order]


def worker_attempt(recipe: Recipe, points: Path, team: Team, device: str, step: int = 0) -> NetworkAttempt:
    """One worker's copy of the fit, with the random numbers that it has if it starts at `step`."""
    share = recipe.settings.train_points and recipe.settings.train_points // team.size
    settings = recipe.settings.model_copy(update={"device": device, "train_points": share})
    rng = recipe.stream(team.rank, step)
    return NetworkAttempt(replace(recipe, settings=settings), team, stored_part(points, team, rng), rng)


class _Trainee:
    def __init__(self, recipe: Recipe, points: Path, team: Team, device: str, state: State | None) -> None:
        self.fit = worker_attempt(recipe, points, team, device, int(state["numbers"][0]) if state else 0)
        self.state = self.fit.state
        if state:
            self.fit.restore(state)

    @property
    def steps(self) -> int:
        return self.fit.training.steps

    def train(self, watch: Watch, after_step: Callable[[], None]) -> bool:
        self.fit.training.after_step = after_step
        return self.fit.train(watch)

    def curves(self) -> dict[str, list[tuple[float, ...]]]:
        return {"train_sigma": [row[:2] for row in self.fit.training.curve]}
