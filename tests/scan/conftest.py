import json
from collections import Counter
from types import SimpleNamespace

import pytest
from scan.scanning import ODD_NAME, completed, job_file, scan_here


@pytest.fixture(scope="session", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("RAY_worker_niceness", "0")  # on a busy machine they would starve
        yield


@pytest.fixture(scope="session")
def metrics(tmp_path_factory, environment):
    """Four small metrics, from the command line on two workers."""
    folder = tmp_path_factory.mktemp("metrics") / ODD_NAME
    stages = {"sample": {"points": 2000}, "metric": {"steps": 30}, "probes:curves": {"power": 2}, "probes:sockets": {}}
    job = job_file(folder, geometries={"list": ["bicubic", "ks:2:1"]}, kahler={"grid": 2}, stages=stages)
    out, cwd = folder / "study", tmp_path_factory.mktemp("cwd")
    printed = completed("-m", "cyscan", "run", job, "--out", out, "--workers", 2, "--json", cwd=cwd)
    return SimpleNamespace(job=job, out=out, cwd=cwd, summary=json.loads(printed))


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Gives the rows on which a stage of `probes` has run since it was last asked about that stage."""
    log, seen = tmp_path / "calls", Counter()
    log.touch()
    monkeypatch.setenv("PROBE_LOG", str(log))

    def since(stage):
        rows = [row for name, row in map(str.split, log.read_text().splitlines()) if name == stage]
        new, seen[stage] = rows[seen[stage] :], len(rows)
        return new

    return since


@pytest.fixture
def scan(tmp_path, calls):
    """Runs a job, given by its keys, into a study of the test's folder."""

    def run(keys, out="study", **options):
        return scan_here(job_file(tmp_path, **keys), out if ":" in out else tmp_path / out, **options)

    return run


@pytest.fixture
def s3(monkeypatch):
    """S3 in memory, with short leases. tests/cluster has a real server."""
    from obstore.store import MemoryStore

    bucket = MemoryStore()
    monkeypatch.setattr("cyscan.store.s3._connect", lambda *_: bucket)
    monkeypatch.setattr("cyscan.store.s3.BEAT_SECONDS", 0.02)
    return bucket
