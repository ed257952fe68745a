"""What a job will cost, from a few of its rows. They are computed in a process of their own, which may hang or die."""

import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cyscan.errors import CyscanError
from cyscan.scan.entries import Entry
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.reuse import Result
from cyscan.scan.worker import Worker
from cyscan.store.places import listing
from cyscan.store.study import StudyStore

COUNTING_SECONDS, TIMING_SECONDS = 3, 5  # of CPU time, after which no further geometry is begun
LONGEST_STAGE = 30  # seconds per row; the `cost` of a longer one is taken on trust
LIMIT_SECONDS = 180  # on the clock
FURTHER_POINTS = 256

Record = dict[str, Any]


def estimate(plan: Plan) -> dict[str, Any]:
    """The job's `rows`, `cpu_hours`, `disk_bytes` and `files`, if it were run afresh.

    Stages in `not_timed` count with the cost that they declare, and with no disk.
    """
    extent, records = plan.extent, _measured(plan)
    counts, timings = ([record for record in records if record["kind"] == kind] for kind in ("count", "timing"))
    timings = timings[1:] or timings  # the first includes imports and compilation
    sizes = {"geometries": extent.geometries, "rows": extent.rows, "shards": extent.shards}
    if counts:
        first, further = (extent.geometries * np.mean([each[key] for each in counts]) for key in ("first", "further"))
        sizes["rows"] = round(first + further)
    if not timings:
        return sizes | {"cpu_hours": sizes["rows"] * plan.cost / 3600, "sampled_rows": 0, "not_timed": [*plan.options]}
    total = np.array([extent.geometries * np.mean([each["seconds"] for each in counts]), 0, 0])
    for key, rows in (("first", first), ("further", further)):
        if found := [each[key] for each in timings if key in each]:
            total += rows * np.average([each["cost"] for each in found], 0, [each["weight"] for each in found])
    if tables := next((record for record in records if record["kind"] == "tables"), None):
        total += np.array([extent.shards, first, further]) @ np.array(tables["costs"])
    return sizes | {
        "cpu_hours": float(total[0] / 3600),
        "disk_bytes": round(total[1]),
        "files": round(total[2]),
        "sampled_rows": sum(each["rows"] for each in timings),
        "not_timed": _not_timed(plan),
    }


def _measured(plan: Plan) -> list[Record]:
    with tempfile.TemporaryDirectory(prefix="cyscan-") as folder:
        (records := Path(folder, "records")).touch()
        work = pickle.dumps((plan.for_workers(), plan.extent.sample))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1", "TMPDIR": folder}
        with suppress(subprocess.TimeoutExpired):
            command = [sys.executable, "-P", "-m", __name__, folder]
            subprocess.run(command, input=work, env=environment, capture_output=True, timeout=LIMIT_SECONDS)
        return [json.loads(line) for line in records.read_text().split("\n")[:-1]]


def _not_timed(plan: Plan) -> list[str]:
    """The stages that are too long or may need a GPU, and those that need them."""
    names: list[str] = []
    for name, stage in plan.stages().items():
        if plan.costs[name] > LONGEST_STAGE or plan.gpu_shares[name] or set(stage.needs) & set(names):
            names.append(name)
    return names


def _count(plan: Plan, entry: Entry) -> Record:
    """An entry has a `first` row for each manifold, which pays for what the `further` ones share."""
    start, kahler = time.process_time(), plan.job.kahler
    try:
        members = entry.members()
    except CyscanError:
        return {"first": 1, "further": 0, "seconds": time.process_time() - start}
    record = {"first": len(members), "further": 0, "seconds": time.process_time() - start}
    with suppress(CyscanError):  # with one modulus, a grid has one point
        if kahler.count > 1 and members and kahler.classes(members[0][0](), range(1, 2), plan.job.seed):
            record["further"] = len(members) * (kahler.count - 1)
    return record


class _Trial:
    """Costs are CPU seconds, bytes and files."""

    def __init__(self, plan: Plan, store: StudyStore) -> None:
        self.plan, self.store, self.worker = plan, store, Worker(plan, store)
        self.results: dict[str, list[Result]] = {"first": [], "further": []}
        self._rng, self._untimed = random.Random(0), _not_timed(plan)
        for name in self._untimed:
            stages = self.worker.pipeline.stages
            stages[name] = replace(stages[name], function=lambda row, **options: {})

    def timing(self, entry: Entry, count: Record) -> Record:
        """One manifold of the entry, at its first point and at some others in a row."""
        record: Record = {"rows": 0}
        with suppress(CyscanError):
            members = self._rng.sample(entry.members(), min(1, count["first"]))
            entry = replace(entry, members=lambda: members)
        points = self.plan.job.kahler.count
        more = min(points - 1, max(1, int(1 / (self.plan.cost + 1 / FURTHER_POINTS))))
        start = self._rng.randint(1, points - more) if points > 1 else 0
        for key, indices in (("first", range(1)), ("further", range(start, start + more))):
            if count[key]:
                before, results = self._spent(), self._rows(Shard(0, (entry,), indices))
                cost = self._spent() - before
                done = " ".join(result.values["_done"] for result in results).split()
                cost[0] += sum(self.plan.costs[name] * done.count(name) for name in self._untimed)
                self.results[key] += results
                record[key] = {"cost": (cost / len(indices)).tolist(), "weight": count[key]}
                record["rows"] += len(results)
        return record

    def _rows(self, shard: Shard) -> list[Result]:
        results: list[Result] = []

        def steps() -> Iterator[object]:
            results.extend((yield from self.worker.rows(shard)))

        deque(steps(), maxlen=0)
        return results

    def _spent(self) -> np.ndarray:
        sizes = [int(stamp.split()[0]) for _, stamp in listing(self.store.folder)]
        return np.array([time.process_time(), sum(sizes), len(sizes)])

    def tables(self) -> list[list[float]]:
        """What storing costs for a shard, for a first row and for a further one."""
        first, further, costs = *self.results.values(), []
        for index, results in enumerate((first, [], first, first + further)):  # the first only warms up
            before = self._spent()
            self.store.write_shard(index, self.worker.tables(results))
            costs.append(self._spent() - before)
        shares = np.array([[1], [len(first) or 1], [len(further) or 1]])
        return (np.maximum(np.diff(costs[1:], axis=0, prepend=0), 0) / shares).tolist()


def _records(folder: Path, plan: Plan, sample: list[Entry]) -> Iterator[Record]:
    counts = []
    _count(plan, sample[-1])  # for its imports
    for entry in _for_a_while(sample, COUNTING_SECONDS):
        counts.append(_count(plan, entry))
        yield {"kind": "count", **counts[-1]}
    pairs = [pair for pair in zip(sample, counts) if pair[1]["first"]]
    for name, chosen in (("warm-up", pairs[-1:]), ("trial", pairs)):
        with (store := StudyStore(folder / name)).driven(plan.description):
            trial = _Trial(plan, store)
            for entry, count in _for_a_while(chosen, TIMING_SECONDS):
                yield {"kind": "timing", **trial.timing(entry, count)}
            if name == "trial":
                yield {"kind": "tables", "costs": trial.tables()}


def _for_a_while(items: list[Any], seconds: float) -> Iterator[Any]:
    start = time.process_time()
    for item in items:
        yield item
        if time.process_time() > start + seconds:
            return


if __name__ == "__main__":
    with Path(sys.argv[1], "records").open("a", buffering=1) as out:
        for found in _records(Path(sys.argv[1]), *pickle.load(sys.stdin.buffer)):
            print(json.dumps(found), file=out)
