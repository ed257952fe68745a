import json

import pytest
from scan.scanning import command, job_file, refusal

from cyscan.scan.estimate import estimate
from cyscan.scan.plan import Plan


def test_a_dry_run_comes_near_the_study_and_writes_nothing(scan, tmp_path):
    stages = {"topology": {}, "probes:kept": {}, "metric": {"steps": 10**7, "where": "h11 > 9"}}
    keys = {"geometries": {"list": ["quintic", "bicubic", "tetraquadric"]}, "kahler": {"grid": 7}, "stages": stages}
    job = job_file(tmp_path, **keys)
    found = json.loads(command("run", job, "--dry-run", "--json", "--out", tmp_path / "study").out)
    assert not (tmp_path / "study").exists()
    study = scan(keys)
    files = [
        path for name in ("tables", "numbers") for path in (tmp_path / "study" / name).rglob("*") if path.is_file()
    ]
    assert (found["geometries"], found["rows"], found["files"]) == (3, study.counts()["rows"], len(files))
    assert found["disk_bytes"] == pytest.approx(sum(path.stat().st_size for path in files), rel=0.3)
    assert found["not_timed"] == ["metric"]
    assert 0 < found["cpu_hours"] < 0.1  # one such metric would take longer
    assert "--out" in refusal("run", job)
    assert "seed was 0" in refusal("run", job_file(tmp_path, **keys, seed=1), "--dry-run", "--out", tmp_path / "study")


def test_a_stage_that_kills_the_trial_counts_with_its_declared_cost(tmp_path):
    job = job_file(tmp_path, geometries={"list": "bicubic"}, kahler={"grid": 1200}, stages=["probes:dying"])
    found = estimate(Plan.of(job))
    assert (found["rows"], found["cpu_hours"], found["not_timed"]) == (1200, 1, ["probes:dying"])
