"""What each Ray Train worker does: join the others, and run its task from the last checkpoint."""

import os
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
import torch.distributed as distributed
from ray.train.backend import Backend
from torch import Tensor

from cyscan.metrics.team import Team
from cyscan.scan.training.checkpoints import Task, Trainee
from cyscan.store.metrics import load_state, save_state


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


def work(task: Task, environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    team, state = TorchTeam(ray.train.torch.get_device()), None
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = load_state(folder)

    def save(trainee: Trainee) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if team.rank == 0:
                save_state(trainee.state(), Path(folder))
            saved = ray.train.Checkpoint.from_directory(folder) if team.rank == 0 else None
            ray.train.report({"step": trainee.steps}, saved)
        ray.train.get_all_reported_checkpoints()  # waits until a recovery would find this one

    task.run(team, str(team.device), state, save)
