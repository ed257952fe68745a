"""A checked job, cut into shards. The cuts depend on the job alone, and no list is ever held in memory."""

import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from cyscan.catalogs.documents import read_document, validate
from cyscan.errors import InputError, OutOfScope, located
from cyscan.identity import digest
from cyscan.metrics.budget import MIN_POINTS
from cyscan.scan.entries import Entry, entries, entry_columns
from cyscan.scan.job import Job
from cyscan.scan.stages import Stage, find_stage, ordered_stages
from cyscan.store.study import MAIN
from cyscan.store.tables import type_name

SHARD_SECONDS = 10
SHARD_ROWS = 8192
FIRST_ENTRIES, MOST_ENTRIES = 64, 2048  # per shard: small scans spread over the workers, and large ones make few files

FIRST_COLUMNS = {"id": str, "source": str, "status": str, "reason": str}
CORE_COLUMNS: dict[str, Any] = {"dimension": int, "h11": int, "h21": int, "euler": int, "favourable": bool}
CORE_COLUMNS |= {"kahler_index": int, "kahler_moduli": list[float], "volume": float}


@dataclass(frozen=True)
class Shard:
    index: int
    entries: tuple[Entry, ...]
    kahler: range

    @property
    def size(self) -> int:
        return len(self.entries) * len(self.kahler)


@dataclass(frozen=True)
class Extent:
    """What one pass over the inputs finds. `rows` counts one triangulation of each, and every Kahler point."""

    geometries: int
    shards: int
    rows: int
    inputs: str


@dataclass(frozen=True)
class Plan:
    job: Job
    name: str
    folder: Path  # where the job's relative paths start
    options: dict[str, dict[str, Any]]  # of each stage, in the order in which they run

    @classmethod
    def of(cls, job: str | os.PathLike[str] | Mapping[str, Any]) -> Self:
        """From a job file or its keys. Whatever can be checked without computing is checked here."""
        path = Path("job") if isinstance(job, Mapping) else Path(job).expanduser()
        with located(path):
            checked = validate(Job, dict(job) if isinstance(job, Mapping) else read_document(path))
            folder = path.absolute().parent
            plan = cls(checked, checked.name or path.stem, folder, ordered_stages(checked.stages, folder))
            if "metric" in plan.options and plan.options["sample"]["points"] < MIN_POINTS:
                raise InputError(f"stages: sample: checking a metric takes at least {MIN_POINTS} points")
            plan.tables, plan.extent  # noqa: B018
            plan._check_classes()
        return plan

    def stages(self) -> dict[str, Stage]:
        return {name: find_stage(name, self.folder) for name in self.options}

    @cached_property
    def cost(self) -> float:
        """Rough seconds per row."""
        costs = ((stage.cost, self.options[name]) for name, stage in self.stages().items())
        return sum(cost(options) if callable(cost) else cost for cost, options in costs)

    @property
    def timeout(self) -> float:
        return self.job.timeout or 900 + 50 * self.cost

    @cached_property
    def tables(self) -> dict[str, dict[str, str]]:
        """The type of every column of every table."""
        fixed = FIRST_COLUMNS | entry_columns(self.job) | CORE_COLUMNS
        tables = {MAIN: {name: type_name(kind) for name, kind in fixed.items()}}
        for name, stage in self.stages().items():
            with located(f"stages: {name}"):
                for column, kind in stage.columns.items():
                    if column in (*fixed, "traceback") or (":" in name and column in tables[MAIN]):
                        raise InputError(f"there is already a column {column!r}")
                    tables[MAIN][column] = type_name(kind)
                for column in itertools.chain(stage.columns, *stage.tables.values()):
                    if not str(column).isidentifier() or column in ("id", "source"):
                        raise InputError(f"a column cannot be called {column!r}")
                for table, columns in stage.tables.items():
                    if table in tables or table in stage.columns or not table.isidentifier():
                        raise InputError(f"a table cannot be called {table!r}")
                    linked = self.links | dict(columns)
                    tables[table] = {column: type_name(kind) for column, kind in linked.items()}
        tables[MAIN]["traceback"] = "str"
        return tables

    @cached_property
    def links(self) -> dict[str, Any]:
        """The columns that a row of another table takes from its row in the main one."""
        return {"id": str, "source": str} | entry_columns(self.job)

    @property
    def shard_rows(self) -> int:
        return max(1, min(SHARD_ROWS, int(SHARD_SECONDS / (self.cost + 1e-9))))

    def for_workers(self) -> Self:
        """Without the listed geometries, which can be large, or be objects that do not travel. Shards bring them."""
        geometries = self.job.geometries
        listed = geometries.model_copy(update={"listed": geometries.listed and [None]})
        return replace(self, job=self.job.model_copy(update={"geometries": listed}))

    def shards(self) -> Iterator[Shard]:
        points, rows = self.job.kahler.count, self.shard_rows
        found, index = entries(self.job, self.folder), 0
        while batch := tuple(itertools.islice(found, self._entries_in(index, rows // points))):
            for start in range(0, points, rows):
                yield Shard(index, batch, range(start, min(start + rows, points)))
                index += 1

    @staticmethod
    def _entries_in(index: int, most: int) -> int:
        return max(1, min(most, MOST_ENTRIES, FIRST_ENTRIES << min(index // 32, 10)))

    @cached_property
    def extent(self) -> Extent:
        inputs, geometries, shards, rows = hashlib.sha256(), 0, 0, 0
        for shard in self.shards():
            shards, rows = shards + 1, rows + shard.size
            if shard.kahler.start == 0:
                geometries += len(shard.entries)
                inputs.update(digest([(entry.content, entry.columns) for entry in shard.entries]).encode())
        return Extent(geometries, shards, rows, inputs.hexdigest())

    def _check_classes(self) -> None:
        """A listed class that suits none of the listed geometries is a mistake."""
        if not self.job.geometries.listed or not self.job.kahler.points:
            return
        faults = dict.fromkeys(range(len(self.job.kahler.points)), "")
        for entry in entries(self.job, self.folder):
            (manifold,) = entry.build()
            for index, fault in list(faults.items()):
                try:
                    manifold.kahler_class(self.job.kahler.points[index])
                    del faults[index]
                except OutOfScope as error:
                    faults[index] = fault or f"{entry.source}: {error}"
            if not faults:
                return
        raise InputError(f"kahler.points[{min(faults)}]: {faults[min(faults)]}")

    def header(self) -> dict[str, Any]:
        """What a study keeps of its job. A run resumes it only if `settings` and `inputs` are the same."""
        job = self.job.model_dump(
            mode="json", by_alias=True, exclude_none=True, exclude={"geometries", "name", "timeout"}
        )
        extent = self.extent
        sizes = {"geometries": extent.geometries, "inputs": extent.inputs}
        sizes |= {"shards": extent.shards, "shard_rows": self.shard_rows}
        return {"name": self.name, "settings": job | {"stages": self.options}, **sizes, "tables": self.tables}
