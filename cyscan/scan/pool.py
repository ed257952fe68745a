"""Long-lived Ray actors, each on one shard at a time: as many as the cluster holds, and replaced when they are lost."""

import itertools
import math
import os
import pickle
import sys
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cyscan.catalogs.sources import SENT
from cyscan.errors import CyscanError, InputError
from cyscan.scan.losses import Loss, Task
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.reach import unreachable
from cyscan.scan.worker import Position, Waiting, Worker
from cyscan.store.faults import ScanStopped, Unavailable, Watch, patiently
from cyscan.store.study import StudyStore

CAREFUL_SECONDS = 0.5  # per row; watching each cheaper one would cost too much
FAILED_STARTS = 5  # per worker, in a row
SPARE_WORKERS = 4  # at least; see Pool._wanted
SURVEY_SECONDS = 5
NOTICE_SECONDS = 60
SIGHT_SECONDS = 10  # a network file system may take a while to show a new file


class Actor(Worker):
    def __init__(self) -> None:
        """Nothing can go wrong here, so that errors come back from `prepare` as themselves."""

    def prepare(self, plan: Plan, store: StudyStore, environment: dict[str, str]) -> tuple[str, int]:
        """Returns its node and its process."""
        os.environ.update(environment)
        if sys.platform == "linux":  # on a node that has died, Ray would let it finish its row, which may never end
            ray._private.utils.set_kill_on_parent_death_linux()
        try:
            patiently(store.check, SIGHT_SECONDS)
        except ScanStopped:
            raise Unavailable(ray.util.get_node_ip_address()) from None
        if Path(SENT).exists():  # a submitted job, of which each node has its own copy
            plan = replace(plan, folder=Path.cwd())
        super().__init__(plan, store)
        return ray.get_runtime_context().get_node_id(), os.getpid()

    def receive(self, shard: bytes, careful: bool, fatal: Mapping[Position, str]) -> Position | Counter[str]:
        """The shard comes as bytes, since Ray would make its arrays read-only, and Numba then compiles afresh."""
        return self.begin(pickle.loads(shard), careful, fatal)


@dataclass
class _Member:
    actor: Any
    node: str = ""
    pid: int = 0
    task: Task | None = None
    deadline: float = math.inf  # on the clock of the pool's Watch
    faults: int = 0  # of the store, before it was hired


