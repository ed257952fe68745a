"""Train one metric data-parallel under Ray Train."""

import json
import math
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from cyscan.catalogs.load import load_geometry
from cyscan.errors import CyscanError, InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import digest
from cyscan.metrics.attempts import Recipe, Watch
from cyscan.metrics.fit import fit_metric, fit_options
from cyscan.metrics.metric import FittedMetric
from cyscan.metrics.perceptron import Network
from cyscan.metrics.replay import REUSE
from cyscan.sampling.options import DEFAULT_POINTS, SampleOptions
from cyscan.scan import tracking
from cyscan.scan.cluster import local_cores, ray_session, with_environment
from cyscan.scan.large_samples import draw_sample
from cyscan.store.metrics import load_metric, load_state, write_metric
from cyscan.store.study import StudyStore

CHECKPOINT_STEPS = 1000
FAILURES = 5  # of workers, and of attempts to start them, before giving up
TRAIN_POINTS = 20_000, 20_000_000  # per worker at least, and in all at most, by default
SMALL_SAMPLE = 2_000_000  # drawn sooner than actors start
RAY_TRAIN = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1", "RAY_TRAIN_METRICS_ENABLED": "0"}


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
    for name, value in (("workers", workers), ("checkpoint_steps", checkpoint_steps)):
        if type(value) is not int or value < 1:
            raise InputError(f"{name} must be a whole number, at least 1, not {value!r}")
    if settings.classical:
        raise InputError(f"the model {settings.model} is not a network, and takes no workers")
    if address and out is None:
        raise InputError("on a cluster, give an output folder that every node sees")
    if (settings.train_points or math.inf) < workers * settings.large_batch * ("kahler_class" in settings.loss_weights):
        raise InputError(f"{workers} workers need train_points of at least {workers * settings.large_batch}")
    if not address and not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        import torch

        _on_gpus({"CPU": local_cores(), "GPU": torch.cuda.device_count()}, workers, options.get("device"), "machine")
    given = settings.model_dump(mode="json", exclude_none=True)
    wanted = {"geometry": manifold.key, "kahler_moduli": t.tolist(), "seed": seed, "workers": workers, "points": points}
    header = {"name": manifold.name or "metric", "settings": wanted | given, "geometries": 1, "tables": {"main": {}}}
    with ExitStack() as stack:
        store = StudyStore(out or stack.enter_context(tempfile.TemporaryDirectory(prefix="cyscan-")))
        stack.enter_context(store.driven(header | {"shards": 0, "inputs": manifold.key}))
        if store.header["settings"] != header["settings"]:
            raise InputError(f"{store.folder} holds a fit with other settings; name another folder")
        if (store.folder / "zarr.json").exists():
            return load_metric(store.folder, network)
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(with_environment(RAY_TRAIN))
        environment = stack.enter_context(ray_session(address, workers))
        import ray

        gpus = _on_gpus(ray.available_resources(), workers, options.get("device"), "cluster")
        log = stack.enter_context(_logged(store, bool(out or os.environ.get("MLFLOW_TRACKING_URI"))))
        run = _Run(store, workers, gpus, checkpoint_steps, environment, watch, log)
        options = options | {"device": "cpu"}  # this process only checks the result
        metric = fit_metric(manifold, t, points=points, seed=seed, network=network, trainer=run.train, **options)
        metric.report |= {"workers": workers, "resumed_at": run.resumed_at}
        metric.report["fit_cpu_seconds"] += (workers - 1) * run.seconds
        log({name: value for name, value in metric.report.items() if name != "resumed_at"}, ())
        with tempfile.TemporaryDirectory(dir=store.folder / "training") as draft:
            write_metric(metric, Path(draft))
            for part in sorted(Path(draft).iterdir(), key=lambda path: path.name == "zarr.json"):
                shutil.rmtree(store.folder / part.name, ignore_errors=True)
                part.replace(store.folder / part.name)
        return metric


def _on_gpus(free: Mapping[str, float], workers: int, device: str | None, place: str) -> bool:
    """Ray Train would wait for ever for workers that do not fit."""
    gpus = device.startswith("cuda") if device else free.get("GPU", 0) > 0
    if (count := int(free.get("GPU" if gpus else "CPU", 0))) < workers:
        raise InputError(
            f"{workers} workers need {workers} {'GPUs' if gpus else 'cores'}, and the {place} has {count} free"
        )
    return gpus


Log = Callable[[Mapping[str, float], Any], None]  # final numbers, and new points of the curve


