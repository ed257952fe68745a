"""Bring a study in line with a job, so that only whole shards remain to be computed.

A shard that is not what the job would write is set aside under `earlier`, and workers take from it what still holds.
So extending, retrying and repairing are one thing, and the tables end up as if the job had been run afresh.
"""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cyscan.errors import InputError, StoreError
from cyscan.scan.differences import contradictions, kahler_of, lasting_stages, point_labels
from cyscan.scan.entries import entries
from cyscan.scan.plan import Plan, Shard
from cyscan.scan.reuse import Source
from cyscan.store.filters import Condition
from cyscan.store.health import Note, Reading, examine, forget, side_by_side
from cyscan.store.places import copy_file, remove_file, remove_folder
from cyscan.store.study import HEADER, MAIN, StudyStore
from cyscan.store.tables import note_of, schema_of

SHOWN_DIFFERENCES = 3


def revise(plan: Plan, store: StudyStore, reading: Reading, retry: bool = False, overrule: bool = False) -> set[int]:
    """Returns the shards that are finished. It can be cut off at any point, and then be called again."""
    health, old = examine(store, reading), store.header
    new, outdated = changes(plan, store, health.notes, overrule)
    if health.faults:
        count = f"{len(health.damaged_shards)} shard(s) and {len(health.damaged_parts)} stored array(s)"
        print(f"warning: {count} are damaged, and will be made again: {health.faults[0]}", file=sys.stderr)
    lost = sorted(health.damaged_parts)
    moved = outdated | {
        index
        for index, note in health.notes.items()
        if (retry and note["counts"].get("failed")) or not health.damaged_parts.keys().isdisjoint(note["parts"])
    }
    changed = any(old[key] != new[key] for key in new.keys() - {"name", "fingerprint"})
    if moved or ((retry or lost or (overrule and changed)) and store.earlier()):
        _set_aside(store, sorted(moved), {"retry": retry, "lost": lost, "overruled": overrule})
    if (gone := [*moved, *health.damaged_shards]) or lost:
        forget(store, gone, lost)
    for table in sorted(old["tables"], key=MAIN.__ne__):
        list(side_by_side(remove_file, [store.shard_path(index, table) for index in gone]))
    for name in health.strays:
        remove_file(store.folder / "tables" / name)
    for part in lost:
        remove_folder(store.folder / part)
    if outdated or old | new != old:
        store.write_header(old | new | {"edition": old["edition"] + bool(outdated or changed)})
    return health.notes.keys() - moved


def changes(
    plan: Plan, store: StudyStore, notes: Mapping[int, Note], overrule: bool
) -> tuple[dict[str, Any], set[int]]:
    """The job's header, and the finished shards that it would write otherwise. A job that contradicts is refused."""
    old = store.header
    if "stages" not in old:
        raise InputError(f"{store.folder} holds a fit, and no scan; name another --out")
    if plan.fingerprint and plan.fingerprint == old["fingerprint"]:
        return {"name": plan.name}, set()
    new, keys = plan.header(), plan.extent.keys
    outdated = {index for index, note in notes.items() if keys[index : index + 1] != [note["key"]]}
    if not overrule:
        earlier = itertools.takewhile(lambda held: not held.header["overruled"], store.earlier())
        held = [(store, sorted(outdated)), *((each, each.finished_shards()) for each in earlier)]
        found = [difference for each, _ in held for difference in contradictions(each.header, new)]
        if found := list(dict.fromkeys(found)) or list(itertools.islice(_dropped(plan, held), 1)):
            more = f"; and {len(found) - SHOWN_DIFFERENCES} more" * (len(found) > SHOWN_DIFFERENCES)
            raise InputError(
                f"{store.folder} holds another job: {'; '.join(found[:SHOWN_DIFFERENCES])}{more}. "
                "Name another --out, or drop what differs with --replace"
            )
    return new, outdated


