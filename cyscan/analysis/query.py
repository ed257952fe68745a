"""Filter, group, sort and cut a table, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from cyscan.analysis.columns import Column, schema_of
from cyscan.analysis.groups import Grouping
from cyscan.analysis.shards import Batch, batched, over_batches
from cyscan.analysis.sorting import best, sorted_pieces
from cyscan.errors import InputError, located
from cyscan.store.expressions import Terms, checked_limit, directed, known_as, split
from cyscan.store.filters import Condition
from cyscan.store.operators import without_nan
from cyscan.store.study import MAIN, StudyStore

FEW = 1000  # up to this limit, a sort first finds the shards that hold its answer

Reader = Callable[[Sequence[str]], pa.Table]  # these columns of some rows


class Query:
    """A sort key sorts downwards after a minus sign, or before `desc`. Empty values come last.

    With `group` or `aggregate`, `where` picks the rows that go in, and `having`, `columns` and `sort` see the groups.
    """

    def __init__(
        self,
        store: StudyStore,
        table: str = MAIN,
        where: str | None = None,
        columns: Terms = None,
        sort: Terms = None,
        limit: int | None = None,
        group: Terms = None,
        aggregate: Terms = None,
        having: str | None = None,
    ) -> None:
        self.store, self.name = store, known_as(table, store.header["tables"]) or table
        self.limit, schema = checked_limit(limit), store.schema(self.name)
        if not schema.names:
            raise InputError(f"{store.folder} holds one training, and no rows")
        with located("where"):
            self.where = self._kept = Condition(where, schema) if where and where.strip() else None
        self.grouping = Grouping(group, aggregate, schema) if split(group) or split(aggregate) else None
        scope = ""
        if self.grouping:
            schema = self.grouping.schema
            scope = f" (the groups have only {', '.join(schema.names):.200}; aggregate adds more, and NAME = names one)"
            with located(f"having{scope}"):
                self._kept = Condition(having, schema) if having else None
        elif having:
            raise InputError("having picks among groups, and there are none; use where for rows")
        with located(f"columns{scope}"):
            terms = (one for term in split(columns) or ["*"] for one in (schema.names if term == "*" else [term]))
            self._columns = [Column.of(term, schema) for term in dict.fromkeys(terms)]
            self.schema = schema_of([(column.name, column.type) for column in self._columns])
        self._keys: list[Column] = []
        self._order: list[tuple[str, str]] = []
        renamed = {column.name: column for column in self._columns}
        with located(f"sort{scope}"):
            for text, downwards in map(directed, split(sort)):
                key = renamed.get(known_as(text, renamed) or "") or Column.of(text, schema)
                self._keys.append(key.single())
                self._order.append((f"key {len(self._order)}", "descending" if downwards else "ascending"))

    def batches(self) -> Iterator[pa.Table]:
        """The answer in pieces, from the shards that are finished now."""
        batches = batched(self.store, [self.name], self.store.finished_shards())
        if self.grouping:
            groups = self.grouping.results(over_batches(partial(self._partial, self.grouping), batches))
            pieces: Iterator[pa.Table] = map(self._among, groups)
        else:
            if self._order and self.limit is not None and self.limit <= FEW:
                leaders = sorted_pieces(over_batches(self._leaders, batches), self._order, self.limit)
                shards = sorted({shard for piece in leaders for shard in piece["shard"].to_pylist()})
                batches = batched(self.store, [self.name], shards)
            pieces = over_batches(self.read, batches)
        return (piece.select(self.schema.names) for piece in sorted_pieces(pieces, self._order, self.limit))

    def table(self) -> pa.Table:
        return pa.concat_tables([self.schema.empty_table(), *self.batches()])

    def read(self, shards: Sequence[int]) -> pa.Table:
        """The matching rows of these shards, with their sort keys."""
        return self._answer(Batch(self.store, self.name, shards).read)

    def _among(self, groups: pa.Table) -> pa.Table:
        return self._answer(lambda columns: groups)

    def _leaders(self, shards: Sequence[int]) -> pa.Table:
        places = self._places((batch := Batch(self.store, self.name, shards)).read)
        return places.append_column("shard", pa.array(batch.shard_of_row).take(places["place"]))

    def _partial(self, grouping: Grouping, shards: Sequence[int]) -> pa.Table:
        reads = grouping.reads | (self.where.columns if self.where else set())
        rows = Batch(self.store, self.name, shards).read(sorted(reads))
        return grouping.partial(rows.filter(self.where.values(rows)) if self.where else rows)

    def _places(self, read: Reader) -> pa.Table:
        """Where the rows that can be in the answer are, with their sort keys."""
        table = read(sorted(_reads(self._keys) | (self._kept.columns if self._kept else set())))
        keys = {name: without_nan(key.values(table)) for (name, _), key in zip(self._order, self._keys)}
        places = pa.table({"place": np.arange(len(table))} | keys)
        places = places.filter(self._kept.values(table)) if self._kept else places
        return places if self.limit is None else best(places, self._order, self.limit)

    def _answer(self, read: Reader) -> pa.Table:
        """The other columns are decoded only if some row matches."""
        places, values = self._places(read), self.schema.empty_table().columns
        if len(places):
            rows = read(sorted(_reads(self._columns)))
            rows = rows.take(places["place"]) if self._kept or self.limit is not None else rows
            values = [column.values(rows) for column in self._columns]
        return pa.table(dict(zip(self.schema.names, values)) | {name: places[name] for name, _ in self._order})


def _reads(columns: Sequence[Column]) -> set[str]:
    return set[str]().union(*(column.reads for column in columns))
