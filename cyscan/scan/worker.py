"""Turn shards into rows. A worker goes step by step, so that the driver knows where it was if it hangs or dies."""

import errno
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cyscan.arrays import Floats
from cyscan.errors import CyscanError, InputError, OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.description import class_volume, invariants
from cyscan.identity import digest
from cyscan.scan.entries import Entry
from cyscan.scan.job import rounded
from cyscan.scan.pipeline import Pipeline, outcome
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.reuse import Result, StoredRows
from cyscan.store.faults import attempts, fault_in
from cyscan.store.study import MAIN, StudyStore

STEP_SECONDS = 1.0
READ_ERRORS, MOST_READ_ERRORS = (errno.EIO, errno.ESTALE), 3

Position = tuple[int, ...]  # an entry; or an entry and a manifold of it; or those, a Kahler point and a stage


class Waiting(Position):
    """A position at which the worker waits for a store that is full or away."""

    cause: str


class Worker:
    def __init__(self, plan: Plan, store: StudyStore) -> None:
        self.plan, self.store, self.pipeline = plan, store, Pipeline(plan, store)
        self._fatal: Mapping[Position, str] = {}
        if plan.tables != store.header["tables"]:
            raise InputError("a worker's stages have other columns than the driver's; is its code another version?")

    def begin(self, shard: Shard, careful: bool, fatal: Mapping[Position, str]) -> Position | Counter[str]:
        """Start a shard. The `fatal` positions become failed rows without being tried again."""
        self._careful, self._fatal = careful, fatal
        self._steps = self._compute(shard)
        return self.step()

    def step(self) -> Position | Counter[str]:
        """Work for a second or, if careful, on one position. Returns the next, or the stored shard's counts."""
        until = time.monotonic() + STEP_SECONDS
        try:
            while True:
                position = next(self._steps)
                if self._careful or isinstance(position, Waiting) or time.monotonic() > until:
                    return position
        except StopIteration as finished:
            return finished.value

    def _compute(self, shard: Shard) -> Generator[Position, None, Counter[str]]:
        results = yield from self.rows(shard)
        yield ()
        note = {"key": self.plan.key(shard), "kahler": [shard.kahler.start, shard.kahler.stop]}
        return (
            yield from self._waiting((), partial(self.store.write_shard, shard.index, self.tables(results), **note))
        )

    def rows(self, shard: Shard) -> Generator[Position, None, list[Result]]:
        results, families = list[Result](), [entry.family for entry in shard.entries]
        stored = yield from self._waiting((), partial(StoredRows, self.store, shard.earlier, families))
        for number, (entry, family) in enumerate(zip(shard.entries, families)):
            key = digest(family, entry.columns, self.plan.description["selection"])
            found = [self.pipeline.copied(row, entry.source) for row in stored.by_entry.get(key, ())]
            if not found or not all(found):
                found = yield from self._entry(entry, (number,), shard.kahler, stored)
            for result in filter(None, found):
                result.values |= {"_family": family, "_entry": key}
                results.append(result)
        return results

    def tables(self, results: list[Result]) -> dict[str, list[dict[str, Any]]]:
        tables = defaultdict(list, {MAIN: [result.values for result in results]})
        for place, result in enumerate(results):
            for name, rows in result.tables.items():
                link = {column: result.values[column] for column in self.plan.links} | {"_row": place}
                tables[name] += [link | row for row in rows]
        return tables

    def _entry(
        self, entry: Entry, position: Position, kahler: range, stored: StoredRows
    ) -> Generator[Position, None, list[Any]]:
        labels = self.pipeline.blank | {"source": entry.source, **entry.columns}
        values = labels | {"id": digest(entry.content, entry.columns["seed"])}
        members = yield from self._attempt(position, values, entry.members)
        results = self._cut_short(values, position, kahler) if members is None else []
        for number, (build, columns) in enumerate(members or ()):
            common = labels | columns | {"id": digest(values["id"], number), "_member": number}
            found = yield from self._attempt((*position, number), common, partial(self._classes, build, common, kahler))
            if found is None:
                results += self._cut_short(common, (*position, number), kahler)
                continue
            for index, moduli in zip(kahler, found[1]):
                results.append(result := Result(common | {"kahler_index": index}))
                yield from self._row(found[0], moduli, (*position, number, index), result, stored)
        return results

    def _cut_short(self, values: dict[str, Any], position: Position, kahler: range) -> list[Result]:
        """The row for a fault before the Kahler points. A bad input recurs in each shard, and only the first says so.

        Any other fault may have struck this shard alone, so it gets a row that stands for the shard's points.
        """
        if kahler.start == 0:
            return [Result(values)]
        own = {"id": digest(values["id"], kahler.start), "kahler_index": kahler.start}
        return [Result(values | own)] if position in self._fatal or values["traceback"] else []

    def _classes(
        self, build: Callable[[], CalabiYau], values: dict[str, Any], kahler: range
    ) -> tuple[CalabiYau, list[Any]]:
        manifold = build()
        if manifold.seed != values["seed"]:  # a copy would compute its cached numbers again
            manifold = replace(manifold, seed=values["seed"])
        values["id"] = manifold.key
        values |= invariants(manifold)
        return manifold, self.plan.job.kahler.classes(manifold, kahler, self.plan.job.seed)

    def _row(
        self, manifold: CalabiYau, moduli: Floats | OutOfScope, position: Position, result: Result, stored: StoredRows
    ) -> Iterator[Position]:
        values = result.values
        if isinstance(moduli, OutOfScope):
            label = self.plan.job.kahler.labels(range(position[-1], position[-1] + 1), own=False)
            values |= {"id": digest(manifold.key, label), **outcome(moduli)}
            return
        values["kahler_moduli"] = [float(modulus) + 0.0 for modulus in moduli]
        values["id"] = digest(manifold.key, rounded(values["kahler_moduli"]))
        try:
            values |= class_volume(manifold, t := np.array(values["kahler_moduli"]))  # which checks the class
        except InputError as error:
            values |= outcome(error)
            return
        row, before = self.pipeline.row(manifold, t, result), stored.by_id.get(values["id"])
        same = before and before.values["kahler_moduli"] == values["kahler_moduli"]
        for number, name in self.pipeline.due(result, before if same else None):
            yield from self._attempt((*position, number), values, partial(self.pipeline.run, name, row, result))

    def _attempt[T](
        self, position: Position, values: dict[str, Any], work: Callable[[], T]
    ) -> Generator[Position, None, T | None]:
        """The result of the work; or None, with the row's outcome in `values`. A fault of the store is waited out.

        An I/O error seldom names its file. One that keeps coming while the store takes writes is the row's own.
        """
        read_errors = 0

        def tried() -> T | None:
            nonlocal read_errors
            try:
                if position in self._fatal:
                    raise CyscanError(self._fatal[position])
                return work()
            except Exception as error:
                if fault := fault_in(error, self.store.folder):
                    ours = str(fault.filename).startswith(f"{self.store.folder}/")
                    read_errors = read_errors + 1 if fault.errno in READ_ERRORS and not ours else 0
                    if read_errors < MOST_READ_ERRORS:
                        raise fault from None
                    self.store.probe()
                if not isinstance(error, OutOfScope):
                    self.store.check()  # with the disk away, a file that is needed is simply not there
                values.update(outcome(error))
                return None

        yield position
        return (yield from self._waiting(position, tried))

    def _waiting[T](self, position: Position, work: Callable[[], T]) -> Generator[Position, None, T]:
        """After a fault the work is done again only once the store takes a write."""

        def again() -> T:
            self.store.probe()
            return work()

        try:
            return work()
        except OSError:
            trials = attempts(again, self.plan.job.patience)
        while True:
            waiting = Waiting(position)
            try:
                waiting.cause = next(trials)
            except StopIteration as done:
                return done.value
            yield waiting
