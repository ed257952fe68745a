"""A checked job, cut into shards. The cuts depend on the job alone, and no list is ever held in memory."""

import itertools
import json
import os
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cyscan.catalogs.documents import read_document, validate
from cyscan.errors import InputError, OutOfScope, located
from cyscan.identity import digest
from cyscan.metrics.budget import MIN_POINTS
from cyscan.scan.entries import (
    Entry,
    catalogue_stamps,
    entries,
    entry_columns,
    expected_members,
    has_more_than,
    selection,
)
from cyscan.scan.gates import gates
from cyscan.scan.job import Job
from cyscan.scan.stages import Stage, find_stage, ordered_stages
from cyscan.store.study import MAIN
from cyscan.store.tables import type_name

if TYPE_CHECKING:
    from cyscan.scan.reuse import Source

SHARD_SECONDS = 10
SHARD_ROWS = 8192
FIRST_ENTRIES, MOST_ENTRIES = 64, 2048  # per shard: small scans spread over the workers, and large ones make few files
DOUBLING_SHARDS = 256  # see Plan._rows_in
SAMPLE_ENTRIES = 256
MAX_ROWS, MAX_SHARDS = 10**10, 10**7
QUICK_ENTRIES = 200_000  # that are counted to see whether a job is within those

FIRST_COLUMNS = {"id": str, "source": str, "status": str, "reason": str}
CORE_COLUMNS: dict[str, Any] = {"dimension": int, "h11": int, "h21": int, "euler": int, "favourable": bool}
CORE_COLUMNS |= {"kahler_index": int, "kahler_moduli": list[float], "volume": float}


@dataclass(frozen=True)
class Shard:
    index: int
    entries: tuple[Entry, ...]
    kahler: range
    earlier: tuple["Source", ...] = ()  # where the study has rows for it, the newest first

    @property
    def size(self) -> int:
        return len(self.entries) * len(self.kahler)


@dataclass(frozen=True)
class Extent:
    """What one pass over the inputs finds. `rows` counts one triangulation of each, and every Kahler point."""

    geometries: int
    rows: int
    keys: list[str]  # of the shards
    own_classes: bool  # whether some geometry brings a Kahler class
    sample: list[Entry]  # drawn at random, and in random order

    @property
    def shards(self) -> int:
        return len(self.keys)


