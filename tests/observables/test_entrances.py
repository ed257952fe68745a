"""The observables from the command line and in a scan."""

import json
from pathlib import Path

import numpy as np
import pytest
from scan.scanning import command, refusal, scan_here

import cyscan
from cyscan.observables.columns import OBSERVABLES
from cyscan.scan.plan import Plan

JOBS = Path(__file__).parents[2] / "jobs"
SMALL = {
    "ricci": {"points": 1000},
    "euler": {"points": 10_000, "evaluations": 1000},
    "spectrum": {"count": 5, "basis": 100, "points": 4000},
    "volume": {"points": 5000},
    "slopes": {"points": 5000},
    "sigma": {"points": 5000},
}


def test_the_command_measures_what_is_asked():
    options = [f"-o{name}.{key}={value}" for name, given in SMALL.items() for key, value in given.items()]
    arguments = "metric bicubic --steps 100 --points 2000 --measure ricci,euler,slopes,spectrum --hym 1,-1 --json"
    found = json.loads(command(*arguments.split(), *options, "-ohym.steps=100", "-ohym.points=1000").out)
    assert found["slopes"] == pytest.approx([9, 9], rel=0.06)
    assert found["volume_integral"] == pytest.approx(3, rel=0.06)
    assert found["euler_integral"] == pytest.approx(-162, rel=0.3)
    assert found["spectrum"] == sorted(found["spectrum"])
    assert (len(found["spectrum"]), found["spectrum"][0]) == (5, 0)
    assert (found["lambda_1"], found["lambda_1_err"]) == (found["spectrum"][1], found["spectrum_err"][1])
    assert all(0 < found[f"{name}_err"] < abs(found[name]) for name in ("ricci", "euler_integral", "hym_sigma"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--hym 1,-2", "O(1, -2) has slope -9 "),
        ("--hym 1", "needs 2 integers"),
        ("--hym 1.5,-1", "integer"),
        ("--measure rici", "did you mean 'ricci'?"),
        ("-o spectrum.cont=3", "did you mean 'count'?"),
        ("-o steps", "NAME=VALUE"),
        ("--model additve", "did you mean 'additive'?"),
        ("--degree 3", "degree does not apply"),
        ("--workers 0", "at least 1"),
        ("--workers 100000 --device cpu", "100000 workers need 100000 cores"),
    ],
)
def test_bad_input_is_refused_before_the_fit(arguments, cause):
    assert cause in refusal("metric", "bicubic", "--steps", "1e7", *arguments.split())


def test_what_an_action_rules_out_is_refused_before_the_fit(tmp_path):
    reflections = np.kron(np.eye(4, dtype=int), [[1, 1], [0, -1]]).tolist()
    action = {"configuration": [[2]] * 4, "group": "Z2", "coordinate_action": [reflections]}
    (dense := tmp_path / "dense.json").write_text(json.dumps(action | {"polynomial_action": [[[1]]]}))
    fit = "metric", "--steps", "1e7", "--quotient"
    assert "permutations and phases" in refusal(*fit, dense, "tetraquadric", "--measure", "spectrum")
    assert "does not preserve the class" in refusal(*fit, "Z4", "tetraquadric", "--kahler=1,2,3,4", "--hym=1,-1,0,0")


def test_the_slopes_on_a_quotient_are_those_on_its_cover_over_the_order():
    """On the bicubic at t = (1, 1), O(1, 0) has the slope 3 (2 t1 t2 + t2^2) = 9."""
    metric = cyscan.fit_metric("bicubic", action="Z3xZ3", steps=20, points=2000)
    found = OBSERVABLES["hym"].measure(metric, 0, bundles=[[1, -1], [1, 0]], steps=20, points=1000)
    assert found["hym_slopes"] == pytest.approx([0, 1], abs=1e-12)


def test_a_target_sigma_does_not_displace_the_measure_of_that_name():
    assert "sigma: points" in refusal("metric", "bicubic", "--sigma", "1e-9", "-o", "sigma.points=5")


def test_a_list_of_numbers_is_one_bundle():
    stages = {name: {"bundles": [1, -1]} for name in ("topology", "slopes", "hym")}
    options = Plan.of({"geometries": {"list": ["bicubic"]}, "stages": stages}).options
    assert [options[name]["bundles"] for name in stages] == [[[1, -1]]] * 3


def test_a_quotients_metric_is_on_the_rows_own_equations_or_says_why_not(tmp_path):
    lopsided = {"ambient": [4], "polynomials": ["x0^5 + x1^5 + x2^5 + x3^5 + x4^5 + x0^4 x1 / 3"]}
    stages = {"quotients": {"groups": "Z5"}, "quotient_metrics": {"steps": 30, "points": 2000}}
    study = scan_here({"geometries": {"list": ["dwork-quintic", lopsided]}, "stages": stages}, tmp_path)
    dwork, other = study.table("quotient_metrics").to_dict("records")
    assert study.metric(dwork["metric_key"]).manifold.has_equations_of(cyscan.load_geometry("dwork-quintic"))
    assert "not invariant" in other["reason"]


def test_a_scan_finds_the_points_of_slope_zero_and_measures_there(tmp_path):
    bundles = [[1, -2], [2, -1], [1, 1]]
    stages = {name: SMALL[name] for name in ("volume", "ricci", "spectrum")} | {
        "sample": {"points": 2000},
        "metric": {"steps": 50},
        "slopes": {"points": 5000, "bundles": bundles},
        "hym": {"bundles": bundles[:1], "steps": 100, "points": 1000},
    }
    job = {"geometries": {"list": ["bicubic"]}, "kahler": {"slope_zero": bundles}, "stages": stages}
    first, second, third = scan_here(job, tmp_path).table().to_dict("records")
    assert (first["status"], first["volume"]) == ("ok", pytest.approx(3))
    assert first["slopes_exact"][0] == pytest.approx(0, abs=1e-10)
    assert (abs(np.subtract(first["slopes"], first["slopes_exact"])) / first["slopes_err"] < 4).all()
    assert 0 < first["hym_sigma"] < 0.6
    assert (second["status"], third["status"]) == ("skipped", "skipped")
    assert "O(1, -2) has slope -" in second["reason"]


def test_the_papers_jobs_are_valid_and_have_its_geometries():
    plans = {path.stem: Plan.of(path) for path in [*JOBS.glob("paper_*.yaml"), JOBS / "bicubic_spectrum.yaml"]}
    bicubic, toric = (
        next(plans[name].shards()).entries[0].members()[0][0]() for name in ("paper_bicubic", "paper_toric")
    )
    volumes = map(bicubic.volume, plans["paper_bicubic"].job.kahler.classes(bicubic, range(7), 0))
    assert list(volumes) == pytest.approx([8.49, 4.97, 2.93, 2.02, 6.87, 7.59, 6.16], abs=0.006)
    assert toric.volume() == pytest.approx(20 / 6)


def test_the_typed_bicubic_is_the_reference_one(shared):
    files = JOBS / "paper_equation_53.json", shared / "bench" / "paper_bicubic.json"
    typed, reference = map(cyscan.load_geometry, files)
    assert typed.has_equations_of(reference)
