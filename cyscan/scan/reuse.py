"""The rows that a study already has, as a worker uses them again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cyscan.errors import StoreError
from cyscan.store.study import MAIN, StudyStore


@dataclass
class Result:
    """A row of the main table with its bookkeeping, and its rows in the other tables."""

    values: dict[str, Any]
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """A shard that was set aside, and what a new one can take from it."""

    store: StudyStore
    index: int
    kahler: Sequence[int]  # the indices there of the points that are wanted
    complete: bool  # it has all of them, at the same indices
    stages: frozenset[str]  # whose results still hold
    retry: bool  # its failures are to be tried again
    lost: frozenset[str]  # parts that were damaged: the rows that used them are done again


class StoredRows:
    """`by_id` has single rows. `by_entry` has all the rows of an entry, so that it need not even be built."""

    def __init__(self, study: StudyStore, sources: Sequence[Source], families: Sequence[int]) -> None:
        self.by_id: dict[str, Result | None] = {}
        self.by_entry: dict[str, list[Result | None]] = {}
        for source in sources:
            try:
                rows = _read(source, families)
            except StoreError:  # its rows are computed again, unless the whole study is away
                study.check()
                continue
            whole: dict[str, dict[Any, Result | None]] = defaultdict(dict)  # a job may list an entry twice
            for row in rows:
                values, usable = row.values, _usable(row, source)
                self.by_id.setdefault(values["id"], usable)
                whole[values["_entry"]].setdefault((values["_member"], values["kahler_index"]), usable)
            if source.complete:
                self.by_entry = {key: list(found.values()) for key, found in whole.items()} | self.by_entry


def _read(source: Source, families: Sequence[int]) -> list[Result]:
    table = source.store.open_shard(source.index).read(use_threads=False)
    indices = pc.fill_null(table["kahler_index"], 0)  # a fault before the Kahler points goes with the first
    cut_short = pc.and_(pc.equal(table["status"], "failed"), pc.is_null(table["kahler_moduli"]))
    wanted = pc.and_(
        pc.is_in(table["_family"], pa.array(families, pa.int64())),
        pc.or_(pc.is_in(indices, pa.array(source.kahler, pa.int64())), cut_short),
    )
    places = pc.indices_nonzero(wanted) if len(table) else pa.array([], pa.int64())
    rows = dict(zip(places.to_pylist(), map(Result, table.take(places).to_pylist())))
    for name in source.store.header["tables"].keys() - {MAIN}:
        table = source.store.open_shard(source.index, name).read(use_threads=False)
        for values in table.filter(pc.is_in(table["_row"], places.cast(pa.int64()))).to_pylist():
            rows[values["_row"]].tables.setdefault(name, []).append(values)
    return list(rows.values())


def _usable(row: Result, source: Source) -> Result | None:
    """The row, with its bookkeeping cut down to what still holds."""
    values = row.values
    cut_short = values["status"] == "failed" and values["kahler_moduli"] is None
    if cut_short and (values["kahler_index"] or 0 not in source.kahler):  # it stood for other points than these
        return None
    retried = source.retry and values["status"] == "failed"
    if not source.lost.isdisjoint(values["_parts"].split()) or (retried and values["_stopped"] is None):
        return None
    values["_done"] = " ".join(stage for stage in values["_done"].split() if stage in source.stages)
    if values["_stopped"] is not None and (retried or values["_stopped"] not in source.stages):
        values |= {"status": "ok", "_stopped": None}
    return row
