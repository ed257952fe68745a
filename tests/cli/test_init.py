import re
from importlib.metadata import version

import pytest
from scan.scanning import command, refusal

from cyscan.catalogs.documents import read_document, validate
from cyscan.cli.init import STARTER
from cyscan.scan.job import Job
from cyscan.scan.plan import Plan
from cyscan.scan.stages import ordered_stages

LINES = STARTER.read_text().splitlines()


def test_it_writes_a_job_and_never_overwrites_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "cyscan run job.yaml --out out/job" in command("init").out
    assert Plan.of("job.yaml").extent.rows == 6
    (tmp_path / "job.yaml").write_text("mine")
    assert all("job.yaml: File exists" in refusal("init", *place) for place in ([], [tmp_path]))
    assert (tmp_path / "job.yaml").read_text() == "mine"
    assert "No such file or directory" in refusal("init", "absent/job.yaml")
    assert "ends in .yaml" in refusal("init", "job.json")


@pytest.mark.parametrize("number", [number for number, line in enumerate(LINES) if line.startswith("  # ")])
def test_each_line_that_is_commented_out_is_valid(tmp_path, number):
    key = next(found[0] for line in LINES[number::-1] if (found := re.match(r"\w+", line)))
    (tmp_path / "line.yaml").write_text(f"{key}:\n{LINES[number].replace('# ', '', 1)}")
    job = validate(Job, read_document(STARTER) | read_document(tmp_path / "line.yaml"))
    assert job.stages.keys() <= ordered_stages(job.stages, tmp_path).keys()


def test_the_version_is_printed():
    assert command("--version").out == f"cyscan {version('cyscan')}\n"