@dataclass(frozen=True)
class Plan:
    job: Job
    name: str
    folder: Path  # where the job's relative paths start
    options: dict[str, dict[str, Any]]  # of each stage, in the order in which they run
    path: Path  # of the job, for messages

    @classmethod
    def of(cls, job: str | os.PathLike[str] | Mapping[str, Any]) -> Self:
        """From a job file or its keys. All is checked here but the rest of a catalogue, which `extent` reads."""
        path = Path("job") if isinstance(job, Mapping) else Path(os.path.expanduser(job))
        with located(path):
            checked = validate(Job, dict(job) if isinstance(job, Mapping) else read_document(path))
            folder = path.absolute().parent
            plan = cls(checked, checked.name or path.stem, folder, ordered_stages(checked.stages, folder), path)
            if "metric" in plan.options and plan.options["sample"]["points"] < MIN_POINTS:
                raise InputError(f"stages: sample: checking a metric takes at least {MIN_POINTS} points")
            plan.description, plan.gpus  # noqa: B018
            if not checked.geometries.listed:
                next(entries(checked, folder))
        if checked.geometries.listed:
            plan.extent  # noqa: B018
            with located(path):
                plan._check_classes()
        return plan

    def stages(self) -> dict[str, Stage]:
        return {name: find_stage(name, self.folder) for name in self.options}

    def _of_stages(self, quantity: str) -> dict[str, float]:
        given = {name: getattr(stage, quantity) for name, stage in self.stages().items()}
        return {name: value(self.options[name]) if callable(value) else value for name, value in given.items()}

    @cached_property
    def costs(self) -> dict[str, float]:
        return self._of_stages("cost")

    @cached_property
    def cost(self) -> float:
        """Rough seconds for a row on which every stage runs."""
        return sum(self.costs.values())

    @cached_property
    def gpu_shares(self) -> dict[str, float]:
        for name, share in (shares := self._of_stages("gpus")).items():
            if not 0 <= share <= 1:
                raise InputError(f"stages: {name}: a stage takes from 0 to 1 GPU, not {share}")
        return shares

    @property
    def gpus(self) -> float:
        return max(self.gpu_shares.values())

    @cached_property
    def gates(self) -> dict[str, str]:
        """The condition of each stage that does not run on every row."""
        return gates(self.stages(), self.job.stages, self.costs, self.tables[MAIN])

    @cached_property
    def fixed_columns(self) -> dict[str, Any]:
        """Those that a row has before any stage."""
        return FIRST_COLUMNS | entry_columns(self.job) | CORE_COLUMNS

    @property
    def timeout(self) -> float:
        return self.job.timeout or 900 + 50 * self.cost

    @cached_property
    def tables(self) -> dict[str, dict[str, str]]:
        """The type of every column of every table."""
        fixed = self.fixed_columns
        tables = {MAIN: {name: type_name(kind) for name, kind in fixed.items()}}
        for name, stage in self.stages().items():
            with located(f"stages: {name}"):
                for column, kind in stage.columns.items():
                    if column in (*fixed, "traceback") or (":" in name and column in tables[MAIN]):
                        raise InputError(f"there is already a column {column!r}")
                    tables[MAIN][column] = type_name(kind)
                for column in itertools.chain(stage.columns, *stage.tables.values()):
                    if not str(column).isidentifier() or column in ("id", "source") or column[0] == "_":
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

    def for_workers(self) -> Self:
        """Without the listed geometries, which can be large, or be objects that do not travel. Shards bring them."""
        geometries = self.job.geometries
        listed = geometries.model_copy(update={"listed": geometries.listed and [None]})
        return replace(self, job=self.job.model_copy(update={"geometries": listed}))

    def shards(self) -> Iterator[Shard]:
        points, members = self.job.kahler.count, expected_members(self.job)
        found, index = entries(self.job, self.folder), 0
        while batch := tuple(itertools.islice(found, self._entries_in(index, points * members))):
            start = 0
            while start < points:
                stop = min(start + self._rows_in(index), points)
                yield Shard(index, batch, range(start, stop))
                start, index = stop, index + 1

    def _entries_in(self, index: int, rows_each: int) -> int:
        return max(1, min(self._rows_in(index) // rows_each, MOST_ENTRIES, FIRST_ENTRIES << min(index // 32, 10)))

    def _rows_in(self, index: int) -> int:
        """A `where` may pass any share of the rows. So shards are at first as short as if it passed them all, and they
        grow until they are as long as if it passed none. A late one is then still a small part of the work.
        """
        return min(self._shard_rows[0] << min(index // DOUBLING_SHARDS, 20), self._shard_rows[1])

    @cached_property
    def _shard_rows(self) -> list[int]:
        certain = sum(self.costs[name] for name in self.options if not self._gated(name))
        return [max(1, min(SHARD_ROWS, int(SHARD_SECONDS / (cost + 1e-9)))) for cost in (self.cost, certain)]

    def _gated(self, name: str) -> bool:
        return name in self.gates or any(map(self._gated, find_stage(name, self.folder).needs))

    def key(self, shard: Shard) -> str:
        """A hash of all that decides the shard's files."""
        geometries = [(entry.source, entry.content, entry.columns) for entry in shard.entries]
        return digest(self._recipe, geometries, shard.kahler.start, shard.kahler.stop)

    @cached_property
    def _recipe(self) -> str:
        described = self.description
        columns = [(name, list(table.items())) for name, table in self.tables.items()]
        stages = self.options, self.gates, described["stages"]
        return digest(self.job.seed, self.job.kahler.series, described["selection"], stages, columns)

    @cached_property
    def extent(self) -> Extent:
        keys, sample, rng = [], list[Entry](), random.Random(0)
        geometries, rows, own_classes = 0, 0, False
        with located(self.path):
            self._check_size()
            for shard in self.shards():
                keys.append(self.key(shard))
                if (rows := rows + shard.size) > self._most_rows:
                    raise self._too_large()
                for entry in shard.entries if shard.kahler.start == 0 else ():
                    geometries, own_classes = geometries + 1, own_classes or entry.own_class
                    if len(sample) < SAMPLE_ENTRIES:
                        sample.append(entry)
                    elif (place := int(rng.random() * geometries)) < SAMPLE_ENTRIES:
                        sample[place] = entry
        rng.shuffle(sample)
        return Extent(geometries, rows, keys, own_classes, sample)

    @cached_property
    def _most_rows(self) -> int:
        return min(MAX_ROWS, MAX_SHARDS * self._shard_rows[1])

    def _too_large(self) -> InputError:
        return InputError(f"the job has more than the limit of {self._most_rows:,} rows for its stages; split it")

    def _check_size(self) -> None:
        """Counts that are each within their limit can multiply to more shards than could be listed."""
        members = self.job.complex_structure.count if self.job.complex_structure else 1
        room = self._most_rows // (self.job.kahler.count * members)
        if room < QUICK_ENTRIES and has_more_than(self.job, self.folder, room):
            raise self._too_large()

    def _check_classes(self) -> None:
        """A listed class that suits none of the listed geometries is a mistake."""
        if not self.job.geometries.listed or not self.job.kahler.points:
            return
        faults = dict.fromkeys(range(len(self.job.kahler.points)), "")
        for entry in entries(self.job, self.folder):
            manifold = entry.members()[0][0]()
            for index, fault in list(faults.items()):
                try:
                    manifold.kahler_class(self.job.kahler.points[index])
                    del faults[index]
                except OutOfScope as error:
                    faults[index] = fault or f"{entry.source}: {error}"
            if not faults:
                return
        raise InputError(f"kahler.points[{min(faults)}]: {faults[min(faults)]}")

    @cached_property
    def description(self) -> dict[str, Any]:
        """What a study keeps of its job, apart from what only a pass over the geometries finds."""
        kept = {"seed", "kahler", "complex_structure"}
        settings = self.job.model_dump(mode="json", by_alias=True, exclude_none=True, include=kept)
        settings |= {"stages": self.options} | ({"where": self.gates} if self.gates else {})
        stages = {
            name: {"columns": {column: self.tables[MAIN][column] for column in stage.columns}}
            | {"tables": {table: {k: self.tables[table][k] for k in own} for table, own in stage.tables.items()}}
            | {"needs": stage.needs, "depends": stage.depends and stage.depends(self.options[name], self.job.kahler)}
            for name, stage in self.stages().items()
        }
        described = {"settings": settings, "selection": selection(self.job), "stages": stages, "tables": self.tables}
        return json.loads(json.dumps(described))

    @cached_property
    def fingerprint(self) -> str | None:
        """While this stays the same, so do the shards, and a resume need not read the catalogue to know that."""
        if (stamps := catalogue_stamps(self.job, self.folder)) is None:
            return None
        job = self.job.model_dump(mode="json", include={"geometries", "kahler", "complex_structure"})
        return digest(version("cyscan"), self._recipe, self._shard_rows, job, stamps)

    def header(self) -> dict[str, Any]:
        fingerprint, extent = self.fingerprint, self.extent  # in this order, in case a file changes meanwhile
        sizes = {name: getattr(extent, name) for name in ("geometries", "rows", "shards", "own_classes")}
        return {"name": self.name, "fingerprint": fingerprint, **sizes, **self.description}
