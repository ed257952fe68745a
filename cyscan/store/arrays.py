"""Zarr groups of arrays with checksums. The group's own metadata is written last, and marks it complete."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from cyscan.errors import InputError, StoreError
from cyscan.identity import digest
from cyscan.sampling.options import BLOCK_POINTS
from cyscan.store.folders import FORMAT, check_format

MISSING_INTEGER = -(2**63)


def create_array(folder: Path, name: str, shape: tuple[int, ...], dtype: Any) -> zarr.Array:
    """A missing chunk reads as the fill value, so that is one which no data has."""
    return zarr.create_array(
        folder / name,
        shape=shape,
        dtype=dtype,
        chunks=tuple(max(1, min(length, BLOCK_POINTS)) for length in shape),
        fill_value=MISSING_INTEGER if np.dtype(dtype).kind == "i" else np.nan,
        compressors=[Crc32cCodec()],
    )


def write_group(folder: Path, kind: str, attributes: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    for name, values in arrays.items():
        create_array(folder, name, values.shape, values.dtype)[...] = values
    attributes = {"format": FORMAT, "kind": kind, **attributes}
    zarr.create_group(folder, attributes={**attributes, "checksum": _checksum(folder, attributes)})


def _checksum(folder: Path, attributes: Mapping[str, Any]) -> str:
    """Zarr's own checksums cover chunks, and not the JSON that holds the report and describes the arrays."""
    return digest(attributes, {path.parent.name: path.read_text() for path in folder.glob("*/zarr.json")})


class Group:
    """A complete group of the given kind, for reading."""

    def __init__(self, path: str | os.PathLike[str], kind: str) -> None:
        self.folder = Path(path).expanduser()
        if not (self.folder / "zarr.json").is_file():
            raise InputError(f"{self.folder} holds no stored {kind}")
        with self._guarded():
            self._group = zarr.open_group(self.folder, mode="r")
            self.attributes: dict[str, Any] = dict(self._group.attrs)
        if self.attributes.get("kind") != kind:
            raise InputError(f"{self.folder} holds {self.attributes.get('kind', 'other data')}, not {kind}")
        check_format(self.attributes.get("format"), self.folder)
        with self._guarded():
            if self.attributes.pop("checksum", None) != _checksum(self.folder, self.attributes):
                raise ValueError("its metadata does not match its checksum")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name, slice(None))

    def read(self, name: str, rows: slice) -> np.ndarray:
        with self._guarded():
            values = np.asarray(self._group[name][rows])  # type: ignore[index]
            if (values == MISSING_INTEGER if values.dtype.kind == "i" else np.isnan(values)).any():
                raise ValueError(f"a chunk of {name} is missing")
        return values

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"{self.folder} is damaged: {error}") from None
