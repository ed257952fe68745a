"""What `submit` sends. A job must give the same rows from its bundle, with the user's own files gone."""

import gzip
import json
import shutil

import pandas
import pytest
from scan.scanning import refusal, scan_here

import cyscan
from cyscan.environment import with_environment
from cyscan.scan.bundle import Bundle
from cyscan.scan.submission import SEND_ALL

STAGE = """
import cyscan

def compute(row, factors):
    from sent_helpers import numbers
    with open(factors) as file:
        return {"scaled": numbers.TWO * int(file.read())}

stage = cyscan.Stage(compute, {"scaled": int}, cost=0)
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / next(iter(files))


def names(bundle):
    return sorted(path.name for path in bundle.files.values())


def assert_travels(job, home, monkeypatch):
    cluster, bundle = home.parent / "cluster", Bundle.of(job)
    bundle.write(cluster)
    monkeypatch.chdir(job.parent)
    here = scan_here(job, home.parent / "here").table()
    monkeypatch.chdir(cluster)
    shutil.rmtree(home)
    for name, value in bundle.environment.items():
        monkeypatch.setenv(name, value)
    assert set(here["status"]) == {"ok"}
    pandas.testing.assert_frame_equal(scan_here(cluster / job.name, home.parent / "there").table(), here)
    return bundle


def test_geometry_files_travel_from_wherever_they_are(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    listed = ["x.json", "sub dir/x.json", "../up/x.json", "~/x.json", str(home / "absolute/x.json"), "quintic"]
    matrices = [[5]], [[3], [3]], [[2], [4]], [[3, 3]], [[2, 4]]
    places = "jobs", "jobs/sub dir", "up", ".", "absolute"
    files = {f"{place}/x.json": {"configuration": matrix} for place, matrix in zip(places, matrices)}
    others = {"jobs/secret.env": "", "jobs/quintic/study.json": "", "jobs/unused.py": ""}
    job = write(home, {"jobs/job.json": {"geometries": {"list": listed}}} | files | others)
    assert names(assert_travels(job, home, monkeypatch)) == ["job.json", *["x.json"] * 5]


def test_a_stage_travels_with_what_it_imports_and_the_files_in_its_options(tmp_path, monkeypatch):
    keys = {"geometries": {"list": "quintic"}, "stages": {"sent_stage:stage": {"factors": "data/factors.txt"}}}
    files = {"sent_stage.py": STAGE, "sent_helpers/numbers.py": "TWO = 2", "data/factors.txt": "21", "data/more": ""}
    files["data/.gitignore"] = "*"
    job = write(tmp_path / "home", {"job.json": keys} | files)
    assert {"more", ".gitignore"} & set(names(Bundle.of(job, [job.parent / "data"]))) == {"more"}
    bundle = assert_travels(job, job.parent, monkeypatch)
    assert names(bundle) == ["factors.txt", "job.json", "numbers.py", "sent_stage.py"]
    assert list(cyscan.open_study(tmp_path / "there").table()["scaled"]) == [42]


def test_linked_folders_are_sent_and_ray_drops_none(tmp_path):
    from ray._private.runtime_env.working_dir import upload_working_dir_if_needed

    files = {"job.json": {"geometries": {"list": "quintic"}}, "data/venv/a": "1", "elsewhere/b": "2"}
    job = write(home := tmp_path / "home", files)
    (home / "data/linked").symlink_to(home / "elsewhere")
    (home / "data/circle").symlink_to(home / "data")
    bundle = Bundle.of(job, [home / "data"])
    assert names(bundle) == ["a", "b", "job.json"]
    bundle.write(tmp_path / "sent")
    excluded = []
    with with_environment(SEND_ALL):
        sent = {"working_dir": str(tmp_path / "sent")}
        upload_working_dir_if_needed(sent, True, upload_fn=lambda _, excludes: excluded.append(excludes))
    assert excluded == [[]]


@pytest.mark.parametrize("geometries", [{"kreuzer_skarke": {"file": "mine.gz"}}, {"cicy": {}}, {"list": "CICY:1"}])
def test_installed_lists_travel(tmp_path, monkeypatch, geometries):
    quintic = "Num : 1\nNumPs : 1\nNumPol : 1\nEta : -200\nH11 : 1\nH21 : 101\nC2 : {50}\nRedun : {0,0,0,0,0}\n{5}\n"
    files = {"jobs/job.json": {"geometries": geometries}, "data/cicy/cicylist.txt": quintic, "data/ks/mine.gz": ""}
    job = write(home := tmp_path / "home", files)
    (home / "data/ks/mine.gz").write_bytes(gzip.compress(b"5 1 1 1 1 1\n"))
    monkeypatch.setenv("CYSCAN_DATA", str(home / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    assert len(assert_travels(job, home, monkeypatch).files) == 2


def test_a_large_list_is_read_where_it_is(tmp_path, monkeypatch):
    keys = {"geometries": {"kreuzer_skarke": {"file": "big.txt"}}}
    job = write(tmp_path / "home", {"job.json": keys, "big.txt": "5 1 1 1 1 1\n" + "\n" * 2000})
    monkeypatch.setattr("cyscan.scan.bundle.MAX_BYTES", 1000)
    bundle = Bundle.of(job)
    bundle.write(tmp_path / "cluster")
    assert (names(bundle), bundle.left) == (["job.json"], [str(job.with_name("big.txt"))])
    assert list(scan_here(tmp_path / "cluster/job.json", tmp_path / "study").table()["h21"]) == [101]
    with pytest.raises(cyscan.InputError, match="limited to"):
        Bundle.of(job, [job.with_name("big.txt")])


@pytest.mark.parametrize(
    ("file", "shown"),
    [
        ("/only/on/the/cluster.gz",) * 2,
        ("https://me:secret@127.0.0.1:1/v05.gz?key=secret", "https://127.0.0.1:1/v05.gz"),
    ],
)
def test_what_only_the_cluster_can_read_is_left_to_it(tmp_path, file, shown):
    assert Bundle.of(write(tmp_path, {"job.json": {"geometries": {"kreuzer_skarke": {"file": file}}}})).left == [shown]


def test_mistakes_are_refused_before_any_cluster_is_asked(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_API_SERVER_ADDRESS", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def submit(*options, **keys):
        return refusal("submit", write(tmp_path, {"job.json": {"geometries": {"list": "quintic"}} | keys}), *options)

    assert "no such file" in submit(geometries={"list": "absent.json"})
    assert "no such file" in submit(geometries={"list": str(tmp_path / "absent.json")})
    assert "did you mean 'kahler'" in submit(kaehler="tip")
    assert "no such file" in submit("--include", tmp_path / "absent")
    assert "is not set here" in submit("--env", "CYSCAN_UNSET")
    assert "number of workers" in submit("--workers", 0)
    assert "cyscan cluster up" in submit()
    for address in ("auto", "ray://127.0.0.1:10001", "127.0.0.1:port", "http://"):
        assert "Ray's dashboard" in submit("--address", address)
    assert "would expand" in submit("--env", "SECRET=a${B}c")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://me:secret@127.0.0.1/mlflow")
    assert "holds a password" in submit()
