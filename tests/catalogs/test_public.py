import gzip
import hashlib
import json
from dataclasses import replace

import pytest
from scan.scanning import command, refusal

import cyscan
from cyscan.catalogs import public

BLOCK = "Num : {}\nH11 : {}\nH21 : {}\n{}\n\n"
CICYS = (BLOCK.format(1, 1, 101, "{5}") + BLOCK.format(2, 19, 19, "{1, 1}\n{3, 0}\n{0, 3}")).encode()


@pytest.fixture(autouse=True)
def cache(tmp_path, served, monkeypatch):
    """An empty cache, and a list of two CICYs in place of Oxford's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CYSCAN_DATA", raising=False)
    monkeypatch.setattr(public, "CICY_COUNT", 2)
    local = replace(public.LISTS["cicy"], url=f"{served}/oxford.txt", sha256=hashlib.sha256(CICYS).hexdigest())
    monkeypatch.setitem(public.LISTS, "cicy", local)
    (tmp_path / "oxford.txt").write_bytes(CICYS)
    return tmp_path / "cache/cyscan"


def test_a_missing_list_says_how_to_get_it_and_that_works(cache):
    assert "run `cyscan data fetch cicy`, or set CYSCAN_DATA" in refusal("describe", "cicy:2")
    assert "fetch favourable-cicy --from" in refusal("describe", "favourable-cicy:2")
    assert json.loads(command("data", "fetch", "--json").out)["installed"] == str(cache / "cicy/cicylist.txt")
    assert cyscan.load_geometry("cicy:2").h11 == 19
    assert "no CICY numbered 3" in refusal("describe", "cicy:3")


def test_a_download_with_another_checksum_leaves_the_installed_list(tmp_path, cache):
    installed = public.fetch()
    (tmp_path / "oxford.txt").write_bytes(CICYS + b"\n")
    result = command("data", "fetch")
    assert result.status == 1
    assert "checksum" in result.err
    assert installed.read_bytes() == CICYS
    assert [path.name for path in cache.iterdir()] == ["cicy"]


def test_a_list_from_another_place_is_unpacked(tmp_path, served):
    (tmp_path / "mine.txt.gz").write_bytes(gzip.compress(CICYS + b"\n"))
    assert public.fetch("cicy", f"{served}/mine.txt.gz?download=true").read_bytes() == CICYS + b"\n"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("cicy", CICYS[: CICYS.index(b"Num : 2")], "the list is not whole"),
        ("cicy", CICYS.replace(b"{3, 0}", b"{3}"), "line 6: the matrix needs rows of one length"),
        ("cicy", b"<html>", "it holds no CICY"),
        ("favourable-cicy", CICYS, "1 of its matrices are favourable, so it is not the list of"),
        ("polytopes", b"7 1 1 1 1 1\n", "line 1: expected a degree"),
    ],
)
def test_a_bad_list_is_not_installed(tmp_path, cache, name, data, message):
    (tmp_path / "bad.txt").write_bytes(data)
    assert f"{tmp_path}/bad.txt: {message}" in refusal("data", "fetch", name, "--from", tmp_path / "bad.txt")
    assert not list(cache.iterdir())


def test_the_data_folder_comes_before_the_cache(tmp_path, monkeypatch):
    public.fetch()
    (tmp_path / "data/cicy").mkdir(parents=True)
    (tmp_path / "data/cicy/cicylist.txt.gz").write_bytes(gzip.compress(BLOCK.format(1, 2, 83, "{3}\n{3}").encode()))
    monkeypatch.setenv("CYSCAN_DATA", str(tmp_path / "data"))
    assert cyscan.load_geometry("cicy:1").euler == -162


def test_only_a_bare_name_finds_an_installed_list_of_polytopes(tmp_path, served):
    (tmp_path / "weights.gz").write_bytes(gzip.compress(b"5 1 1 1 1 1\n"))
    installed, jobs = public.fetch("polytopes", f"{served}/weights.gz"), tmp_path / "jobs"
    assert public.find_polytope_file("weights.gz", jobs) == str(installed)
    assert public.find_polytope_file("weights.gz", tmp_path) == str(tmp_path / "weights.gz")
    assert public.find_polytope_file("mine/weights.gz", jobs) == str(jobs / "mine/weights.gz")


def test_the_real_lists_are_told_apart(shared):
    original, favourable = (str(shared / "data/cicy" / name) for name in ("cicylist.txt.gz", "cicy3f.json.gz"))
    assert public.fetch("cicy", original).is_file()
    assert public.fetch("favourable-cicy", favourable).is_file()
    assert "so it is not Oxford's" in refusal("data", "fetch", "cicy", "--from", favourable)
