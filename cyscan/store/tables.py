"""One shard of a table, as a Parquet file with a checksum."""

import json
import typing
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cyscan.errors import InputError, StoreError
from cyscan.store.places import Place

CHOICES = b"choices"  # in a field's metadata: all the words that a column of text can hold

_TYPES = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "str": pa.string()}
_SEAL = b"crc32:"  # and eight digits. Parquet's own checksums leave out the footer and the headers of the pages
_BLANK = b"00000000"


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
    """The value, if its column can hold it without loss. Whole and real numbers convert, and nothing else does."""
    if value is None or (type(value) in (bool, float) and type(value).__name__ == kind):
        return value
    try:
        given = pa.array([value.tolist() if hasattr(value, "tolist") else value])
        wanted = schema_of({name: kind}).types[0]
        if _family(given.type) in (pa.null(), _family(wanted)):
            return given.cast(wanted)[0].as_py()
    except (pa.ArrowException, OverflowError, ValueError):
        pass
    raise InputError(f"the column {name} holds {kind}, not {value!r:.80}")


def _family(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return _family(kind.value_type)
    return pa.float64() if pa.types.is_integer(kind) or pa.types.is_floating(kind) else kind


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], schema: pa.Schema, note: Mapping[str, Any]) -> None:
    """The footer holds the note, and the CRC-32 of the whole file, taken with zeros in place of its own digits."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
        writer.write_table(pa.Table.from_pylist(rows, schema))
        writer.add_key_value_metadata({"cyscan.shard": json.dumps(note)})
        writer.add_key_value_metadata({"cyscan": _SEAL + _BLANK})
    data = bytearray(sink.getvalue())
    digits, crc = _seal(data)
    data[digits] = crc
    path.write_bytes(data)


def _seal(data: bytes | bytearray) -> tuple[slice, bytes]:
    """Where the checksum's digits are, and what they should be."""
    start, view = data.rfind(_SEAL) + len(_SEAL), memoryview(data)
    crc = zlib.crc32(view[start + len(_BLANK) :], zlib.crc32(_BLANK, zlib.crc32(view[:start])))
    return slice(start, start + len(_BLANK)), b"%08x" % crc


def open_rows(path: Place) -> pq.ParquetFile:
    """The file, once its checksum has been verified."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise StoreError(f"{path} is missing; run the job again to recompute it") from None
    digits, crc = _seal(data)
    if data[digits] != crc:
        raise StoreError(f"{path} is damaged; run the job again to recompute it")
    return pq.ParquetFile(pa.BufferReader(data))


def note_of(file: pq.ParquetFile) -> dict[str, Any]:
    return json.loads(file.metadata.metadata[b"cyscan.shard"])
