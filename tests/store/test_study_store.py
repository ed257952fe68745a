import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from scan.scanning import flip_bit

import cyscan
from cyscan.errors import InputError, OutOfScope, StoreError
from cyscan.store.arrays import Group, write_group
from cyscan.store.folders import new_folder, published
from cyscan.store.health import examine, verify
from cyscan.store.places import listing
from cyscan.store.points import PointsWriter
from cyscan.store.study import StudyStore
from cyscan.store.tables import checked, open_rows

HEADER = {"shards": 2, "tables": {"main": {"status": "str", "t": "list[float]"}, "more": {"k": "int"}}}
ROWS = [{"status": "ok", "t": [1.5, 2.0]}, {"status": "crc32:00000000", "t": None}]


@pytest.fixture
def store(tmp_path):
    store = StudyStore(tmp_path / "study")
    with store.driven(HEADER):
        for shard in range(2):
            store.write_shard(shard, {"main": ROWS, "more": [{"k": shard}]})
    return StudyStore(store.folder)


def test_a_shard_is_ordinary_parquet(store):
    assert store.shard_path(1) == store.folder / "tables/main/000000/000000001.parquet"
    assert pq.read_table(store.shard_path(1), columns=["status", "t"]).to_pylist() == ROWS
    assert store.open_shard(1).read(["status", "t"]).to_pylist() == ROWS


def test_a_flipped_bit_anywhere_in_a_shard_is_reported(store):
    path = store.shard_path(0)
    for position in range(path.stat().st_size):
        flip_bit(path, position, position % 8)
        with pytest.raises(StoreError, match="is damaged; run the job again"):
            open_rows(path)
        flip_bit(path, position, position % 8)


def test_a_flipped_bit_in_the_header_is_reported(store):
    path = store.folder / "study.json"
    for position in range(path.stat().st_size):
        flip_bit(path, position)
        with pytest.raises((StoreError, InputError)):
            StudyStore(store.folder).schema()
        flip_bit(path, position)


@pytest.mark.parametrize("damage", [flip_bit, os.remove, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("table", ["main", "more"])
def test_damage_to_any_table_is_found(store, table, damage):
    assert not examine(store, "changed").faults
    damage(store.shard_path(1, table))
    health = examine(store, "changed")
    assert (list(health.notes), list(health.damaged_shards)) == ([0], [1])


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "study.lock"}


def numbers(store, load=lambda folder: Group(folder, "numbers")["x"]):
    return store.cached(
        store.part("numbers", "abc"), load, lambda at: write_group(at, "numbers", {}, {"x": np.ones(2)})
    )


@pytest.mark.parametrize("name", ["study.json", "numbers/ab/abc/zarr.json"])
def test_a_later_format_is_refused_and_not_repaired(store, name):
    numbers(store)
    path = store.folder / name
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    before = files(store.folder)
    for use in (numbers, lambda store: examine(store, "all")):
        with pytest.raises(InputError, match="has format 2"), store.driven(HEADER):
            use(store)
    assert files(store.folder) == before


def test_a_header_whose_format_is_damaged_is_restored(store):
    path = store.folder / "study.json"
    path.write_text((whole := path.read_text()).replace('"format": 1', '"format": 0'))
    with store.driven(HEADER):
        assert path.read_text() == whole


def test_a_whole_part_that_one_row_cannot_use_is_kept(store):
    def refuse(folder):
        Group(folder, "numbers")
        raise OutOfScope("not for this row")

    numbers(store)
    before = dict(listing(store.folder))
    with pytest.raises(OutOfScope):
        numbers(store, refuse)
    assert dict(listing(store.folder)) == before


def test_a_group_keeps_any_attributes_whatever_zarr_is_set_to(tmp_path):
    with zarr.config.set({"default_zarr_format": 2}):
        write_group(tmp_path, "numbers", {"by_order": {10: np.inf, 2: np.int8(1)}}, {"x": np.full(3, np.nan)})
    assert Group(tmp_path, "numbers").attributes["by_order"] == {"2": 1, "10": np.inf}
    for attributes, arrays in (({"format": "dense"}, {}), ({}, {"a/b": np.ones(1)})):
        with pytest.raises(InputError, match="cannot be called"):
            write_group(tmp_path / "other", "numbers", attributes, arrays)


def test_a_sample_that_lacks_a_block_is_not_marked_complete(tmp_path):
    writer = PointsWriter(tmp_path, cyscan.load_geometry("quintic"), 5)
    writer.append(np.ones(5), np.zeros(5, int), 1)
    with pytest.raises(StoreError, match="did not arrive"):
        writer.close({})


def test_the_groups_of_a_classifier_are_verified(store):
    write_group(store.folder / "model", "classifier", {}, {"x": np.ones(2)})
    assert (verify(store)["parts"], verify(store)["damaged"]) == (1, [])
    flip_bit(store.folder / "model/x/c/0")
    assert "does not match its checksum" in verify(store)["damaged"][0]


def test_an_address_is_no_folder_and_a_tilde_may_be_part_of_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="not the address"):
        new_folder(Path("s3://bucket/metric"))
    with pytest.raises(InputError, match="backslash"):
        StudyStore("s3://bucket/a\\b")
    assert StudyStore(new_folder("~no such user")).folder == tmp_path / "~no such user"


def test_an_interrupted_write_leaves_nothing(tmp_path):
    def write():
        with published(tmp_path / "target", tmp_path / "staging") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [path.name for path in tmp_path.rglob("*")] == ["staging"]


def test_of_two_writers_of_a_folder_the_first_stays(tmp_path):
    for name in ("first", "second"):
        with published(tmp_path / "target", tmp_path / "staging") as draft:
            (draft / name).mkdir(parents=True)
    assert [path.name for path in (tmp_path / "target").iterdir()] == ["first"]


@pytest.mark.parametrize(
    ("value", "kind", "stored"),
    [
        (np.float32(0.5), "float", 0.5),
        (2, "float", 2.0),
        (2.0, "int", 2),
        (None, "list[int]", None),
        ([], "list[list[int]]", []),
        (np.eye(2, dtype=int), "list[list[int]]", [[1, 0], [0, 1]]),
    ],
)
def test_values_that_fit_a_column(value, kind, stored):
    assert repr(checked("x", value, kind)) == repr(stored)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        *[(2.5, "int"), ("007", "int"), (7, "str"), (0.5, "bool"), (1j, "float"), (2**70, "int")],
        *[(2**60 + 1, "float"), (1, "list[int]"), ([1], "int"), ("\ud800", "str")],
    ],
)
def test_values_that_would_change_are_refused(value, kind):
    with pytest.raises(InputError, match="the column x holds"):
        checked("x", value, kind)
