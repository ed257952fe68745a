"""Zarr groups of arrays with checksums. The group's own metadata is written last, and marks it complete."""

import json
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec
from zarr.core.buffer import Buffer, cpu
from zarr.storage import MemoryStore

from cyscan.errors import InputError, StoreError
from cyscan.sampling.limits import BLOCK_POINTS
from cyscan.store.format import NotStored, sealed, unsealed
from cyscan.store.places import MARK, Location, listing, place

_SEAL = {"format", "checksum"}
_NAME = r"\w[^/\\]*"  # Zarr would take a slash of either kind for a folder


def create_array(folder: Path, name: str, shape: tuple[int, ...], dtype: Any) -> zarr.Array:
    """Other readers take a missing chunk for the fill value, so that is one which data seldom has."""
    kind = np.dtype(dtype).kind
    return zarr.create_array(
        folder / name,
        shape=shape,
        dtype=dtype,
        chunks=tuple(max(1, min(length, BLOCK_POINTS)) for length in shape),
        fill_value=np.nan if kind in "fc" else np.iinfo(dtype).min if kind == "i" else 0,
        compressors=[Crc32cCodec()],
        config={"write_empty_chunks": True},  # so that a chunk which is not there is a lost one
    )


def write_group(folder: Path, kind: str, attributes: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """The group takes in the arrays that are already in the folder. Its attributes list the CRC-32 of every file."""
    if odd := sorted(attributes.keys() & {"kind", "files", *_SEAL}) or [
        n for n in arrays if not re.fullmatch(_NAME, n)
    ]:
        raise InputError(f"a stored array or attribute cannot be called {odd[0]!r}")
    for name, values in arrays.items():
        create_array(folder, name, values.shape, values.dtype)[...] = values
    names = (f"{mark.parent.name}/{name}" for mark in folder.glob(f"*/{MARK}") for name, _ in listing(mark.parent))
    files = {name: zlib.crc32((folder / name).read_bytes()) for name in sorted(names)}
    zarr.create_group(folder, zarr_format=3, attributes=sealed({"kind": kind, **attributes, "files": files}))


class Group:
    """A complete group, for reading. Any `kind` will do if none is given."""

    def __init__(self, location: Location, kind: str | None) -> None:
        self.folder = place(location)
        try:
            data = (self.folder / MARK).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            raise NotStored(f"{self.folder} holds no stored {kind or 'arrays'}") from None
        try:
            found = dict(json.loads(data)["attributes"])
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"{self.folder} is damaged: {error}") from None
        if _SEAL.isdisjoint(found):
            raise NotStored(f"{self.folder} holds arrays that cyscan did not write")
        self.attributes = unsealed(found, self.folder)
        if kind and self.attributes["kind"] != kind:
            raise InputError(f"{self.folder} holds {self.attributes['kind']}, not {kind}")
        self._files: dict[str, int] = self.attributes.pop("files")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name, slice(None))

    def read(self, name: str, rows: slice) -> np.ndarray:
        array = zarr.open_array(MemoryStore(_Files(self), read_only=True), path=name, mode="r", zarr_format=3)
        return np.asarray(array[rows] if array.shape else array[...])

    def file(self, name: str) -> bytes:
        """One of the group's files, once its checksum has been verified."""
        try:
            data = (self.folder / name).read_bytes()
        except FileNotFoundError:
            raise StoreError(f"{self.folder} is damaged: {name} is missing") from None
        if zlib.crc32(data) != self._files.get(name):
            raise StoreError(f"{self.folder} is damaged: {name} does not match its checksum")
        return data

    def verify(self) -> None:
        for name in self._files:
            self.file(name)


class _Files(dict[str, Buffer]):
    """What Zarr reads a group through, so that it sees only verified files, wherever they are."""

    def __init__(self, group: Group) -> None:
        self._group = group

    def __missing__(self, name: str) -> Buffer:
        return cpu.Buffer.from_bytes(self._group.file(name))
