"""One driver for a study, and one maker for each of its parts, on a file system and on S3."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scan.scanning import PATIENCE, refusal, wait_until

from cyscan.errors import InputError
from cyscan.store import faults
from cyscan.store.arrays import Group, write_group
from cyscan.store.faults import ScanStopped, Unavailable, Watch
from cyscan.store.study import StudyStore

HEADER = {"shards": 1, "tables": {"main": {"status": "str"}}}


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path, s3):
    return tmp_path / "study" if request.param == "folder" else "s3://bucket/study"


def test_a_second_driver_is_refused_until_the_first_has_ended(location):
    with StudyStore(location).driven(HEADER):
        with pytest.raises(InputError, match="being written by another run"):
            StudyStore(location).driven(HEADER).__enter__()
        uuid = StudyStore(location).header["uuid"]
    with (store := StudyStore(location)).driven(HEADER):
        assert store.header["uuid"] == uuid


def test_a_driver_that_falls_silent_loses_the_study_and_can_write_no_more(s3, monkeypatch):
    monkeypatch.setattr("cyscan.store.s3.Lease._beat", lambda _: None)
    monkeypatch.setattr("cyscan.store.s3.LEASE_SECONDS", 0.1)
    old, new = StudyStore("s3://bucket/study"), StudyStore("s3://bucket/study")
    (silent := old.driven(HEADER)).__enter__()
    with new.driven(HEADER):
        with pytest.raises(ScanStopped, match="another run has taken over"):
            old.write_shard(0, {"main": [{"status": "failed"}]})
        silent.__exit__(None, None, None)
        assert (new.folder / "study.lock").exists()
        new.write_shard(0, {"main": [{"status": "ok"}]})
    assert new.counts()["ok"] == 1


def test_workers_that_need_the_same_part_wait_for_the_first(location):
    made, missed = [], set()

    def make(draft):
        wait_until(lambda: len(missed) == 3)
        made.append(draft)
        write_group(draft, "numbers", {}, {"x": np.array([np.nan, len(made)]), "flag": np.array([False])})

    def load(folder):
        missed.add(threading.get_ident())
        return Group(folder, "numbers")["x"][1], Group(folder, "numbers")["flag"][0]

    with (store := StudyStore(location)).driven(HEADER), ThreadPoolExecutor(3) as threads:
        found = threads.map(
            lambda _: store.cached(store.part("numbers", "abc"), load, make), range(3), timeout=PATIENCE
        )
        assert list(found) == [(1, False)] * 3
    assert len(made) == 1


def test_the_clock_for_time_limits_stands_while_the_store_is_away(monkeypatch):
    monkeypatch.setattr(faults, "PAUSE_SECONDS", 0.01)
    back = threading.Event()

    def check():
        if not back.is_set():
            raise Unavailable("away")

    with Watch(check) as watch:
        wait_until(lambda: watch.faults > 2)
        assert watch.seconds == 0
        back.set()
        wait_until(lambda: watch.seconds > 0)


def test_s3_without_credentials_is_refused_before_any_client_is_made(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr("obstore.store.S3Store", lambda *_, **__: pytest.fail("it would look for credentials"))
    assert "S3 needs AWS_ACCESS_KEY_ID" in refusal("verify", "s3://bucket/study")


def test_other_addresses_and_a_prefix_that_holds_other_things_are_refused(s3):
    for address in ("gs://bucket/study", "s3://", "s3://bucket/../study"):
        assert "expected a folder or s3://BUCKET/PREFIX" in refusal("verify", address)
    s3.put("study/mine.txt", b"")
    with pytest.raises(InputError, match="is not empty"):
        StudyStore("s3://bucket/study").driven(HEADER).__enter__()
    with StudyStore("s3://bucket/stud").driven(HEADER):
        assert "holds no study" in refusal("verify", "s3://bucket/study")
