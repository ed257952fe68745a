"""Run a plan into a study, or finish what an earlier run began."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib.metadata import version
from typing import Any

from cyscan.catalogs.documents import flattened
from cyscan.errors import InputError
from cyscan.progress import progress_bar
from cyscan.scan.cluster import local_cores, ray_session
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.tracking import Tracker
from cyscan.store.study import StudyStore

MAX_WORKERS = 100_000


def run_plan(
    plan: Plan, out: str | os.PathLike[str], workers: int | None = None, address: str | None = None
) -> StudyStore:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"the number of workers must be from 1 to {MAX_WORKERS:,}, not {workers}")
    store, header = StudyStore(out), json.loads(json.dumps(plan.header()))
    with store.driven(header):
        _check_same_job(store, header)
        if (began := store.header["cyscan"]) != version("cyscan"):
            print(f"warning: cyscan {began} began this study, and new rows come from another version", file=sys.stderr)
        if damaged := store.discard_damaged():
            print(f"warning: {len(damaged)} damaged shard(s) will be recomputed", file=sys.stderr)
        finished, tracker = set(store.finished_shards()), Tracker(store)
        try:
            if len(finished) < plan.extent.shards:
                _run_missing(plan, store, finished, tracker, workers, address)
            counts = store.counts()
        except BaseException as error:
            tracker.close("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED", {}, patience=2)
            raise
        if behind := tracker.close("FINISHED", counts):
            print(f"warning: MLflow is behind the study, and the same command catches it up: {behind}", file=sys.stderr)
    return store


def _check_same_job(store: StudyStore, header: dict[str, Any]) -> None:
    old, new = (
        flattened({**h["settings"], "columns": h["tables"], "shard_rows": h["shard_rows"]})
        for h in (store.header, header)
    )
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            before, now = (f"{values[key]!s:.80}" if key in values else "not given" for values in (old, new))
            raise InputError(
                f"{store.folder} holds another job: {key} was {before} and is now {now}; name another --out"
            )
    if store.header["inputs"] != header["inputs"]:
        counts = f"{store.header['geometries']} then, {header['geometries']} now"
        raise InputError(f"{store.folder} holds another job: the geometries differ ({counts}); name another --out")


def _run_missing(
    plan: Plan, store: StudyStore, finished: set[int], tracker: Tracker, workers: int | None, address: str | None
) -> None:
    missing = plan.extent.shards - len(finished)
    with (
        progress_bar(plan.name, plan.extent.rows) as bar,
        ray_session(address, min(workers or local_cores(), missing)) as environment,
    ):
        import ray

        from cyscan.scan.pool import Pool

        def shards() -> Iterator[Shard]:
            for shard in plan.shards():
                if shard.index in finished:
                    bar.advance(shard.size)
                else:
                    yield shard

        workers = min(missing, workers or max(1, int(ray.cluster_resources().get("CPU", 0))))
        failed = 0
        with closing(Pool(plan, store, workers, environment).run(shards())) as results:
            for shard, counts in results:
                tracker.finished(shard.index)
                failed += counts["failed"]
                bar.advance(shard.size, f"{failed} failed" * bool(failed))
