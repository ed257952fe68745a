"""The version of the format, and the seal that study.json and every Zarr group carry."""

import json
from collections.abc import Mapping
from typing import Any

from cyscan.errors import InputError, StoreError
from cyscan.identity import digest

FORMAT = 1  # it rises with any change that an earlier cyscan would misread, and the earlier ones stay readable


class NotStored(InputError):
    """Nothing of cyscan's is stored there."""


def sealed(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record as a reader will find it, with the format and a checksum."""
    found = json.loads(json.dumps({"format": FORMAT, **record}, default=lambda array: array.tolist()))
    return found | {"checksum": digest(found)}


def unsealed(record: Any, place: object) -> dict[str, Any]:
    """A later format is not damage: it is refused, and so never repaired."""
    version = record.get("format") if isinstance(record, dict) else None
    if type(version) is not int or version < 1:
        raise StoreError(f"{place} is damaged: it names no format")
    if version > FORMAT:
        raise InputError(f"{place} has format {version}, and this cyscan reads format {FORMAT}; upgrade cyscan")
    found = {key: value for key, value in record.items() if key != "checksum"}
    if record.get("checksum") != digest(found):
        raise StoreError(f"{place} is damaged: its checksum does not match")
    return found
