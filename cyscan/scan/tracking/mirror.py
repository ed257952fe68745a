"""Make a folder's MLflow runs agree with its store: one parent, and a child for each row that has a metric.

MLflow cannot create a run only if it is absent, nor change a parameter, nor drop a metric. So each run has a tag that
says what it stands for, and another that hashes what it holds. Runs that are doubled, cut off or wrong are deleted.
"""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cyscan.catalogs.documents import flattened
from cyscan.errors import CyscanError
from cyscan.identity import digest
from cyscan.scan.tracking.runs import KIND, Runs
from cyscan.store.study import MAIN, StudyStore

CURVE, CURVE_POINTS = "train_sigma", 200
LABELS = ("cicy", "triangulation", "depth", "seed", "fit")  # numbers that are only parameters
SETTINGS = ("h11", "h21", "kahler_moduli", "parameter_re", "parameter_im", "source", "name", "model", "group", *LABELS)
MODULI = 8  # up to so many are also metrics t0, t1, ..., for MLflow's plots

Curves = Mapping[str, Iterable[tuple[float, float]]]


def training_curve(place: Any) -> np.ndarray:
    """Rows of step and sigma. A model that is damaged or deleted has none, and holds up nothing."""
    from cyscan.store.arrays import Group

    with suppress(CyscanError):
        curve = Group(place, "metric")["curve"]
        return curve[np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).round().astype(int)]
    return np.zeros((0, 2))


