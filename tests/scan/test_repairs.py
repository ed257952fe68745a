"""Failed rows, damaged files, and a store that is full or away."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from scan.scanning import assert_same_tables, command, flip_bit, interrupt_after

import cyscan
from cyscan.scan.worker import Waiting
from cyscan.store import faults, health

JOB = {"geometries": {"list": ["bicubic", "[[2],[4]]"]}, "kahler": {"grid": 2}}
JOB |= {"stages": ["probes:kept", "probes:first", "probes:second"]}


@pytest.fixture
def afresh(scan, calls):
    study = scan(JOB, "afresh")
    for stage in ("make", "kept", "first", "second"):
        calls(stage)
    return study


def verified(study):
    result = command("verify", study.store.folder, "--json")
    found = json.loads(result.out)
    assert result.status == bool(found["damaged"])
    return found


def test_failed_rows_stay_until_they_are_retried_from_the_stage_that_failed(scan, calls, afresh, monkeypatch):
    monkeypatch.setenv("PROBE_FAILS", "second bicubic")
    failed = list(scan(JOB | {"kahler": "tip"}).table().query("status == 'failed'").id)
    assert scan(JOB).counts()["failed"] == 2
    assert calls("second").count(*failed) == 1
    monkeypatch.delenv("PROBE_FAILS")
    assert scan(JOB).counts()["failed"] == 2
    calls("first")
    with pytest.raises(KeyboardInterrupt):
        scan(JOB, retry_failed=True, watch=interrupt_after(0))
    assert_same_tables(scan(JOB), afresh)
    assert (len(calls("first")), len(calls("second"))) == (0, 2)


def chunk(folder):
    return min(folder.glob("numbers/*/*/values/c/0"))


def shard(folder, table="main"):
    return folder / f"tables/{table}/000000/000000001.parquet"


DAMAGE = {
    "chunk flipped": lambda folder: flip_bit(chunk(folder)),
    "chunk lost": lambda folder: chunk(folder).unlink(),
    "array's metadata": lambda folder: flip_bit(chunk(folder).parents[1] / "zarr.json"),
    "group's metadata": lambda folder: flip_bit(chunk(folder).parents[2] / "zarr.json"),
    "group's mark lost": lambda folder: (chunk(folder).parents[2] / "zarr.json").unlink(),
    "group lost": lambda folder: shutil.rmtree(chunk(folder).parents[2]),
    "shard flipped": lambda folder: flip_bit(shard(folder)),
    "shard lost": lambda folder: shard(folder).unlink(),
    "other table lost": lambda folder: shard(folder, "moduli").unlink(),
    "another shard's file": lambda folder: shutil.copy(shard(folder).with_stem("0" * 9), shard(folder)),
}


@pytest.mark.parametrize("verify_first", [True, False])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_resume_redoes_what_is_damaged_and_no_more(scan, calls, afresh, damage, verify_first):
    damage(folder := shutil.copytree(afresh.store.folder, afresh.store.folder.with_name("study")))
    if verify_first:
        assert [len(verified(cyscan.open_study(folder))["damaged"]) for _ in range(2)] == [1, 1]
    assert_same_tables(study := scan(JOB), afresh)
    assert len(calls("kept")) == 2
    assert verified(study) == {"shards": 2, "rows": 4, "parts": 2, "finished": True, "damaged": []}


@pytest.mark.parametrize("damage", [flip_bit, os.remove])
@pytest.mark.parametrize("name", ["study.json", "study.spare.json"])
def test_a_resume_mends_either_copy_of_the_header(scan, calls, afresh, name, damage):
    damage(afresh.store.folder / name)
    assert command("verify", afresh.store.folder).status
    assert not verified(scan(JOB, "afresh"))["damaged"]
    assert not calls("kept")


def test_one_stored_group_is_verified_too(afresh):
    path = chunk(afresh.store.folder)
    assert command("verify", path.parents[2]).status == 0
    flip_bit(path)
    assert "does not match its checksum" in command("verify", path.parents[2]).out


def test_a_resume_reads_no_file_that_is_unchanged_so_rot_takes_verify_to_find(scan, afresh):
    before = (path := chunk(afresh.store.folder)).stat()
    flip_bit(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not health.examine(afresh.store, "changed").faults
    assert "values/c/0 does not match its checksum" in verified(afresh)["damaged"][0]
    assert not verified(scan(JOB, "afresh"))["damaged"]


def test_a_shard_that_vanishes_during_the_run_is_done_again(scan, afresh, tmp_path):
    lost = []

    def watch(position):
        if not lost and (path := shard(tmp_path / "study").with_stem("0" * 9)).exists():
            lost.append(path.unlink())

    assert_same_tables(scan(JOB, watch=watch), afresh)
    assert lost


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_write_that_is_refused_for_a_while_costs_no_row(scan, afresh, monkeypatch, tmp_path, code):
    """Each run has another one of the scan's folders refused, and the two that follow it."""
    monkeypatch.setattr(faults, "PAUSE_SECONDS", 0)
    mkdir, waits = Path.mkdir, []
    for first in range(0, 40, 3):
        made = []

        def refusing(path, *arguments, made=made, first=first, **options):
            if made and "study-" in str(path) and not made.append(path) and first + 1 < len(made) <= first + 4:
                raise OSError(code, os.strerror(code), str(path))
            return mkdir(path, *arguments, **options)

        def watch(position, made=made):
            made.extend([None] * (not made))
            waits.append(isinstance(position, Waiting))

        with monkeypatch.context() as patch:
            patch.setattr(Path, "mkdir", refusing)
            assert_same_tables(scan(JOB, f"study-{first}", watch=watch), afresh)
    assert any(waits)


@pytest.mark.parametrize("job", [JOB | {"kahler": "tip"}, None], ids=["extension", "new"])
def test_nothing_is_written_in_place_of_a_disk_that_is_away(scan, afresh, monkeypatch, tmp_path, job):
    monkeypatch.setattr(faults, "PAUSE_SECONDS", 0)
    folder, away, seen, waits = tmp_path / "study", tmp_path / "away", set(), []
    job and scan(job)

    def watch(position):
        if isinstance(position, Waiting):
            assert not folder.exists()
            waits.append(away.rename(folder))
        elif (step := (position, len(list(folder.rglob("*.parquet"))))) not in seen and folder.exists():
            seen.add(step)
            folder.rename(away)

    assert_same_tables(scan(JOB, watch=watch), afresh)
    assert len(waits) >= 4


def test_an_io_error_that_lasts_while_the_store_is_well_costs_only_its_row(scan, monkeypatch):
    monkeypatch.setattr(faults, "PAUSE_SECONDS", 0)
    keys = {"geometries": {"list": "bicubic"}, "kahler": {"grid": 3}, "stages": ["probes:unreadable"], "patience": 5}
    table = scan(keys).table()
    assert list(table["status"]) == ["ok", "failed", "ok"]
    assert "Input/output error" in table["reason"][1]


def test_a_missing_file_of_the_users_is_the_rows_failure_and_a_full_disk_behind_an_error_is_not(tmp_path):
    assert faults.fault_in(FileNotFoundError(errno.ENOENT, "no such file", "mine.txt"), tmp_path) is None
    error = cyscan.InputError("cannot write")
    error.__context__ = OSError(errno.ENOSPC, "full")
    assert faults.fault_in(error, tmp_path) is error.__context__
