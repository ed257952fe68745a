"""Keep MLflow up to date: during a scan or a training, which never wait for it, and afterwards from the store."""

import itertools
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cyscan.catalogs.documents import flattened
from cyscan.errors import CyscanError
from cyscan.progress import progress_bar
from cyscan.scan.cluster.stopping import in_thread
from cyscan.scan.tracking.mirror import CURVE, Curves, Mirror, Parent, parents, training_curve
from cyscan.scan.tracking.runs import Runs, explained, imported, one_line
from cyscan.store.places import MARK
from cyscan.store.study import StudyStore

RETRY_SECONDS = 20
PROGRESS_SECONDS = 60
REPORT = "report.html"

_logging = threading.Lock()  # the tracker of an interrupted scan may still be at work when the next one starts


class Tracker:
    """Logs finished shards from a thread of its own. If MLflow is down it tries again, and the scan does not wait."""

    def __init__(self, store: StudyStore) -> None:
        imported()  # in this thread: MLflow and Ray share libraries, which are not safe to import from two at once
        self.store, self.error = store, ""
        self._shards: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._stirred, self._closed = threading.Event(), threading.Event()
        self._changed, self._status = bool(store.unfinished()), "RUNNING"
        self._counts: Mapping[str, int] = {}
        self._ended = in_thread(self._work)

    def finished(self, shard: int) -> None:
        self._changed = True
        self._shards.put(shard)
        self._stirred.set()

    def close(self, status: str, counts: Mapping[str, int], patience: float | None = None) -> str:
        """End the scan's run, after the backlog if it has FINISHED. Returns why MLflow is behind, if it is."""
        self._status, self._counts = status, counts
        self._closed.set()
        self._stirred.set()
        self._shards.put(None)
        wait([self._ended], patience)
        return self.error

    def _work(self) -> None:
        if not self._changed:
            self._stirred.wait()
        while True:
            last = self._closed.is_set()
            try:
                with _logging:
                    self._log_all()
                self.error = ""
                return
            except Exception as error:  # whatever MLflow or its database raises, the scan goes on
                first, self.error = not self.error, one_line(error)
                if last:
                    return
                if first and not self._closed.is_set():
                    print(f"warning: the scan goes on without MLflow for now: {self.error}", file=sys.stderr)
                self._closed.wait(RETRY_SECONDS)

    def _log_all(self) -> None:
        mirror = Mirror(self.store)
        if not self._changed and (self._status != "FINISHED" or mirror.is_current(self._counts)):
            return
        mirror.client.update_run(mirror.id, "RUNNING")
        backlog, logged = self.store.finished_shards(), 0.0
        done = set(backlog)
        for shard in itertools.chain(backlog, self._announced(done)):
            if self._status not in ("RUNNING", "FINISHED"):
                break
            mirror.log_shard(shard)
            done.add(shard)
            if time.monotonic() > logged + PROGRESS_SECONDS:
                mirror.log(mirror.id, {"progress": min(1, len(done) / self.store.header["shards"])})
                logged = time.monotonic()
        if self._status == "FINISHED":
            mirror.finish(self._counts)
        else:
            mirror.client.set_terminated(mirror.id, self._status)

    def _announced(self, done: set[int]) -> Iterator[int]:
        """And at last those whose worker was lost between storing them and saying so."""
        while not (self._closed.is_set() and self._shards.empty()):
            if (shard := self._shards.get()) is not None:
                yield shard
        yield from sorted(set(self.store.finished_shards()) - done)


