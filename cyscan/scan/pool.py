"""A few long-lived Ray actors, each on one shard at a time, replaced when they hang or die."""

import os
import pickle
import tempfile
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray

from cyscan.errors import CyscanError, InputError
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.worker import Position, Worker
from cyscan.store.study import StudyStore

CRASHES = 2  # at one position before it is blamed, since a worker can also be lost with its node
CAREFUL_SECONDS = 0.5  # per row; watching each cheaper one would cost too much
FAILED_STARTS = 5


class Actor(Worker):
    def __init__(self) -> None:
        """Nothing can go wrong here, so that errors come back from `prepare` as themselves."""

    def prepare(self, plan: Plan, store: StudyStore, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        tempfile.tempdir = None  # so that TMPDIR is read again
        if not store.exists:
            raise InputError(f"a worker cannot see {store.folder}; on a cluster, --out must be on a shared file system")
        super().__init__(plan, store)

    def receive(self, shard: bytes, careful: bool, fatal: Mapping[Position, str]) -> Position | Counter[str]:
        """The shard comes as bytes, since Ray would make its arrays read-only, and Numba then compiles afresh."""
        return self.begin(pickle.loads(shard), careful, fatal)


@dataclass
class _Task:
    """Cheap rows go unwatched at first. After a loss the shard is redone carefully, which finds the row at fault."""

    shard: Shard
    careful: bool
    position: Position | None = None
    crashes: Counter[Position | None] = field(default_factory=Counter)
    fatal: dict[Position, str] = field(default_factory=dict)

    def lost(self, reason: str, certain: bool) -> None:
        if self.careful:
            self.crashes[self.position] += 1
            if self.position and (certain or self.crashes[self.position] >= CRASHES):
                self.fatal[self.position] = reason
            elif self.crashes[self.position] >= FAILED_STARTS:
                raise CyscanError(f"shard {self.shard.index} cannot be stored: {reason}")
        self.careful, self.position = True, None


@dataclass
class _Call:
    actor: Any
    task: _Task | None = None  # none while the actor starts
    deadline: float = float("inf")


class Pool:
    def __init__(self, plan: Plan, store: StudyStore, workers: int, environment: dict[str, str]) -> None:
        self.plan, self.workers, self._arguments = plan, workers, (ray.put(plan.for_workers()), store, environment)
        self._class: Any = ray.remote(num_cpus=1, num_gpus=_gpu_share(plan, workers))(Actor)
        self._calls: dict[Any, _Call] = {}
        self._idle: list[Any] = []
        self._again: deque[_Task] = deque()
        self._failed_starts = 0

    def run(self, shards: Iterator[Shard]) -> Generator[tuple[Shard, Counter[str]], None, None]:
        """Each shard with its counts, once it is stored. No more are read than are being worked on."""
        tasks = (_Task(shard, careful=self.plan.cost >= CAREFUL_SECONDS) for shard in shards)
        try:
            for _ in range(self.workers):
                self._hire()
            while True:
                if not self._again and (task := next(tasks, None)):
                    self._again.append(task)
                if self._again and self._idle:
                    actor, task = self._idle.pop(), self._again.popleft()
                    self._await(actor.receive.remote(pickle.dumps(task.shard), task.careful, task.fatal), actor, task)
                elif self._again or any(call.task for call in self._calls.values()):
                    yield from self._collect()
                else:
                    return
        finally:
            for actor in [*self._idle, *(call.actor for call in self._calls.values())]:
                ray.kill(actor)

    def _hire(self) -> None:
        actor = self._class.remote()
        self._calls[actor.prepare.remote(*self._arguments)] = _Call(actor)

    def _await(self, result: Any, actor: Any, task: _Task) -> None:
        self._calls[result] = _Call(actor, task, time.monotonic() + self.plan.timeout)

    def _collect(self) -> Iterator[tuple[Shard, Counter[str]]]:
        if late := [result for result, call in self._calls.items() if call.deadline < time.monotonic()]:
            for result in ray.wait(late, num_returns=len(late), timeout=0.1)[1]:
                reason = f"no result within the time limit of {self.plan.timeout:g} s"
                self._replace(self._calls.pop(result), reason, True)
        ready, _ = ray.wait(list(self._calls), timeout=0.5)
        if not ready:
            return
        call = self._calls.pop(ready[0])
        try:
            answer = ray.get(ready[0])
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, CyscanError | OSError):
                raise error.cause from None
            raise
        except ray.exceptions.RayError as error:
            memory = isinstance(error, ray.exceptions.OutOfMemoryError)
            self._replace(call, "the worker ran out of memory" if memory else "the worker died", False)
            return
        if call.task and isinstance(answer, tuple):
            call.task.position = answer
            self._await(call.actor.step.remote(), call.actor, call.task)
            return
        self._idle.append(call.actor)
        self._failed_starts = 0
        if call.task:
            yield call.task.shard, answer

    def _replace(self, call: _Call, reason: str, certain: bool) -> None:
        ray.kill(call.actor)
        if call.task:
            call.task.lost(reason, certain)
            self._again.appendleft(call.task)
        elif self._failed_starts >= FAILED_STARTS * self.workers:
            raise CyscanError(f"workers fail to start: {reason}")
        self._failed_starts += not call.task
        self._hire()


def _gpu_share(plan: Plan, workers: int) -> float:
    if not any(str(options.get("device", "")).startswith("cuda") for options in plan.options.values()):
        return 0
    if not (gpus := int(ray.cluster_resources().get("GPU", 0))):
        raise InputError("the job asks for the device cuda, and Ray finds no GPU")
    return 1 / -(-workers // gpus)