class Pool:
    """`workers` is an upper limit. Without one the pool fills the cluster, also as that grows."""

    def __init__(self, plan: Plan, store: StudyStore, workers: int | None, environment: dict[str, str]) -> None:
        self.plan, self.workers, self._arguments = plan, workers, (ray.put(plan.for_workers()), store, environment)
        self._store, self._watch, self._told = store, Watch(store.check), -math.inf
        node: Any = ray._private.worker._global_node
        self._can_grow = not node.is_head()  # a Ray that this process started stays as it is
        self._gpus = gpu_share(plan, workers, int(ray.cluster_resources().get("GPU", 0)), self._can_grow)
        self._class: Any = ray.remote(num_cpus=1, num_gpus=self._gpus)(Actor)
        self._starting: dict[Any, _Member] = {}  # by the result that is awaited
        self._busy: dict[Any, _Member] = {}
        self._idle: list[_Member] = []
        self._queue: deque[Task] = deque()
        self._failed_starts = self._size = 0
        self._surveyed, self._staffed = -math.inf, time.monotonic()

    def run(self, shards: Iterator[Shard]) -> Generator[tuple[Shard, Counter[str]], None, None]:
        """Each shard with its counts, once it is stored. No more are read than there are workers for."""
        with self._watch:
            yield from self._run(Task(shard, careful=self.plan.cost >= CAREFUL_SECONDS) for shard in shards)

    def _run(self, tasks: Iterator[Task]) -> Iterator[tuple[Shard, Counter[str]]]:
        try:
            while True:
                hired = len(self._starting) + len(self._idle)
                room = max(self._wanted() - len(self._busy), hired, 1) - len(self._queue)
                self._queue.extend(itertools.islice(tasks, max(room, 0)))
                if not self._queue and not self._busy:
                    return
                while self._queue and self._idle:
                    member, task = self._idle.pop(), self._queue.popleft()
                    member.task = task
                    self._await(member, member.actor.receive.remote(pickle.dumps(task.shard), task.careful, task.fatal))
                self._staff()
                yield from self._collect()
        finally:
            for member in [*self._starting.values(), *self._busy.values(), *self._idle]:
                ray.kill(member.actor)

    def _wanted(self) -> int:
        """Half as many again as fit. Those that wait take a new node at once, and make an autoscaler add one."""
        if time.monotonic() > self._surveyed + SURVEY_SECONDS:
            resources, self._surveyed = ray.cluster_resources(), time.monotonic()
            if not resources and not self._can_grow:
                raise ScanStopped("Ray's node has died, perhaps for lack of memory; the same command resumes the scan")
            fit = int(min(resources.get("CPU", 0), resources.get("GPU", 0) / self._gpus if self._gpus else math.inf))
            spare = max(SPARE_WORKERS, fit // 2) * self._can_grow
            self._size = max(1, min(fit + spare, self.workers or fit + spare))
        return self._size

    def _staff(self) -> None:
        """Hire for the shards that wait, and let go of workers that have none, so that their nodes can be freed."""
        while len(self._starting) < min(len(self._queue), self._wanted() - len(self._busy)):
            actor = self._class.remote()
            self._starting[actor.prepare.remote(*self._arguments)] = _Member(actor, faults=self._watch.faults)
        while len(self._starting) > len(self._queue):
            ray.kill(self._starting.popitem()[1].actor)
        while self._idle:
            ray.kill(self._idle.pop().actor)
        if self._busy:
            self._staffed = time.monotonic()
        elif time.monotonic() > self._staffed + NOTICE_SECONDS:
            self._staffed = time.monotonic()
            print("waiting for a node with a free CPU" + f" and {self._gpus:g} GPU" * bool(self._gpus), file=sys.stderr)

    def _await(self, member: _Member, result: Any) -> None:
        member.deadline, self._busy[result] = self._watch.after(self.plan.timeout), member

    def _collect(self) -> Iterator[tuple[Shard, Counter[str]]]:
        results, now = [*self._busy, *self._starting], self._watch.seconds
        ray.wait(results, timeout=0.5)
        ready, waiting = ray.wait(results, num_returns=len(results), timeout=0)
        for result in waiting:
            if result in self._busy and (member := self._busy[result]).deadline <= now:
                reason = f"no result within the time limit of {self.plan.timeout:g} s"
                self._lose(self._busy.pop(result), Loss(reason, 1, member.node))
        for result in ready:
            member = (self._busy if result in self._busy else self._starting).pop(result)
            try:
                answer = ray.get(result)
            except ray.exceptions.RayTaskError as error:
                ray.kill(member.actor)
                if isinstance(error.cause, Unavailable) and member.task is None:
                    if member.faults < self._watch.faults:  # the driver did not see the store either
                        continue
                    raise unreachable(self._store, str(error.cause), "it does not see the driver's files") from None
                if isinstance(error.cause, CyscanError | OSError):
                    raise error.cause from None
                raise
            except ray.exceptions.OutOfMemoryError as error:
                self._lose(member, Loss.of_memory(str(error), member.pid, member.node))
            except ray.exceptions.RayError as error:
                self._lose(member, Loss("the worker died" if member.task else str(error), 0.5, member.node))
            else:
                if member.task is None:
                    (member.node, member.pid), self._failed_starts = answer, 0
                    self._idle.append(member)
                elif isinstance(answer, tuple):
                    member.task.position = answer
                    if isinstance(answer, Waiting) and time.monotonic() > self._told + NOTICE_SECONDS:
                        self._told = time.monotonic()
                        print(f"waiting for the store: {answer.cause}", file=sys.stderr)
                    self._await(member, member.actor.step.remote())
                else:
                    self._idle.append(member)
                    yield member.task.shard, answer

    def _lose(self, member: _Member, loss: Loss) -> None:
        ray.kill(member.actor)
        if member.task:
            member.task.lost(loss, _answers)
            self._queue.appendleft(member.task)
            return
        self._failed_starts += 1
        if self._failed_starts > FAILED_STARTS * self._size:
            raise CyscanError(f"workers fail to start: {loss.reason:.500}")


def _answers(node: str) -> bool:
    """Ray's own list keeps a dead node for up to a minute."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    options: dict[str, Any] = {"num_cpus": 0, "max_retries": 0, "scheduling_strategy": there}
    try:
        return ray.get(ray.remote(**options)(lambda: True).remote())
    except ray.exceptions.RayError:
        return False


def gpu_share(plan: Plan, workers: int | None, gpus: int, can_grow: bool) -> float:
    """What each worker asks for: the share that the job or a stage names; or a GPU, or what `workers` leaves of one."""
    asked = plan.job.gpus or plan.gpus % 1
    if not asked and not plan.gpus:
        return 0
    if not gpus and not (asked and can_grow):
        waiting = "; with `gpus: 1` in the job it waits for one" * can_grow
        raise InputError(f"the job needs a GPU, and Ray finds none{waiting}")
    share = asked or 1 / math.ceil((workers or gpus) / gpus)
    return max(1, math.floor(share * 10_000 + 1e-6)) / 10_000  # Ray counts in these units
