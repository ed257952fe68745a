"""Turn shards into rows. A worker goes step by step, so that the driver knows where it was if it hangs or dies."""

import errno
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from cyscan.errors import CyscanError, InputError, OutOfScope, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.description import class_volume, invariants
from cyscan.identity import digest
from cyscan.scan.entries import Entry
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.stages import Row
from cyscan.store.study import MAIN, StudyStore
from cyscan.store.tables import checked

STEP_SECONDS = 1.0
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ESTALE)

Position = tuple[int, ...]  # an entry; or an entry and a manifold of it; or those and a Kahler point
Tables = dict[str, list[dict[str, Any]]]


class Worker:
    def __init__(self, plan: Plan, store: StudyStore) -> None:
        self.plan, self.store, self.stages = plan, store, plan.stages()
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
                if self._careful or time.monotonic() > until:
                    return position
        except StopIteration as finished:
            return finished.value

    def _compute(self, shard: Shard) -> Generator[Position, None, Counter[str]]:
        tables: Tables = defaultdict(list)
        for number, entry in enumerate(shard.entries):
            yield from self._entry(entry, (number,), shard.kahler, tables)
        yield ()
        self.store.write_shard(shard.index, tables)
        return Counter(row["status"] for row in tables[MAIN])

    def _entry(self, entry: Entry, position: Position, kahler: range, tables: Tables) -> Iterator[Position]:
        """A fault before the Kahler points is one row, in the shard that has the first of them."""
        yield position
        manifolds, values = [], {"id": digest(entry.content, entry.columns), "source": entry.source, **entry.columns}
        with _outcome(values):
            self._check(position)
            manifolds = list(entry.manifolds())
        if values["status"] != "ok" and kahler.start == 0:
            tables[MAIN].append(values)
        for number, (manifold, columns) in enumerate(manifolds):
            yield (place := (*position, number))
            classes, values = [], {"id": manifold.key, "source": entry.source, **columns}
            with _outcome(values):
                self._check(place)
                values |= invariants(manifold)
                classes = self.plan.job.kahler.classes(manifold, kahler, self.plan.job.seed)
            if values["status"] != "ok" and kahler.start == 0:
                tables[MAIN].append(values)
            for index, moduli in zip(kahler, classes):
                yield (*place, index)
                moduli = [float(modulus) + 0.0 for modulus in moduli]
                identity = digest(manifold.key, [f"{modulus:.9e}" for modulus in moduli])
                tables[MAIN].append(row := values | {"id": identity, "kahler_index": index, "kahler_moduli": moduli})
                with _outcome(row):
                    self._check((*place, index))
                    self._run_stages(manifold, row, tables)

    def _check(self, position: Position) -> None:
        if position in self._fatal:
            raise CyscanError(self._fatal[position])

    def _run_stages(self, manifold: CalabiYau, values: dict[str, Any], tables: Tables) -> None:
        t = manifold.kahler_class(values["kahler_moduli"])
        values |= class_volume(manifold, t)
        row = Row(manifold, t, self.plan.job.seed, MappingProxyType(values), self.store, self.plan.options)
        for name, stage in self.stages.items():
            if not isinstance(result := stage.function(row, **self.plan.options[name]), Mapping):
                raise InputError(f"{name}: a stage returns a dictionary of its columns, not {result!r:.80}")
            own = {column: value for column, value in result.items() if column not in stage.tables}
            values |= own if ":" not in name else self._checked(name, own, stage.columns, MAIN)
            link = {column: values.get(column) for column in self.plan.links}
            for table, columns in stage.tables.items():
                tables[table] += [link | self._checked(name, more, columns, table) for more in result.get(table, ())]

    def _checked(
        self, stage: str, values: Mapping[str, Any], declared: Mapping[str, Any], table: str
    ) -> dict[str, Any]:
        with located(stage):
            if unknown := values.keys() - declared.keys():
                raise InputError(f"the column {min(unknown)!r} is not declared")
            return {name: checked(name, value, self.plan.tables[table][name]) for name, value in values.items()}


@contextmanager
def _outcome(values: dict[str, Any]) -> Iterator[None]:
    """Record what happens inside as the row's status. A fault of the disk is not the row's, and stops the scan."""
    try:
        yield
        values["status"] = "ok"
    except CyscanError as error:
        values |= {
            "status": "skipped" if isinstance(error, OutOfScope) else "failed",
            "reason": " ".join(str(error).split()),
        }
    except Exception as error:
        if isinstance(error, OSError) and error.errno in DISK_ERRORS:
            raise
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
        values |= {"status": "failed", "reason": reason[:1000], "traceback": traceback.format_exc()}
