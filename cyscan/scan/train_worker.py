"""What each Ray Train worker does: join the others, read its part of the stored points, and run the one loop."""

import itertools
import json
import os
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import ray.train
import ray.train.torch
import torch
import torch.distributed as distributed
from ray.train.backend import Backend
from torch import Tensor

from cyscan.metrics.attempts import NetworkAttempt, Recipe
from cyscan.metrics.replay import Source
from cyscan.metrics.team import Team
from cyscan.sampling.options import BLOCK_POINTS
from cyscan.store.arrays import Group
from cyscan.store.metrics import load_state, save_state
from cyscan.store.study import StudyStore
from cyscan.timing import one_thread


@dataclass(frozen=True)
class Task:
    recipe: Recipe
    store: StudyStore
    points: Path
    checkpoint_steps: int
    environment: Mapping[str, str]

    @property
    def progress(self) -> Path:
        """JSON, rewritten at each start and checkpoint."""
        return self.store.folder / "training" / f"progress-{self.recipe.number}.json"


@dataclass
class OneMachineConfig(ray.train.torch.TorchConfig):
    """The workers meet through a file. PyTorch's usual meeting place is a port on every interface, with no login."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size, file = len(worker_group), Path(backend_config.folder) / uuid.uuid4().hex
        ray.get([worker_group.execute_single_async(k, _join, backend_config, file, k, size) for k in range(size)])


def _join(config: OneMachineConfig, file: Path, rank: int, size: int) -> None:
    loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    store, timeout = distributed.FileStore(str(file), size), timedelta(seconds=config.timeout_s)
    distributed.init_process_group(config.backend, store=store, rank=rank, world_size=size, timeout=timeout)


class TorchTeam(Team):
    def __init__(self, device: torch.device) -> None:
        self.rank, self.size, self.device = distributed.get_rank(), distributed.get_world_size(), device

    def add_up(self, tensors: list[Tensor]) -> None:
        """In one message, since each costs far more than its bytes."""
        flat = torch.cat([tensor.to(self.device).flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors])):
            tensor.copy_(total.view(tensor.shape))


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


def work(task: Task) -> None:
    os.environ.update(task.environment)
    team, state = TorchTeam(ray.train.torch.get_device()), None
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = load_state(folder)
    with one_thread():
        first = int(state["numbers"][0]) if state else 0
        fit = worker_attempt(task.recipe, task.points, team, str(team.device), first)
        if state:
            fit.restore(state)
        earlier = json.loads(task.progress.read_text())["starts"] if task.progress.exists() else []
        notes: dict[str, Any] = {"starts": [*earlier, first], "done": 0.0, "diverged": False}

        def tell() -> None:
            if team.rank == 0:
                with task.store.publishing(task.progress) as draft:
                    curve = [row[:2] for row in fit.training.curve]
                    draft.write_text(json.dumps(notes | {"step": fit.training.steps, "curve": curve}))

        def save() -> None:
            with tempfile.TemporaryDirectory() as folder:
                if team.rank == 0:
                    save_state(fit.state(), Path(folder))
                saved = ray.train.Checkpoint.from_directory(folder) if team.rank == 0 else None
                ray.train.report({"step": fit.training.steps, "train_sigma": fit.training.objective.error}, saved)
            ray.train.get_all_reported_checkpoints()  # waits until a recovery would find this one
            tell()

        tell()
        fit.training.after_step = lambda: None if fit.training.steps % task.checkpoint_steps else save()
        notes["diverged"] = not fit.train(lambda done: notes.update(done=done))
        tell() if notes["diverged"] else save()
