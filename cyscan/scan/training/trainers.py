"""Run a training with checkpoints and an MLflow run: in this process, or data-parallel under Ray Train."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from cyscan.catalogs.documents import flattened
from cyscan.environment import with_environment
from cyscan.errors import CyscanError, InputError
from cyscan.metrics.team import ALONE
from cyscan.scan.cluster.session import MAX_WORKERS, free_resources, local_cores, ray_session
from cyscan.scan.cluster.stopping import in_thread, resumable
from cyscan.scan.tracking.tracker import training_run
from cyscan.scan.training.checkpoints import Start, State, Task, Trainee
from cyscan.store.metrics import load_state, save_state
from cyscan.store.study import StudyStore

FAILURES = 5  # of workers, and of attempts to start them, before giving up
RAY_TRAIN = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1", "RAY_TRAIN_METRICS_ENABLED": "0"}
PRIVATE = {
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # nothing drains a private node
    "RAY_worker_maximum_startup_concurrency": str(
        MAX_WORKERS
    ),  # or the workers would queue behind Ray Train's own actors
}


class Trainer:
    """Ray Train's workers take a GPU each if the cluster has any, unless `device` is cpu."""

    def __init__(
        self,
        out: str | os.PathLike[str] | None,
        workers: int,
        address: str | None,
        device: str | None,
        checkpoint_steps: int,
        watch: Callable[[float], None],
        on_ray: bool = True,
    ) -> None:
        for name, value in (("workers", workers), ("checkpoint_steps", checkpoint_steps)):
            if type(value) is not int or value < 1:
                raise InputError(f"{name} must be a whole number, at least 1, not {value!r}")
        if address and out is None:
            raise InputError("on a cluster, give an output folder that every node sees")
        self.out, self.workers, self.address, self.device = out, workers, address, device
        self.checkpoint_steps, self.watch, self.on_ray = checkpoint_steps, watch, on_ray
        self._local = not address and not ("ray" in sys.modules and sys.modules["ray"].is_initialized() and on_ray)
        if self._local:
            import torch

            self._place({"CPU": local_cores(), "GPU": torch.cuda.device_count()}, "machine")
        self.log: Callable[..., None] = lambda *numbers, **others: None
        self.resumed_at: list[int] = []  # the steps from which training was taken up again
        self._logged: dict[tuple[int, str], int] = {}

    @contextmanager
    def folder(self, name: str, settings: Mapping[str, Any], inputs: str) -> Iterator[StudyStore]:
        """The output folder, made or resumed; without one, a temporary folder."""
        settings = {**settings, "workers": self.workers}
        header = {"name": name, "settings": settings, "geometries": 1, "tables": {"main": {}}, "shards": 0}
        with ExitStack() as stack:
            if self.out:
                stack.enter_context(resumable("training"))
            self.store = StudyStore(self.out or stack.enter_context(tempfile.TemporaryDirectory(prefix="cyscan-")))
            self.store.path  # noqa: B018  (checkpoints need a file system)
            stack.enter_context(self.store.driven(header | {"inputs": inputs}))
            old, new = flattened(self.store.header["settings"]), flattened(settings)
            if other := [key for key in new | old if old.get(key) != new.get(key)]:
                change = f"{other[0]} was {old.get(other[0])!s:.60}"
                raise InputError(f"{self.store.folder} holds a fit with other settings ({change}); name another folder")
            yield self.store

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ray, if it is needed, and the MLflow run, which `log` writes to."""
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))
            if self.on_ray:
                stack.enter_context(with_environment(RAY_TRAIN | (PRIVATE if self._local else {})))
                self._environment = stack.enter_context(ray_session(self.address, self.workers))
                self._place(free_resources(), "cluster")
            if self.out or os.environ.get("MLFLOW_TRACKING_URI"):
                self.log = stack.enter_context(training_run(self.store))
            yield

    def fit(self, start: Start, attempt: int = 0) -> State | None:
        """The last state, or None if the training diverged."""
        task = Task(start, self.store, attempt, self.checkpoint_steps)
        state = self._on_workers(task) if self.on_ray else self._here(task)
        notes = self._follow(task)
        self.resumed_at += notes["starts"][1:]
        return None if notes["diverged"] else state()

    def _place(self, free: Mapping[str, float], place: str) -> None:
        """Ray Train would wait for ever for workers that do not fit."""
        self.gpus = self.device.startswith("cuda") if self.device else free.get("GPU", 0) > 0
        if (count := int(free.get("GPU" if self.gpus else "CPU", 0))) < self.workers:
            kind = "GPU" if self.gpus else "core"
            need = f"{self.workers} workers need {self.workers} {kind}s" if self.workers > 1 else f"it needs a {kind}"
            raise InputError(f"{need}, and the {place} has {count} free")

    def _follow(self, task: Task) -> dict[str, Any]:
        notes = task.notes()
        fresh = {name: own[self._logged.get((task.number, name), 0) :] for name, own in notes["curves"].items()}
        if any(fresh.values()):
            self.log({}, fresh)
            self._logged |= {(task.number, name): len(own) for name, own in notes["curves"].items()}
            self.watch(notes["done"])
        return notes

    def _here(self, task: Task) -> Callable[[], State]:
        folder = self.store.path / "training" / f"attempt-{task.number}"

        def save(trainee: Trainee) -> None:
            with self.store.publishing(folder / f"step-{trainee.steps:012d}") as draft:
                save_state(trainee.state(), draft)
            for older in sorted(folder.iterdir())[:-1]:
                shutil.rmtree(older)

        last, device = max(folder.glob("step-*"), default=None), "cuda" if self.gpus else "cpu"
        task.run(ALONE, device, load_state(last) if last else None, save, lambda: self._follow(task))
        return lambda: load_state(max(folder.iterdir()))

    def _on_workers(self, task: Task) -> Callable[[], State]:
        import ray.train

        def follow() -> None:
            while not ended.wait(0.2):
                self._follow(task)

        with tempfile.TemporaryDirectory(prefix="cyscan-") as meeting:
            trainer, ended, controllers = self._torch_trainer(task, meeting), threading.Event(), list[Any]()
            trainer._register_sigint_handler = controllers.append  # Ray's takes over Ctrl-C, and exits with status 0
            follower = in_thread(follow)
            try:
                checkpoint = trainer.fit().checkpoint
            except (ray.train.TrainingFailedError, ray.exceptions.RayError) as error:
                raise CyscanError(f"Ray Train gave up: {str(error).strip().splitlines()[-1]}") from None
            finally:
                ended.set()
                for controller in controllers:  # its workers end with it
                    ray.kill(controller)
                wait([follower])  # it must not log while the run is being ended
        follower.result()
        return lambda: load_state(checkpoint.path)

    def _torch_trainer(self, task: Task, meeting: str) -> Any:
        import ray
        from ray.cloudpickle import dumps, loads
        from ray.train import CheckpointConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchConfig, TorchTrainer
        from ray.train.v2.api.config import FailureConfig

        from cyscan.scan.training.train_worker import OneMachineConfig, work

        backend, nodes = "nccl" if self.gpus else "gloo", [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        environment, sent = self._environment, dumps(task)  # Ray would make its arrays read-only, a new type to Numba
        return TorchTrainer(
            lambda: work(loads(sent), environment),
            torch_config=OneMachineConfig(backend, folder=meeting) if len(nodes) == 1 else TorchConfig(backend),
            scaling_config=ScalingConfig(num_workers=self.workers, use_gpu=self.gpus),
            run_config=RunConfig(
                name=f"attempt-{task.number}",
                storage_path=str(self.store.path / "training"),
                failure_config=FailureConfig(max_failures=FAILURES, controller_failure_limit=FAILURES),
                checkpoint_config=CheckpointConfig(num_to_keep=2),
            ),
        )