class Parent:
    """The folder's own run. One whose parameters no longer hold gives way to a new one."""

    def __init__(self, store: StudyStore) -> None:
        self.store, self.runs = store, Runs(store, create=True)
        self.client, self._parameters = self.runs.client, _texts(flattened(store.header["settings"]))
        self._claim()

    def _claim(self) -> None:
        content, found = digest(self._parameters), list(parents(self.runs))
        fits = (run for run in found if _tag(run, "content") == content or _within(run.data.params, self._parameters))
        self.run = next(fits, None) or self.create(self.store.header["name"], {"cyscan.kind": "parent"})
        self.id = self.run.info.run_id
        tags = {"cyscan.content": content, "cyscan.folder": str(self.store.folder)}
        if not _within(tags, self.run.data.tags):
            self.log(self.id, parameters=self._parameters)
            self.log(self.id, tags=tags)
        for run in found:
            if run is not self.run:
                self.client.delete_run(run.info.run_id)

    @cached_property
    def _experiment(self) -> str:
        if self.client.get_experiment_by_name(self.runs.name) is None:
            try:
                return self.client.create_experiment(self.runs.name, self.runs.artifacts, KIND)
            except Exception as error:
                if getattr(error, "error_code", None) != "RESOURCE_ALREADY_EXISTS":  # made by another scan just now
                    raise
        experiment = self.client.get_experiment_by_name(self.runs.name)
        if experiment.lifecycle_stage != "active":
            advice = "restore it, or name another in MLFLOW_EXPERIMENT_NAME"
            raise CyscanError(f"MLflow's experiment {self.runs.name!r} has been deleted; {advice}")
        return experiment.experiment_id

    def create(self, name: str, tags: Mapping[str, str]) -> Any:
        tags = {"cyscan.study": self.runs.uuid, "mlflow.source.name": "cyscan", **tags}
        return self.client.create_run(self._experiment, tags=tags, run_name=_text(name)[:250])

    def log(
        self,
        run: str,
        metrics: Mapping[str, float] | None = None,
        parameters: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
        curves: Curves | None = None,
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        values = [Metric(name, value, now, 0) for name, value in _numbers(metrics or {}).items()]
        for name, curve in (curves or {}).items():
            values += [Metric(_key(name), float(value), now, int(step)) for step, value in curve if not np.isinf(value)]
        self.client.log_batch(
            run,
            values,
            [Param(*item) for item in _texts(parameters or {}).items()],
            [RunTag(name, _text(value)) for name, value in (tags or {}).items()],
            synchronous=True,  # whatever the environment says: an error would otherwise go unseen
        )


def parents(runs: Runs) -> Iterator[Any]:
    return runs.search("tags.`cyscan.kind` = 'parent'")


@dataclass(frozen=True, slots=True)
class _Child:
    id: str
    content: str | None


class Mirror(Parent):
    """`changes` counts the children that were `added`, `updated` and `removed`."""

    def __init__(self, store: StudyStore) -> None:
        super().__init__(store)
        self.changes: Counter[str] = Counter()
        self._wanted: set[str] = set()

    def is_current(self, counts: Mapping[str, int]) -> bool:
        """Whether `finish` was the last thing to happen, and the study has not changed since."""
        return self.run.info.status == "FINISHED" and _tag(self.run, "state") == digest(self.store.header, counts)

    def finish(self, counts: Mapping[str, int]) -> None:
        """Call it when every shard of a whole study has been logged. A second look finds what another writer left."""
        self._claim()
        for key, child in self._found().items():
            if key not in self._wanted:
                self._remove(child.id)
        self.log(self.id, {**counts, "progress": 1}, tags={"cyscan.state": digest(self.store.header, counts)})
        if self.run.info.status != "FINISHED":
            self.client.set_terminated(self.id)

    def log_shard(self, shard: int) -> None:
        for table, columns in self.store.header["tables"].items():
            if "metric_key" in columns:
                for row in self._rows(shard, table):
                    self._log_row(table, row)

    def _rows(self, shard: int, table: str) -> list[dict[str, Any]]:
        """Those that have a metric. A row of another table takes its class and Hodge numbers from the main one."""
        import pyarrow.compute as pc

        def read(name: str, columns: Iterable[str]) -> Any:
            return self.store.open_shard(shard, name).read(list(columns), use_threads=False)

        columns = self.store.header["tables"][table]
        rows = read(table, (name for name, kind in columns.items() if name.endswith("_moduli") or "list" not in kind))
        found = rows.filter(pc.field("metric_key").is_valid()).to_pylist()
        if table == MAIN or not found:
            return found
        main = {row["id"]: row for row in read(MAIN, ["id", "kahler_moduli", "h11", "h21"]).to_pylist()}
        for row in found:
            if row.get("invariant_moduli"):  # a quotient's metric is in the class that its group leaves alone
                row["kahler_moduli"] = row["invariant_moduli"]
        return [main.get(row["id"], {}) | row for row in found]

    def _log_row(self, table: str, row: dict[str, Any]) -> None:
        t = row.get("kahler_moduli") or []
        options = self.store.header["settings"]["stages"].get("metric", {}) if table == MAIN else {}
        parameters = _texts(flattened(options) | {name: row[name] for name in SETTINGS if row.get(name) is not None})
        first = {"sigma": None} | {f"t{a}": value for a, value in enumerate(t) if len(t) <= MODULI}  # shown first
        numbers = _numbers(first | {name: value for name, value in row.items() if name not in LABELS})
        tags = {"cyscan.table": table, "cyscan.row": row["id"], "cyscan.metric_key": row["metric_key"]}
        self._wanted.add(key := digest(tags, row["source"]))
        status = "FAILED" if row.get("status") == "failed" else "FINISHED"
        tags["cyscan.reason"] = row.get("reason") or ""
        tags["cyscan.content"] = content = digest(parameters, numbers, tags, status)
        if (child := self._children.get(key)) and child.content == content:
            return
        if child and self._can_become(child.id, parameters, numbers):
            self.client.set_terminated(run := child.id, status)
            self.log(run, numbers, parameters, tags)
        else:
            if child:
                self.client.delete_run(child.id)
            labels = [row["source"], *(str(row[name]) for name in ("group", "model") if row.get(name))]
            name = f"{' '.join(labels)} t=[{', '.join(f'{value:.4g}' for value in t)}]"
            links = {"mlflow.parentRunId": self.id, "cyscan.kind": "child", "cyscan.key": key}
            run = self.create(name, links).info.run_id
            self.log(
                run, numbers, parameters, tags, {CURVE: training_curve(self.store.part("metrics", row["metric_key"]))}
            )
            self.client.set_terminated(run, status)
        self._children[key] = _Child(run, content)
        self.changes["updated" if child else "added"] += 1

    def _can_become(self, run: str, parameters: Mapping[str, str], numbers: Mapping[str, float]) -> bool:
        data = self.client.get_run(run).data
        return _within(data.params, parameters) and data.metrics.keys() <= {CURVE, *numbers}

    @cached_property
    def _children(self) -> dict[str, _Child]:
        return self._found()

    def _found(self) -> dict[str, _Child]:
        """The first whole run for each key. Nothing is changed until the last page, since pages are offsets."""
        children: dict[str, _Child] = {}
        spare, orphans = [], []
        for run in self.runs.search("tags.`cyscan.kind` = 'child'"):
            if run.info.status == "RUNNING" or _tag(run, "key") in children:
                spare.append(run.info.run_id)
                continue
            children[_tag(run, "key")] = _Child(run.info.run_id, _tag(run, "content"))
            if run.data.tags.get("mlflow.parentRunId") != self.id:
                orphans.append(run.info.run_id)
        for run_id in spare:
            self._remove(run_id)
        for run_id in orphans:
            self.client.set_tag(run_id, "mlflow.parentRunId", self.id, synchronous=True)
        return children

    def _remove(self, run: str) -> None:
        self.client.delete_run(run)
        self.changes["removed"] += 1


def _tag(run: Any, name: str) -> str:
    return run.data.tags.get(f"cyscan.{name}", "")


def _within(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    return old.items() <= new.items()


def _key(name: str) -> str:
    """Within MLflow's limits, for which a key is also a path."""
    return re.sub(r"^\.|[^\w. -]", "_", name)[:250]


def _text(value: Any) -> str:
    """Within MLflow's limit, and without what PostgreSQL or UTF-8 cannot hold."""
    return re.sub(r"[\x00\ud800-\udfff]", "\ufffd", str(value))[:6000]


def _texts(parameters: Mapping[str, Any]) -> dict[str, str]:
    return {_key(name): _text(value) for name, value in parameters.items()}


def _numbers(values: Mapping[str, Any]) -> dict[str, float]:
    """MLflow would turn infinity into 1.8e308."""
    numbers = {_key(name): float(value) for name, value in values.items() if isinstance(value, int | float | np.number)}
    return {name: value for name, value in numbers.items() if math.isfinite(value)}
