"""Filter, sort and cut a table. Dask reads its shards side by side, a window at a time."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from cyscan.errors import InputError, located, suggestion
from cyscan.store.filters import Formula
from cyscan.store.study import MAIN, StudyStore
from cyscan.store.tables import open_rows

WINDOW = 16  # shards in memory at once


class Query:
    """`sort` holds expressions; one that starts with a minus sign sorts downwards. Empty values come last."""

    def __init__(
        self,
        store: StudyStore,
        table: str = MAIN,
        where: str | None = None,
        columns: Sequence[str] | None = None,
        sort: Sequence[str] = (),
        limit: int | None = None,
    ) -> None:
        schema = store.schema(table)
        self.store, self.name = store, table
        self.columns, self.limit = list(dict.fromkeys(columns or schema.names)), limit
        if unknown := [name for name in self.columns if name not in schema.names]:
            raise InputError(f"there is no column {unknown[0]!r}; {suggestion(unknown[0], schema.names)}")
        if limit is not None and limit < 0:
            raise InputError(f"the limit cannot be negative, as {limit} is")
        with located("where"):
            self.where = Formula(where, schema) if where else None
            if self.where and self.where.type != pa.bool_():
                raise InputError(f"{where!r} is not a condition")
        with located("sort"):
            self.keys = [
                Formula(key.removeprefix("-") if key.lstrip("-").isidentifier() else key, schema) for key in sort
            ]
            if nested := [key for key, formula in zip(sort, self.keys) if pa.types.is_list(formula.type)]:
                raise InputError(f"{nested[0]} is a list; sort by one of its entries, such as {nested[0]}[0]")
        downwards = [key.startswith("-") and key.lstrip("-").isidentifier() for key in sort]
        self.order = [(f"key {k}", "descending" if down else "ascending") for k, down in enumerate(downwards)]
        self.schema = pa.schema([schema.field(name) for name in self.columns])

    def paths(self) -> list[Path]:
        return [self.store.shard_path(shard, self.name) for shard in self.store.finished_shards()]

    def read(self, path: Path) -> pa.Table:
        """One shard's matching rows, with their sort keys. Its other columns are decoded only if some row matches."""
        formulas = [*self.keys, *filter(None, [self.where])]
        file = open_rows(path)
        table = file.read(sorted({"id"}.union(*(formula.columns for formula in formulas))), use_threads=False)
        places = pa.table(
            {"place": np.arange(len(table))} | {key: f.values(table) for (key, _), f in zip(self.order, self.keys)}
        )
        places = self._best(places.filter(self.where.values(table)) if self.where else places)
        rows = file.read(self.columns, use_threads=False) if len(places) else self.schema.empty_table()
        rows = rows.take(places["place"])
        return pa.table({name: rows[name] for name in self.columns} | {key: places[key] for key, _ in self.order})

    def _best(self, table: pa.Table) -> pa.Table:
        return (table.sort_by(self.order) if self.order else table).slice(0, self.limit)

    def batches(self) -> Iterator[pa.Table]:
        """The answer in pieces. Only a sort with no limit holds all of it."""
        import dask

        paths = self.paths()
        windows = (paths[start : start + WINDOW] for start in range(0, len(paths), WINDOW))
        tasks = ([dask.delayed(self.read, pure=False)(path) for path in window] for window in windows)
        pieces = itertools.chain.from_iterable(dask.compute(*window, scheduler="threads") for window in tasks)
        if self.order:
            kept: list[pa.Table] = []
            for piece in pieces:
                kept = [*kept, piece] if self.limit is None else [self._best(pa.concat_tables([*kept, piece]))]
            yield from [self._best(pa.concat_tables(kept)).select(self.columns)] if kept else ()
            return
        left = self.limit
        for piece in pieces:
            yield (piece := piece.slice(0, left))
            if left is not None and (left := left - len(piece)) == 0:
                return

    def table(self) -> pa.Table:
        return pa.concat_tables([self.schema.empty_table(), *self.batches()])
