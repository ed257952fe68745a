import os

import numpy as np
import pyarrow.parquet as pq
import pytest
from scan.scanning import flip_bit

from cyscan.errors import InputError, StoreError
from cyscan.store.folders import published
from cyscan.store.health import examine
from cyscan.store.study import StudyStore
from cyscan.store.tables import checked, read_rows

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
    assert read_rows(store.shard_path(1)).to_pylist() == ROWS


def test_a_flipped_bit_anywhere_in_a_shard_is_reported(store):
    path = store.shard_path(0)
    for position in range(path.stat().st_size):
        flip_bit(path, position, position % 8)
        with pytest.raises(StoreError, match="is damaged; run the job again"):
            read_rows(path)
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


def test_a_later_format_is_refused(store):
    (store.folder / "study.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="has format 2"):
        store.schema()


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