@contextmanager
def _logged(store: StudyStore, wanted: bool) -> Iterator[Log]:
    """One MLflow run. If MLflow fails, the fit goes on without it."""
    views: list[Any] = []

    def guarded(action: Callable[[], Any]) -> None:
        try:
            action()
        except Exception as error:  # whatever MLflow or its database raises
            views.clear()
            print(f"warning: the fit goes on without MLflow: {' '.join(str(error).split())[:300]}", file=sys.stderr)

    if wanted:
        guarded(lambda: (tracking.create_database(store), views.append(tracking.View(store))))  # type: ignore[func-returns-value]
    status = "FAILED"
    try:
        yield lambda numbers, curve: guarded(lambda: [view.log(view.parent, numbers, {}, curve) for view in views])
        status = "FINISHED"
    finally:
        guarded(lambda: [view.client.set_terminated(view.parent, status) for view in views])


class _Run:
    def __init__(
        self,
        store: StudyStore,
        workers: int,
        gpus: bool,
        checkpoint_steps: int,
        environment: Mapping[str, str],
        watch: Watch,
        log: Log,
    ) -> None:
        self.store, self.workers, self.gpus, self.checkpoint_steps = store, workers, gpus, checkpoint_steps
        self.environment, self.watch, self.log = environment, watch, log
        self.resumed_at: list[int] = []  # the steps from which training was taken up again
        self.seconds = 0.0  # of one worker

    def train(self, recipe: Recipe) -> dict[str, Any] | None:
        import ray

        from cyscan.scan.train_worker import Task

        task = Task(recipe, self.store, self._points(recipe), self.checkpoint_steps, self.environment)
        with tempfile.TemporaryDirectory(prefix="cyscan-") as meeting:
            outcome, logged = _in_thread(self._trainer(task, meeting).fit), 0
            notes: dict[str, Any] = {"curve": []}
            while True:
                ended = outcome.done()
                notes = json.loads(task.progress.read_text()) if task.progress.exists() else notes
                if len(notes["curve"]) > logged:
                    self.log({}, notes["curve"][logged:])
                    logged = len(notes["curve"])
                    self.watch(notes["done"])
                if ended:
                    break
                time.sleep(0.2)
        try:
            checkpoint = outcome.result().checkpoint
        except (ray.train.TrainingFailedError, ray.exceptions.RayError) as error:
            raise CyscanError(f"Ray Train gave up: {str(error).strip().splitlines()[-1]}") from None
        self.resumed_at += notes["starts"][1:]
        if notes["diverged"]:
            return None
        with checkpoint.as_directory() as folder:
            state = load_state(folder)
        self.seconds += float(state["progress"][-1])
        return state

    def _points(self, recipe: Recipe) -> Path:
        """By default as many as a fit in one process would draw for these steps."""
        settings, folder = recipe.settings, self.store.folder / "training" / "points"
        each = max(TRAIN_POINTS[0], settings.work * settings.completed()[1] // REUSE)
        options = SampleOptions(points=settings.train_points or min(TRAIN_POINTS[1], each * self.workers))
        if not folder.exists():
            seed, drawers = (
                int(digest("training", recipe.seed), 16),
                self.workers if options.points > SMALL_SAMPLE else 1,
            )
            with self.store.publishing(folder) as draft:
                draw_sample(recipe.manifold, options, seed, draft, None, drawers)
        return folder

    def _trainer(self, task: Any, meeting: str) -> Any:
        import ray
        from ray.train import CheckpointConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchConfig, TorchTrainer
        from ray.train.v2.api.config import FailureConfig

        from cyscan.scan.train_worker import OneMachineConfig, work

        backend, nodes = "nccl" if self.gpus else "gloo", [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        return TorchTrainer(
            lambda: work(task),
            torch_config=OneMachineConfig(backend, folder=meeting) if len(nodes) == 1 else TorchConfig(backend),
            scaling_config=ScalingConfig(num_workers=self.workers, use_gpu=self.gpus),
            run_config=RunConfig(
                name=f"attempt-{task.recipe.number}",
                storage_path=str(self.store.folder / "training"),
                failure_config=FailureConfig(max_failures=FAILURES, controller_failure_limit=FAILURES),
                checkpoint_config=CheckpointConfig(num_to_keep=2),
            ),
        )


def _in_thread(function: Callable[[], Any]) -> "Future[Any]":
    """On the main thread Ray Train would take over Ctrl-C for good. An executor's thread would hold up the exit."""
    future: Future[Any] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future
