import json
from types import SimpleNamespace

import pytest
from scan.scanning import ODD_NAME, completed, job_file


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
