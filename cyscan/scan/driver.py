"""Run a plan into a study: a new one, one that an earlier run began, or one that the plan adds to."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version

from cyscan.errors import CyscanError
from cyscan.identity import digest
from cyscan.progress import progress_bar
from cyscan.scan.cluster.session import check_address, check_workers, local_cores, ray_session
from cyscan.scan.cluster.stopping import resumable
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.reach import check_nodes
from cyscan.scan.revision import Earlier, clear_earlier, revise
from cyscan.scan.tracking.tracker import Tracker
from cyscan.store.faults import patiently
from cyscan.store.places import Location
from cyscan.store.study import StudyStore

ROUNDS = 3  # of computing, while the check at the end finds files lost


def run_plan(
    plan: Plan,
    out: Location,
    workers: int | None = None,
    address: str | None = None,
    retry_failed: bool = False,
    replace: bool = False,
) -> StudyStore:
    """With `replace`, what the study holds against the plan is dropped, and not refused."""
    check_workers(workers)
    check_address(address)
    store = StudyStore(out)
    with resumable("scan"), store.driven({} if store.exists else plan.header()):
        finished = revise(plan, store, "changed", retry_failed, replace)
        if (began := store.header["cyscan"]) != version("cyscan"):
            print(f"warning: cyscan {began} began this study, and new rows come from another version", file=sys.stderr)
        stamp = store.local / "mlflow.stamp"
        if len(finished) >= store.header["shards"] and stamp.is_file() and stamp.read_bytes() == _tracked_state(store):
            clear_earlier(store)
            return store
        tracker = Tracker(store)
        try:
            complete(plan, store, finished, partial(_on_ray, plan, store, tracker, workers, address))
            behind = tracker.close("FINISHED", patiently(store.counts, plan.job.patience))
        except BaseException as error:
            tracker.close("KILLED" if isinstance(error, KeyboardInterrupt | SystemExit) else "FAILED", {}, patience=2)
            raise
        if behind:
            print(f"warning: MLflow is behind the study, and `cyscan sync` catches it up: {behind}", file=sys.stderr)
        elif state := _tracked_state(store):
            with suppress(OSError):
                stamp.write_bytes(state)
    return store


def _tracked_state(store: StudyStore) -> bytes | None:
    """While a study and its own database stay as they are, a resume need not load MLflow, which takes seconds."""
    if os.environ.get("MLFLOW_TRACKING_URI") or not (database := store.local / "mlflow.db").exists():
        return None
    file, experiment = database.stat(), os.environ.get("MLFLOW_EXPERIMENT_NAME")
    return digest(store.header, store.counts(), experiment, str(database), file.st_size, file.st_mtime_ns).encode()


def complete(
    plan: Plan, store: StudyStore, finished: set[int], compute: Callable[[Iterable[Shard], set[int]], None]
) -> None:
    """Have `compute` store the shards that are not finished, and make sure that they have all arrived."""
    rounds, patience = 0, plan.job.patience
    while len(finished) < store.header["shards"]:
        if (rounds := rounds + 1) > ROUNDS:
            raise CyscanError(f"{store.folder} keeps losing files, or a catalogue changes while it is read")
        earlier = patiently(partial(Earlier, store), patience)
        compute((shard if shard.index in finished else earlier.attached(shard) for shard in plan.shards()), finished)
        if dataclasses.replace(plan).fingerprint != plan.fingerprint:  # a copy looks at the files again
            raise CyscanError("the catalogue changed during the scan; the same command puts the study right")
        finished = patiently(partial(revise, plan, store, "written"), patience)
    patiently(partial(clear_earlier, store), patience)


def _on_ray(
    plan: Plan,
    store: StudyStore,
    tracker: Tracker,
    workers: int | None,
    address: str | None,
    shards: Iterable[Shard],
    finished: set[int],
) -> None:
    cores = min(workers or local_cores(), store.header["shards"] - len(finished))
    with progress_bar(plan.name, store.header["rows"]) as bar, ray_session(address, cores) as environment:
        import ray

        from cyscan.scan.pool import Pool

        def missing() -> Iterator[Shard]:
            for shard in shards:
                if shard.index in finished:
                    bar.advance(shard.size)
                else:
                    yield shard

        if address or len(ray.nodes()) > 1:
            check_nodes(store)
        failed = 0
        with closing(Pool(plan, store, workers, environment).run(missing())) as results:
            for shard, counts in results:
                tracker.finished(shard.index)
                failed += counts["failed"]
                bar.advance(shard.size, f"{failed} failed" * bool(failed))
