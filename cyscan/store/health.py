"""What a study holds, and what of it is damaged.

`checked.json` remembers the sizes and times of the files that were found whole, so that a resume reads only those that
have changed. It can be deleted at any time.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from cyscan.errors import InputError, StoreError
from cyscan.store.format import NotStored
from cyscan.store.places import MARK, Place, listing
from cyscan.store.study import MAIN, SHARD_FILE, SPARE_HEADER, StudyStore
from cyscan.store.tables import note_of

LEDGER = "checked.json"
READERS = 8
_PART_FILE = re.compile(r"(\w+/([^/]{2})/\2[^/]*)/(.+)")

Note = dict[str, Any]  # from the footer of a shard's file in the main table
Reading = Literal["all", "changed", "written"]  # with the last, a part that is new is taken to be whole


@dataclass(frozen=True)
class Health:
    notes: dict[int, Note]  # of the shards that are whole
    parts: int  # that are whole
    damaged_shards: dict[int, str]  # with the cause
    damaged_parts: dict[str, str]
    strays: list[str]  # files of tables that belong to no finished shard

    @property
    def faults(self) -> list[str]:
        return [*self.damaged_shards.values(), *self.damaged_parts.values()]


def side_by_side[K, T](function: Callable[[K], T], items: Iterable[K]) -> Iterator[tuple[K, T]]:
    """Each item with its result, in order. A request to S3 takes long, and many at once take no longer."""
    with ThreadPoolExecutor(READERS) as threads:
        yield from threads.map(lambda item: (item, function(item)), items, buffersize=16 * READERS)


def shard_notes(store: StudyStore) -> dict[int, Note]:
    """The note of every finished shard."""
    known = _ledger(store)["shards"]
    stamps, _ = _shard_stamps(store, dict(listing(store.folder / "tables")))
    notes = {index: known[str(index)][1] for index, stamp in stamps.items() if _same(known, str(index), stamp)}
    return notes | dict(side_by_side(lambda index: note_of(store.open_shard(index)), stamps.keys() - notes.keys()))


def examine(store: StudyStore, reading: Reading) -> Health:
    """Verify checksums. Only the ledger is written to, and by a reading of "all" only if something is damaged."""
    ledger, tables, part_stamps, marked = _ledger(store), {}, Counter[str](), set()
    for name, stamp in listing(store.folder):
        if name.startswith("tables/"):
            tables[name.removeprefix("tables/")] = stamp
        elif not name.startswith(("earlier/", "staging/")) and (file := _PART_FILE.fullmatch(name)):
            part_stamps[file[1]] += _hashed(name, stamp)
            marked |= {file[1]} if file[3] == MARK else set()
    stamps, strays = _shard_stamps(store, tables)
    known = {} if reading == "all" else ledger["shards"]
    notes = {index: known[str(index)][1] for index, stamp in stamps.items() if _same(known, str(index), stamp)}
    unread = sorted({*stamps, *map(int, ledger["shards"])} - notes.keys())
    read = dict(side_by_side(partial(_read_shard, store), unread))
    notes |= {index: found for index, found in read.items() if isinstance(found, dict)}
    shards = {index: found for index, found in read.items() if isinstance(found, str)}

    def trusted(part: str) -> bool:
        unseen = part_stamps[part] if reading == "written" else None
        return reading != "all" and part in marked and ledger["parts"].get(part, unseen) == part_stamps[part]

    parts = marked.union(*(note["parts"] for note in notes.values()))  # without its mark, one may be on its way
    causes = side_by_side(
        lambda part: _read_group(store.folder / part), sorted(part for part in parts if not trusted(part))
    )
    damaged = {part: cause for part, cause in causes if cause}
    store.check()  # with the store away, everything would seem lost
    found = {
        "shards": {str(index): [stamps.get(index), note] for index, note in notes.items()}
        | {str(index): [None, None] for index in shards},
        "parts": {part: None if part in damaged else part_stamps[part] for part in parts},
    }
    if (shards or damaged) if reading == "all" else found != ledger:
        with suppress(OSError):
            store.write_record(LEDGER, found)
    return Health(notes, len(parts) - len(damaged), shards, damaged, strays)


def forget(store: StudyStore, shards: Iterable[int], parts: Iterable[str]) -> None:
    """These are about to be removed on purpose."""
    ledger, gone = _ledger(store), {*map(str, shards), *parts}
    store.write_record(LEDGER, {kind: {k: v for k, v in ledger[kind].items() if k not in gone} for kind in ledger})


def _ledger(store: StudyStore) -> dict[str, dict[str, Any]]:
    try:
        record = store.read_record(LEDGER)
        return {kind: record[kind] for kind in ("shards", "parts")}
    except (FileNotFoundError, StoreError, InputError):
        return {"shards": {}, "parts": {}}


def _same(known: Mapping[str, Any], key: str, stamp: int) -> bool:
    return key in known and known[key][0] == stamp


def _hashed(name: str, stamp: str) -> int:
    return zlib.crc32(f"{name} {stamp}".encode(errors="replace"))


def _shard_stamps(store: StudyStore, files: Mapping[str, str]) -> tuple[dict[int, int], list[str]]:
    """A number for each finished shard that changes with any of its files, and the files of the other shards."""
    shards = {name: int(file[1]) for name in files if (file := SHARD_FILE.fullmatch(name.partition("/")[2]))}
    stamps = {index: 0 for name, index in shards.items() if name.startswith(f"{MAIN}/")}
    for name, index in shards.items():
        if index in stamps:
            stamps[index] += _hashed(name, files[name])
    return stamps, [name for name, index in shards.items() if index not in stamps]


def _read_shard(store: StudyStore, index: int) -> Note | str:
    try:
        notes = {table: note_of(store.open_shard(index, table)) for table in store.header["tables"]}
    except StoreError as error:
        return str(error).partition("; ")[0]
    if odd := [table for table, note in notes.items() if note.get("key") != notes[MAIN].get("key")]:
        return f"{store.shard_path(index, odd[0])} is of another job than {store.shard_path(index)}"
    return notes[MAIN]


def _read_group(folder: Place) -> str:
    from cyscan.store.arrays import Group

    try:
        Group(folder, None).verify()
    except (StoreError, NotStored) as error:
        return str(error)
    return ""


def verify(store: StudyStore) -> dict[str, Any]:
    """Read everything, and check every checksum. The next run of the job redoes what is found `damaged`.

    The folder may also be that of one sample, metric or classifier.
    """
    found = {"shards": 0, "rows": 0, "parts": 0, "finished": True}
    groups: Sequence[Place] = [store.folder]
    if isinstance(store.folder, Path) and not (store.folder / MARK).exists():  # a classifier's data and model
        groups = sorted(mark.parent for mark in store.folder.glob(f"*/{MARK}"))
    causes = [_read_group(group) for group in groups if (group / MARK).exists()]
    damaged, found["parts"] = list(filter(None, causes)), causes.count("")
    if causes and not store.exists:
        return found | {"damaged": damaged}
    shards, health = store.header["shards"], examine(store, "all")
    try:
        store.read_record(SPARE_HEADER)
    except (StoreError, FileNotFoundError):
        damaged.append(f"{store.folder / SPARE_HEADER} is damaged or missing")
    for held in store.earlier():
        read = side_by_side(partial(_read_shard, held), held.finished_shards())
        damaged += [cause for _, cause in read if isinstance(cause, str)]
    found |= {"shards": len(health.notes), "rows": sum(sum(note["counts"].values()) for note in health.notes.values())}
    found |= {"parts": found["parts"] + health.parts, "finished": len(health.notes) >= shards}
    return found | {"damaged": damaged + health.faults}
