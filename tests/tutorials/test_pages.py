"""Each tutorial, as it is printed but for its sizes."""

import re
from pathlib import Path

import pytest
from scan.scanning import free_port
from tutorials.pages import follow, shell

import cyscan

PAGES = Path(__file__).parents[2] / "docs" / "tutorials"


def followed(name, changes, folder, environment):
    text = (PAGES / f"{name}.md").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return dict(follow(text, folder, environment))


def output(steps, part):
    return next(printed for step, printed in steps.items() if part in step)


def test_survey(tmp_path, environment):
    changes = {"{h11: 3,": "{h11: 3, limit: 10,", "--limit 20": "--limit 2", "points: 20000": "points: 2000"}
    changes |= {
        "steps: 1000": "steps: 100",
        "count: 10, basis: 400, points: 40000": "count: 3, basis: 100, points: 5000",
    }
    followed("survey", changes, tmp_path, environment)
    survey, smallest = (cyscan.open_study(tmp_path / "out" / name).table() for name in ("survey", "smallest"))
    assert list(smallest.id) == list(survey.sort_values("volume", kind="stable").id[:2])
    assert (smallest.lambda_1 > 3 * smallest.lambda_1_err).all()
    assert (tmp_path / "figure.png").exists()
    assert "lambda_1" in (tmp_path / "out" / "smallest" / "report.html").read_text()


def test_notebook(tmp_path, environment):
    changes = {"steps=2000": "steps=300, points=5000", "steps=4000": "steps=600, points=2000"}
    changes |= {"points=200_000": "points=2000", "points=100_000": "points=10_000"}
    steps = followed("notebook", changes, tmp_path, environment)
    energy, error, bound = map(float, re.findall(r"[0-9.]+", output(steps, "def energy")))
    assert energy == pytest.approx(bound, abs=4 * error)
    assert error < 0.02 * bound
    paper = cyscan.load_geometry(PAGES.parents[1] / "jobs" / "paper_equation_53.json")
    assert cyscan.load_metric(tmp_path / "bicubic-metric").manifold.has_equations_of(paper)


def test_quotients(tmp_path, environment):
    matrix = '"[[2],[2],[2],[2]]"'
    changes = {"cyscan data fetch cicy\n": "", "cyscan quotients cicy:7862": f"cyscan quotients {matrix} --group Z2,Z4"}
    changes |= {"cicy: {numbers: [7862]}": f"list: [{matrix}]", "quotients: {}": "quotients: {groups: [Z2, Z4]}"}
    changes |= {"steps: 1000, points: 20000": "steps: 100, points: 2000"}
    changes |= {f"{line}\n": f"{line} --port {free_port()}\n" for line in ("cluster up", "ui out/quotients")}
    try:
        steps = followed("quotients", changes, tmp_path, environment)
    finally:
        shell("cyscan cluster down", tmp_path, environment)
    table = cyscan.open_study(tmp_path / "out" / "quotients").table("quotient_metrics", sort="sigma")
    assert dict(zip(table.group, table.volume)) == {"Z2": 4, "Z4": 2}
    assert f" {table.group[0]} " in output(steps, "cyscan runs").splitlines()[1]
    assert output(steps, "study.runs").splitlines()[-1].startswith(f"{table.group[0]} ")
    assert "<title>MLflow</title>" in output(steps, "cyscan ui")
