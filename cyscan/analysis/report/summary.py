"""All that a report needs, from one pass over a study.

A summary is a few small tables. Each has a way to shrink that gives the same whether it is applied once to all rows or
again and again to parts, so memory does not grow with the study. An `id` is a hash, so the rows with the lowest ones
are a uniform sample.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyscan.analysis.export import as_json
from cyscan.analysis.report.quantities import Quantities
from cyscan.analysis.shards import Batch, batched, over_batches
from cyscan.analysis.sorting import best
from cyscan.identity import digest
from cyscan.store.study import MAIN, StudyStore

SAMPLE = 20_000  # values of each quantity
CONE_POINTS = 1500  # classes of one geometry
CONES = 3  # geometries with each of 1, 2, 3 and more moduli
CURVES = 60  # of each table
LISTED = 12  # rows of each further table
EXTREMES = 5
REASONS = 10_000

GEOMETRY = ("source", "triangulation", "depth", "seed", "parameter_re", "parameter_im")
_DRAWN = ("source", "configuration", "kahler_moduli", "mori_generators")
_QUOTIENT = ("source", "group", "smooth", "h11", "h21")
_NUMBER = r"[-+]?\b\d+(\.\d*)?(e[-+]?\d+)?"

Summary = dict[str, pa.Table]


def summarise(store: StudyStore, shards: Sequence[int]) -> Summary:
    function = partial(_of_shards, store, Quantities(store.schema()))
    summary = function([])
    parts = over_batches(function, batched(store, store.header["tables"], shards))
    for window in itertools.batched(parts, 8):
        summary = {name: _shrunk(name, pa.concat_tables(one[name] for one in (summary, *window))) for name in summary}
    return summary


def _of_shards(store: StudyStore, quantities: Quantities, shards: Sequence[int]) -> Summary:
    def read(table: str, wanted: set[str]) -> pa.Table:
        empty = store.schema(table).append(pa.field("_done", pa.string())).empty_table()
        names = [name for name in empty.column_names if name in wanted]
        return Batch(store, table, shards).read(names) if shards else empty.select(names)

    texts = {"id", "status", "reason", "fingerprint", "metric_key", "model", "verdict", "_done"}
    parts = _of_main(read(MAIN, quantities.reads | texts | {*GEOMETRY, *_DRAWN}), quantities)
    for table in store.header["tables"].keys() - {MAIN}:
        rows = read(table, {field.name for field in store.schema(table) if not pa.types.is_list(field.type)})
        if table == "quotients" and {*_QUOTIENT, "action"} <= set(rows.column_names):
            actions = pa.array(map(digest, rows["action"].to_pylist()), pa.string())
            parts["actions"] = rows.select(_QUOTIENT).append_column("action", actions)
        else:
            parts[f"listed {table}"], parts[f"counts {table}"] = rows, pa.table({"count": [len(rows)]})
            parts |= _fits(table, rows)
    return {name: _shrunk(name, table) for name, table in parts.items()}


def _of_main(rows: pa.Table, quantities: Quantities) -> Summary:
    is_ok = pc.field("status") == "ok"
    bad = _counted(rows, "status", "reason", "source").filter(~is_ok)
    ok = rows.filter(is_ok) if len(bad) else rows
    kind = pc.replace_substring_regex(pc.utf8_slice_codeunits(bad["reason"], 0, 2000), _NUMBER, "#")
    first = (pc.field("kahler_index") == 0) | pc.field("kahler_index").is_null()
    threefolds = _counted(rows, "h11", "h21", "dimension", "kahler_index").filter(first)
    numbers = quantities.of(ok)
    rank = pc.binary_join_element_wise("0x", pc.utf8_slice_codeunits(ok["id"], 0, 15), "").cast(pa.int64())
    sample = pa.table({"id": rank} | numbers)
    parts = {
        "counts coverage": _counted(rows, "h11", "status"),
        "counts stages": _counted(rows, "_done"),
        "counts hodge": threefolds.filter(pc.field("dimension") == 3).select(["h11", "h21", "count"]).drop_null(),
        "reasons": bad.append_column("kind", pc.replace_substring_regex(kind, r"#(, #)+", "#")),
        "statistics": _statistics({name: numbers[name] for name in quantities.names}),
        "sample": sample,
        "cones": _cone_rows(ok, sample),
        **_fits(MAIN, ok),
    }
    if "verdict" in rows.column_names:
        parts["counts verdicts"] = _counted(ok, "verdict")
    if {"sigma", "sigma_err", "volume_ratio"} <= set(rows.column_names):
        fitted = ok.filter(pc.field("sigma").is_valid())
        parts |= {"lowest": fitted, "highest": fitted}
    return parts


def _counted(rows: pa.Table, *names: str) -> pa.Table:
    return rows.select(names).append_column("count", pa.repeat(1, len(rows)))


def _fits(table: str, rows: pa.Table) -> Summary:
    if "metric_key" not in rows.column_names:
        return {}
    names = [name for name in ("metric_key", "h11", "model", "fit", "group") if name in rows.column_names]
    return {f"fits {table}": rows.select(names).filter(pc.field("metric_key").is_valid())}


def _statistics(numbers: dict[str, np.ndarray]) -> pa.Table:
    known = {name: values[~np.isnan(values)] for name, values in numbers.items() if not np.isnan(values).all()}
    functions: dict[str, Callable] = {"count": len, "sum": np.sum, "min": np.min, "max": np.max}
    found = {name: pa.array(map(function, known.values()), pa.float64()) for name, function in functions.items()}
    return pa.table({"name": pa.array(known, pa.string())} | found)


def _cone_rows(ok: pa.Table, numbers: pa.Table) -> pa.Table:
    """Where a job fits metrics, only the rows that have one.

    Labels alone do not tell manifolds apart: the representations of a CICY at one depth have the same.
    """
    columns = [ok[name] for name in (*GEOMETRY, "configuration", "fingerprint") if name in ok.column_names]
    texts = (as_json(column.combine_chunks()) for column in (*columns, pc.list_value_length(ok["kahler_moduli"])))
    rows = numbers.append_column("the geometry", pc.binary_join_element_wise(*texts, " "))
    for name in _DRAWN:
        rows = rows.append_column(name, ok[name]) if name in ok.column_names else rows
    return rows.filter(pc.is_finite(rows["sigma"])) if "sigma" in rows.column_names else rows


def _shrunk(name: str, table: pa.Table) -> pa.Table:
    match name.partition(" ")[0]:
        case "counts":
            return _reduced(table, count="sum")
        case "reasons":
            kinds = _reduced(table, count="sum", reason="first", source="first")
            return best(kinds, [("count", "descending"), ("kind", "ascending")], REASONS)
        case "statistics":
            return _reduced(table, count="sum", sum="sum", min="min", max="max")
        case "actions":
            return _reduced(table)
        case "sample":
            return _sampled(table)
        case "cones":
            return _first_cones(table)
        case "fits":
            return best(table, [("metric_key", "ascending")], CURVES)
        case "lowest" | "highest":
            return best(table, [("sigma", "ascending" if name == "lowest" else "descending")], EXTREMES)
    return table.take(np.arange(min(len(table), LISTED)))


def _reduced(table: pa.Table, **functions: str) -> pa.Table:
    """Grouped by the other columns."""
    keys = [name for name in table.column_names if name not in functions]
    found = table.group_by(keys, use_threads=False).aggregate(list(functions.items()))
    return found.rename_columns([*keys, *functions]).select(table.column_names)


def _sampled(table: pa.Table) -> pa.Table:
    """By `id`, the rows that hold the first values of any column: one that few rows have keeps all of them."""
    order, wanted = np.argsort(table["id"].to_numpy(), kind="stable"), np.zeros(len(table), bool)
    for column in table.columns:
        wanted[np.flatnonzero(~np.isnan(column.to_numpy())[order])[:SAMPLE]] = True
    return table.take(order[wanted])


def _first_cones(table: pa.Table) -> pa.Table:
    moduli, geometry = pc.list_value_length(table["kahler_moduli"]).to_numpy().clip(max=4), table["the geometry"]
    chosen = itertools.chain.from_iterable(geometry.filter(moduli == count).unique()[:CONES] for count in range(1, 5))
    ids, kept = table["id"].to_numpy(), [np.zeros(0, int)]
    for one in chosen:
        rows = np.flatnonzero(pc.equal(geometry, one).to_numpy())
        kept.append(rows[np.argsort(ids[rows], kind="stable")[:CONE_POINTS]])
    return table.take(np.concatenate(kept))