def sync(store: StudyStore) -> dict[str, Any]:
    """Compare every row with its run, and put right what differs. A scan may be running."""
    whole, shards = not store.unfinished(), store.finished_shards()
    with explained():
        mirror = Mirror(store)
        with progress_bar(store.header["name"], len(shards)) as bar:
            for shard in shards:
                mirror.log_shard(shard)
                bar.advance(1)
        if not store.header["shards"]:
            _log_training(mirror)
        elif whole:
            mirror.finish(store.counts())
        else:
            mirror.log(mirror.id, {"progress": len(shards) / store.header["shards"]})
        if (store.local / REPORT).is_file():
            mirror.client.log_artifact(mirror.id, str(store.local / REPORT))
    return {"run_id": mirror.id} | {change: mirror.changes[change] for change in ("added", "updated", "removed")}


def _log_training(mirror: Mirror) -> None:
    """The folder of a training is a study with no shards. Once done, it holds a metric or a classifier."""
    from cyscan.store.arrays import Group
    from cyscan.store.classifiers import MODEL

    folder = mirror.store.path
    if mirror.run.info.status == "FINISHED":
        return
    if (folder / MARK).exists():
        curves = {} if CURVE in mirror.run.data.metrics else {CURVE: training_curve(folder)}
        mirror.log(mirror.id, Group(folder, "metric").attributes["report"], curves=curves)
    elif (folder / MODEL / MARK).exists():
        mirror.log(mirror.id, Group(folder / MODEL, "classifier").attributes["report"])
        _log_artifact(MODEL, folder / MODEL, mirror)
    else:
        return
    mirror.client.set_terminated(mirror.id)


def log_report(store: StudyStore, page: str) -> str:
    """Give the report to the study's run, and return that run's id."""
    with explained():
        runs = Runs(store)
        for run in parents(runs):
            runs.client.log_text(run.info.run_id, page, REPORT)
            return run.info.run_id
    raise CyscanError("MLflow has no run for this study; `cyscan sync` makes it")


@contextmanager
def training_run(store: StudyStore) -> Iterator[Callable[..., None]]:
    """The one run of a training's folder, made or resumed.

    Gives `log(metrics, curves={name: [(step, value), ...]}, parameters={...}, artifacts={name: file or folder})`.
    What MLflow cannot take is kept for a later call and for the end, and the training goes on.
    """
    run = _Training(store)
    run.do(lambda parent: parent.client.update_run(parent.id, "RUNNING"))
    status = "FAILED"
    try:
        yield run.log
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        run.do(lambda parent: parent.client.set_terminated(parent.id, status), now=True)


class _Training:
    def __init__(self, store: StudyStore) -> None:
        self._store = store
        self._parent: Parent | None = None
        self._waiting: list[Callable[[Parent], Any]] = []
        self._next_try = 0.0

    def log(
        self,
        metrics: Mapping[str, float] | None = None,
        curves: Curves | None = None,
        parameters: Mapping[str, Any] | None = None,
        artifacts: Mapping[str, Path] | None = None,
    ) -> None:
        numbers, points = dict(metrics or {}), {name: list(curve) for name, curve in (curves or {}).items()}
        self.do(lambda parent: parent.log(parent.id, numbers, flattened(parameters or {}), curves=points))
        for name, path in (artifacts or {}).items():
            self.do(partial(_log_artifact, name, Path(path)))

    def do(self, action: Callable[[Parent], Any], now: bool = False) -> None:
        self._waiting.append(action)
        while self._waiting and (now or time.monotonic() >= self._next_try):
            try:
                self._parent = self._parent or Parent(self._store)
                self._waiting[0](self._parent)
            except Exception as error:  # whatever MLflow or its database raises
                refused = getattr(error, "error_code", None) == "INVALID_PARAMETER_VALUE"  # and always will be
                if refused or now or not self._next_try:
                    print(f"warning: the training goes on without MLflow: {one_line(error)}", file=sys.stderr)
                if not (refused and self._parent):
                    self._next_try = time.monotonic() + 10 * RETRY_SECONDS
                    return
            self._waiting.pop(0)


def _log_artifact(name: str, path: Path, parent: Parent) -> None:
    (parent.client.log_artifacts if path.is_dir() else parent.client.log_artifact)(parent.id, str(path), name)
