"""Write the answer to a query, piece by piece."""

import csv
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from cyscan.plain import json_text


def rows_of(tables: Iterable[pa.Table]) -> Iterator[dict[str, Any]]:
    return (row for table in tables for batch in table.to_batches(1024) for row in batch.to_pylist())


def write_json(tables: Iterable[pa.Table], out: IO[str]) -> None:
    out.write("[")
    for index, row in enumerate(rows_of(tables)):
        out.write(",\n" * bool(index) + json_text(row))
    out.write("]\n")


def write_csv(tables: Iterable[pa.Table], schema: pa.Schema, out: IO[str]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, schema.names))
    writer.writerows(map(_cell, row.values()) for row in rows_of(tables))


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return json_text(value) if isinstance(value, list) else value


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, out: IO[bytes]) -> None:
    with pq.ParquetWriter(out, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)