def _dropped(plan: Plan, held: Sequence[tuple[StudyStore, list[int]]]) -> Iterator[str]:
    """Stored geometries that the job lacks, and stored results of a stage that its `where` would leave out."""
    if not any(shards for _, shards in held):
        return
    families = np.sort(np.fromiter((entry.family for entry in entries(plan.job, plan.folder)), np.int64))
    for store, shards in held:
        stored, schema = store.header["tables"][MAIN], schema_of(plan.tables[MAIN])
        before = store.header["settings"].get("where", {})
        gates = {name: text for name, text in plan.gates.items() if name in store.header["stages"]}
        conditions = {name: Condition(text, schema) for name, text in gates.items() if text != before.get(name)}
        for name, condition in conditions.items():
            if shards and (unknown := condition.columns - stored.keys()):
                yield f"stages.{name} has already run, and would now depend on {min(unknown)}"
        columns = {"source", "seed", "_family", "_done"}.union(*(each.columns for each in conditions.values()))
        for _, file in side_by_side(partial(_opened, store), shards):
            if not file or not len(rows := file.read(sorted(columns), use_threads=False)):
                continue
            own = rows["_family"].to_numpy()
            if (lacking := families.take(np.searchsorted(families, own), mode="clip") != own).any():
                (row,) = rows.slice(lacking.argmax(), 1).to_pylist()
                yield f"the geometries differ: the job lacks the study's {row['source']} with seed {row['seed']}"
            for name, condition in conditions.items():
                left_out = rows.filter(pc.invert(pc.fill_null(condition.values(rows), False)))
                for source, done in zip(left_out["source"].to_pylist(), left_out["_done"].to_pylist()):
                    if name in done.split():
                        yield f"stages.{name} has run on {source}, which `where: {gates[name]}` leaves out"


def _opened(store: StudyStore, index: int) -> Any:
    """The rows of a shard that was damaged while it was set aside are computed again."""
    try:
        return store.open_shard(index)
    except StoreError:
        return None


def _set_aside(store: StudyStore, shards: list[int], rules: Mapping[str, Any]) -> None:
    """Copies, and then the header that makes them count."""
    name = f"earlier/{1 + max((int(each.folder.name) for each in store.earlier()), default=0)}"
    aside = StudyStore(store.folder / name)
    remove_folder(aside.folder)

    def copy(file: tuple[int, str]) -> None:
        store.check()
        copy_file(store.shard_path(*file), aside.shard_path(*file), store.folder / "staging")

    for _ in side_by_side(copy, itertools.product(shards, store.header["tables"])):
        pass
    store.write_record(f"{name}/{HEADER}", {**store.header, **rules})


@dataclass
class _Held:
    """The shards that were set aside at one time. `retry` and `lost` include what has been decided since."""

    store: StudyStore
    new: Mapping[str, Any]
    retry: bool
    lost: frozenset[str]

    def __post_init__(self) -> None:
        self._notes: dict[int, Note] = {}
        pieces = [np.empty((2, 0), np.int64)]
        for index, file in side_by_side(partial(_opened, self.store), self.store.finished_shards()):
            if file:
                self._notes[index], families = note_of(file), np.unique(file.read(["_family"])["_family"].to_numpy())
                pieces.append(np.stack([families, np.full(len(families), index)]).astype(np.int64))
        pairs = np.concatenate(pieces, axis=1)
        self._families, self._shards = pairs[:, np.argsort(pairs[0])]
        self._stages, self._kahler = lasting_stages(self.store.header, self.new), kahler_of(self.new)
        self._same_points = kahler_of(self.store.header).series == self._kahler.series

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(point_labels(self.store.header))}

    def sources(self, shard: Shard, families: list[int]) -> Iterator[Source]:
        ends = np.searchsorted(self._families, families), np.searchsorted(self._families, families, "right")
        if not (indices := sorted({int(index) for a, b in zip(*ends) for index in self._shards[a:b]})):
            return
        if self._same_points:
            points = np.arange(shard.kahler.start, shard.kahler.stop)
        else:
            labels = self._kahler.labels(shard.kahler, self.store.header["own_classes"])
            points = np.array([self._indices[label] for label in labels if label in self._indices], np.int64)
        for index in indices:
            note = self._notes[index]
            start, stop = note["kahler"]
            if wanted := points[(start <= points) & (points < stop)].tolist():
                complete = self._same_points and len(wanted) == len(points)
                lost = self.lost.intersection(note["parts"])
                yield Source(self.store, index, wanted, complete, self._stages, self.retry, lost)


class Earlier:
    """Tells each shard where the study already has rows for it."""

    def __init__(self, store: StudyStore) -> None:
        self._held: list[_Held] = []
        retry, lost = False, frozenset[str]()
        for each in store.earlier():
            retry, lost = retry or each.header["retry"], lost.union(each.header["lost"])
            if each.header["settings"]["seed"] == store.header["settings"]["seed"]:
                self._held.append(_Held(each, store.header, retry, lost))
        store.check()  # with the store away, nothing would have been found

    def attached(self, shard: Shard) -> Shard:
        families = [entry.family for entry in shard.entries] if self._held else []
        return replace(shard, earlier=tuple(found for held in self._held for found in held.sources(shard, families)))


def clear_earlier(store: StudyStore) -> None:
    """The oldest go first, since what a newer one says also holds for them."""
    for each in reversed(store.earlier()):
        remove_file(each.folder / HEADER)
    remove_folder(store.folder / "earlier")
