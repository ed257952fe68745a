"""Group rows and aggregate them. Each shard gives a partial result per group, and those merge in any number."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyscan.analysis.columns import Column, schema_of
from cyscan.analysis.sorting import best, sorted_pieces
from cyscan.errors import InputError, located, suggestion
from cyscan.store.expressions import Terms, named, parsed, split
from cyscan.store.operators import without_nan

FUNCTIONS = ("count", "distinct", "min", "max", "sum", "mean", "std", "median")
_NUMERIC = FUNCTIONS[4:]
_WIDE = pa.decimal128(38, 0)  # Arrow's sums of 64-bit integers wrap around silently

Parts = dict[str, Any]  # arrays with an entry per partial result


class Aggregate:
    """One term such as `count` or `best = min(sigma)`. It passes over empty values and NaN."""

    def __init__(self, term: str, schema: pa.Schema) -> None:
        name, text = named(term)
        match = re.fullmatch(r"count\s*(?:\(\*?\))?|(\w+)\s*\((.+)\)", text, re.DOTALL | re.IGNORECASE)
        if not match or (match[2] and not isinstance(parsed(text), ast.Call)):
            raise InputError(
                f"expected count, or a function of a column such as mean(sigma), not {text[:80]!r}; "
                "combine aggregates in columns"
            )
        self.function, argument = (match[1] or "count").lower(), (match[2] or "").strip()
        if self.function not in FUNCTIONS:
            raise InputError(f"there is no function {self.function!r}; {suggestion(self.function, FUNCTIONS)}")
        self.column = Column(argument or "id", schema)
        plain = f"{self.function}_{self.column.text}" if argument else "count"
        self.name = name or (text if self.column.formula else plain)
        if self.function == "count" and self.column.formula and self.column.type == pa.bool_():
            raise InputError(f"{text[:80]!r} would count the rows in which it is false too; use sum")
        kind = self.column.type if self.function == "count" else self.column.single().type
        if self.function in _NUMERIC and pa.types.is_string(kind):
            raise InputError(f"{argument} is text, which has no {self.function}")
        whole = self.function in ("count", "distinct") or (self.function == "sum" and not pa.types.is_floating(kind))
        self.type = pa.int64() if whole else pa.float64() if self.function in _NUMERIC else kind

    def begun(self, table: pa.Table) -> Parts:
        """Each row as a partial result of its own."""
        values = without_nan(self.column.values(table).combine_chunks())
        count = values.is_valid().cast(pa.int64())
        if self.function in _NUMERIC:
            whole = self.type == pa.int64()
            values = values.cast(pa.int64()).cast(_WIDE) if whole else values.cast(pa.float64(), safe=False)
        match self.function:
            case "count":
                return {"sum": count}
            case "mean" | "std":
                return {"count": count, "total": values.fill_null(0), "squares": np.zeros(len(values))}
            case "median" | "distinct":
                return {"list": _lists(count.to_numpy(), values.drop_null())}
        return {self.function: values}

    def merged(self, parts: Parts, group: np.ndarray, groups: int) -> Parts:
        """`group` numbers the group of each partial result."""
        if "list" in parts:
            lists = parts["list"].combine_chunks()
            items = pa.table({"group": group[pc.list_parent_indices(lists).to_numpy()], "value": lists.flatten()})
            items = items.group_by(["group", "value"]).aggregate([]) if self.function == "distinct" else items
            items = items.sort_by("group")
            return {"list": _lists(np.bincount(items["group"], minlength=groups), items["value"].combine_chunks())}
        if "squares" in parts:  # about each part's own mean, so that a small spread does not cancel away
            count, total, squares = (parts[name].to_numpy() for name in ("count", "total", "squares"))
            counts, totals = (np.bincount(group, values, groups).astype(float) for values in (count, total))
            with np.errstate(invalid="ignore", over="ignore"):
                shift = total / count.clip(1) - (totals / counts.clip(1))[group]
                squares = np.bincount(group, squares + count * shift**2, groups).astype(float)
            return {"count": counts, "total": totals, "squares": squares}
        ((function, values),) = parts.items()
        found = pa.table({"group": group, "value": values}).group_by("group", use_threads=False)
        found = found.aggregate([("value", function)]).sort_by("group")[f"value_{function}"]
        return {function: found if len(group) else pa.nulls(groups, found.type)}

    def result(self, parts: Parts) -> Any:
        match self.function:
            case "count":
                return parts["sum"].fill_null(0)
            case "distinct":
                return pc.list_value_length(parts["list"]).cast(self.type)
            case "median":
                return _medians(parts["list"].combine_chunks())
            case "mean":
                count = parts["count"].to_numpy()
                return pa.array(parts["total"].to_numpy() / count.clip(1), mask=count < 1)
            case "std":
                count = parts["count"].to_numpy()
                return pa.array(np.sqrt(parts["squares"].to_numpy() / (count - 1).clip(1)), mask=count < 2)
        try:
            return next(iter(parts.values())).cast(self.type)
        except pa.ArrowInvalid:
            raise InputError(f"{self.name} does not fit in 64 bits; multiply its argument by 1.0") from None


def _lists(lengths: np.ndarray, values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.concatenate([[0], lengths.cumsum()]), values)


def _medians(lists: pa.Array) -> pa.Array:
    values, lengths = lists.flatten().to_numpy(), pc.list_value_length(lists).to_numpy()
    values = np.append(values[np.lexsort((values, pc.list_parent_indices(lists).to_numpy()))], np.nan)
    starts = lengths.cumsum() - lengths
    return pa.array((values[starts + (lengths - 1) // 2] + values[starts + lengths // 2]) / 2, mask=lengths == 0)


class Grouping:
    """With no keys, all rows are one group. With no aggregates, rows are counted."""

    def __init__(self, group: Terms, aggregate: Terms, schema: pa.Schema) -> None:
        with located("group"):
            self.keys = [Column.of(term, schema).single() for term in split(group)]
        with located("aggregate"):
            self.aggregates = [Aggregate(term, schema) for term in split(aggregate) or ["count"]]
        self.schema = schema_of(
            [(key.name, key.type) for key in self.keys] + [(a.name, a.type) for a in self.aggregates]
        )
        columns = [*self.keys, *(aggregate.column for aggregate in self.aggregates)]
        self.reads = set[str]().union(*(column.reads for column in columns))
        self._order = [(f"key {k}", "ascending") for k in range(len(self.keys))]
        self._nothing = schema.empty_table()

    def partial(self, rows: pa.Table) -> pa.Table:
        keys = {name: without_nan(key.values(rows).combine_chunks()) for (name, _), key in zip(self._order, self.keys)}
        return self._merged(self._joined(keys, [aggregate.begun(rows) for aggregate in self.aggregates]))

    def results(self, partials: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The groups, in the order of their keys. Only the last one of a piece can go on in the next."""
        last, waiting = self.partial(self._nothing), []
        for piece in sorted_pieces(partials, self._order):
            waiting.append(piece)
            if sum(table.nbytes for table in waiting) >= last.nbytes:  # or a growing list would be copied each time
                merged = self._merged(pa.concat_tables([last, *waiting]))
                last, waiting = merged.slice(done := max(0, len(merged) - 1)), []
                yield self._finished(merged.slice(0, done))
        yield self._finished(self._merged(pa.concat_tables([last, *waiting])))

    def _merged(self, table: pa.Table) -> pa.Table:
        if names := [name for name, _ in self._order]:
            found = table.select(names).append_column("row", pa.array(np.arange(len(table))))
            found = best(found.group_by(names, use_threads=False).aggregate([("row", "list")]), self._order)
            rows, group = found["row_list"].combine_chunks(), np.empty(len(table), int)
            group[rows.flatten().to_numpy()] = pc.list_parent_indices(rows).to_numpy()
            keys, groups = {name: found[name] for name in names}, len(found)
        else:
            keys, group, groups = {}, np.zeros(len(table), int), 1
        parts = [one.merged(self._parts(table, k), group, groups) for k, one in enumerate(self.aggregates)]
        return self._joined(keys, parts)

    def _finished(self, table: pa.Table) -> pa.Table:
        values = [aggregate.result(self._parts(table, k)) for k, aggregate in enumerate(self.aggregates)]
        return pa.table([*(table[name] for name, _ in self._order), *values], schema=self.schema)

    @staticmethod
    def _joined(keys: Parts, parts: list[Parts]) -> pa.Table:
        return pa.table(keys | {f"{k} {name}": values for k, one in enumerate(parts) for name, values in one.items()})

    @staticmethod
    def _parts(table: pa.Table, k: int) -> Parts:
        return {name.split()[1]: table[name] for name in table.column_names if name.startswith(f"{k} ")}
