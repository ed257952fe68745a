"""Hand on the answer to a query: to pandas, or piece by piece to a file. Arrow turns whole columns into text."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cyscan.errors import InputError, suggestion
from cyscan.store.folders import local_path, published

if TYPE_CHECKING:
    import pandas

BATCH_ROWS = 8192


def frame(table: pa.Table) -> "pandas.DataFrame":
    """Whole numbers and truth values stay so where some are missing, and lists are Python's."""
    import pandas

    lists = [field.name for field in table.schema if pa.types.is_list(field.type)]
    kinds = {pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
    columns = dict(table.drop_columns(lists).to_pandas(types_mapper=kinds.get).items())
    for name in lists:
        distinct, places = _runs(table[name].combine_chunks())
        columns[name] = pandas.Series(np.fromiter(distinct.to_pylist(), object, len(distinct))[places], dtype=object)
    return pandas.DataFrame({name: columns[name] for name in table.column_names}, copy=False)


def _runs(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The lists without repeats in a row, and where each went. All rows of a geometry have its rays and cones."""
    if "int64" not in str(lists.type):
        return lists, np.arange(len(lists))
    runs = pc.run_end_encode(lists)
    return runs.values, np.repeat(np.arange(len(runs.values)), np.diff(runs.run_ends.to_numpy(), prepend=0))


def write_json(tables: Iterable[pa.Table], schema: pa.Schema, out: IO[bytes]) -> None:
    labels = [f"{', ' if k else '{'}{json.dumps(name)}: " for k, name in enumerate(schema.names)]
    out.write(b"[")
    for index, batch in enumerate(_batches(tables)):
        parts = [part for label, column in zip(labels, batch.columns) for part in (label, as_json(column))]
        out.write(b",\n" * bool(index) + _text(_joined(*parts, "}"), ",\n"))
    out.write(b"]\n")


def write_csv(tables: Iterable[pa.Table], schema: pa.Schema, out: IO[bytes]) -> None:
    out.write((",".join(_cells(pa.array(schema.names)).to_pylist()) + "\n").encode())
    for batch in _batches(tables):
        lines = pc.binary_join_element_wise(*map(_cells, batch.columns), ",", null_handling="replace")
        out.write(_text(pc.if_else(pc.equal(lines, ""), '""', lines), "\n") + b"\n")  # readers pass over blank lines


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, out: IO[bytes]) -> None:
    with pq.ParquetWriter(out, schema, compression="zstd") as writer:
        for table in filter(len, tables):
            writer.write_table(table)


WRITERS = {"csv": write_csv, "json": write_json, "parquet": write_parquet}


def format_of(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in WRITERS:
        raise InputError(f"the ending of {path} names no format; {suggestion(suffix, WRITERS)}")
    return suffix


@contextmanager
def new_file(path: str | os.PathLike[str], replace: bool = False) -> Iterator[IO[bytes]]:
    """A file that appears only once it is whole."""
    target = local_path(path)
    if target.exists() and not replace:
        raise InputError(f"{target} already exists")
    if not target.absolute().parent.is_dir():
        raise InputError(f"there is no folder {target.parent}")
    with published(target, target.parent) as draft, draft.open("wb") as out:
        yield out


def _batches(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    return (batch for table in tables for batch in table.to_batches(BATCH_ROWS) if len(batch))


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _text(lines: pa.Array, separator: str) -> bytes:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), separator)[0].as_buffer().to_pybytes()


def _plain(values: pa.Array) -> pa.Array:
    """Numbers and truth values. A real number has the fewest digits that give it back, and still looks real."""
    text = values.cast(pa.string())
    if pa.types.is_floating(values.type):
        text = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), _joined(text, ".0"), text)
    return text


def as_json(values: pa.Array) -> pa.Array:
    """The text of each value."""
    if pa.types.is_list(values.type):
        values, places = _runs(values)
        starts = pc.subtract(values.offsets, values.offsets[0])
        items = as_json(values.values[values.offsets[0].as_py() : values.offsets[-1].as_py()])
        lists = pa.ListArray.from_arrays(starts, items, mask=values.is_null())
        text = _joined("[", pc.binary_join(lists, ", "), "]").take(places)
    elif pa.types.is_string(values.type):
        if pc.any(pc.match_substring_regex(values, r'[^ -~]|["\\]')).as_py():
            return pa.array(map(json.dumps, values.to_pylist()), pa.string())
        text = _joined('"', values, '"')
    else:
        text = _plain(pc.if_else(pc.is_finite(values), values, None) if pa.types.is_floating(values.type) else values)
    return text.fill_null("null")


def _cells(values: pa.Array) -> pa.Array:
    if pa.types.is_list(values.type):
        text = pc.if_else(values.is_valid(), as_json(values), None)
        if "string" not in str(values.type):
            return pc.if_else(pc.match_substring(text, ","), _joined('"', text, '"'), text)
    elif pa.types.is_string(values.type):  # a spreadsheet would run text that starts like a formula
        text = pc.if_else(pc.match_substring_regex(values, r"^[\s\pZ\pC]*[=+\-@]"), _joined("'", values), values)
    else:
        return _plain(values)
    quoted = _joined('"', pc.replace_substring(text, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), quoted, text)
