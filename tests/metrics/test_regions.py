"""Work that is shared over moduli."""

import numpy as np
import pytest
from scan.scanning import scan_here

import cyscan


@pytest.fixture(scope="module")
def region(tmp_path_factory):
    folder = tmp_path_factory.mktemp("region")
    cyscan.save_metric(cyscan.fit_region("bicubic", [[1, 2], [2, 1]], steps=600, points=2000), folder)
    return cyscan.load_metric(folder)


@pytest.mark.parametrize("t", [[1, 1.9], [7, 4]])
def test_one_network_gives_the_metric_in_each_class_of_its_region(region, t):
    metric = cyscan.fit_metric("bicubic", t, start=region, steps=0, points=5000)
    assert metric.report["sigma"] < metric.report["sigma_reference"] / 6
    assert metric.report["steps"] == 0
    exact = cyscan.describe("bicubic", t)["divisor_volumes"]
    assert [slope.value / 2 for slope in cyscan.slopes(metric, points=10_000)] == pytest.approx(exact, rel=0.04)


def test_a_warm_start_beats_a_cold_one_and_leaves_its_start_alone(region):
    before = region.arrays()["last"].copy()
    warm, cold = (cyscan.fit_metric("bicubic", [1, 2], start=start, steps=100, points=3000) for start in (region, None))
    assert warm.report["sigma"] < 0.7 * cold.report["sigma"]
    assert np.array_equal(before, region.arrays()["last"])


def test_one_network_serves_a_family_between_the_members_that_it_saw():
    def member(psi):
        return cyscan.load_geometry("dwork-quintic", parameters={"psi": psi})

    region = cyscan.fit_region([member(psi) for psi in np.linspace(0, 0.6, 7)], steps=400, points=2000)
    assert region.report["symmetry_order"] == 30_000  # not the larger group of psi = 0
    for psi in (0, 0.55):
        assert cyscan.fit_metric(member(psi), start=region, steps=0, points=3000).report["sigma"] < 0.01


def test_a_start_with_other_symmetries_is_refused():
    """The two members are isomorphic, but their complex conjugations are different maps."""
    start = cyscan.fit_metric("dwork-quintic", steps=20, points=2000)
    turned = cyscan.load_geometry("dwork-quintic", parameters={"psi": 0.5 * np.exp(0.4j * np.pi)})
    with pytest.raises(cyscan.InputError, match="symmetries that this point lacks"):
        cyscan.fit_metric(turned, start=start)


def test_a_row_that_shares_a_network_does_not_depend_on_the_other_rows(tmp_path):
    stages = {"sample": {"points": 2000}, "metric": {"steps": 0, "start": {"kahler": {"grid": 4}, "steps": 60}}}
    both, one = (
        scan_here(
            {"geometries": {"list": ["bicubic"]}, "kahler": {"points": points}, "stages": stages}, tmp_path / name
        ).table()
        for name, points in (("both", [[1, 1], [1, 1.5]]), ("one", [[1, 1.5]]))
    )
    assert both["start_key"].nunique() == 1
    assert both["sigma"][0] != both["sigma"][1] == one["sigma"][0] < one["sigma_reference"][0] / 2


def test_rows_of_a_family_and_warm_starts_from_the_tip_run_in_a_scan(tmp_path):
    axis = {"parameter": "psi", "values": [0.1, 0.3]}
    for name, start in (("tip", {}), ("family", {"family": "dwork-quintic", "complex_structure": axis})):
        stages = {"sample": {"points": 2000}, "metric": {"steps": 10, "start": start | {"steps": 60}}}
        job = {"geometries": {"list": ["dwork-quintic"]}, "complex_structure": axis, "stages": stages}
        table = scan_here(job, tmp_path / name).table()
        assert (table["sigma"] < table["sigma_reference"] / 4).all()
        assert table["start_key"].nunique() == (1 if start else 2)


@pytest.mark.parametrize(
    ("geometry", "options", "cause"),
    [
        ("quintic", {}, "not in the family"),
        ("bicubic", {"model": "free"}, "only the model phi"),
        ("bicubic", {"width": 64}, "cannot be set"),
        ("bicubic", {"start": None, "steps": 0}, "needs a metric to start from"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(region, geometry, options, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        cyscan.fit_metric(geometry, **{"start": region} | options)
