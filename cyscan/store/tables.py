"""One shard of a table, as a Parquet file with checksums."""

import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cyscan.errors import InputError, StoreError

_TYPES = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "str": pa.string()}


def type_name(annotation: Any) -> str:
    """
    >>> type_name(list[list[int]])
    'list[list[int]]'
    """
    if typing.get_origin(annotation) is list:
        return f"list[{type_name(*typing.get_args(annotation))}]"
    if annotation not in (bool, int, float, str):
        raise InputError(f"a column holds bool, int, float, str or lists of them, not {annotation!r}")
    return annotation.__name__


def schema_of(columns: Mapping[str, str]) -> pa.Schema:
    def arrow(name: str) -> pa.DataType:
        return _TYPES.get(name) or pa.list_(arrow(name[len("list[") : -1]))

    return pa.schema({column: arrow(name) for column, name in columns.items()})


def checked(name: str, value: Any, kind: str) -> Any:
    """The value, if its column can hold it without loss."""
    try:
        return pa.array([value]).cast(schema_of({name: kind}).types[0])[0].as_py()
    except (pa.ArrowException, OverflowError):
        raise InputError(f"the column {name} holds {kind}, not {value!r:.80}") from None


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> None:
    pq.write_table(pa.Table.from_pylist(rows, schema), path, compression="zstd", write_page_checksum=True)


def read_rows(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise StoreError(f"{path} is damaged; delete it and run the job again ({error})") from None
