import numpy as np
import pytest
from geometries import within
from scan.scanning import scan_here

import cyscan
from cyscan.observables.volumes import slopes


def test_donaldsons_metric_is_balanced_on_other_points():
    """Its sections are orthonormal. At degree 5 on the quartic, four combinations of the 56 monomials vanish on X."""
    metric = cyscan.fit_metric("[[4]]", model="donaldson", degree=5, points=2000)
    points = cyscan.sample("[[4]]", 50_000)
    values, vectors = np.linalg.eigh(metric.matrix)
    assert (values > 1e-9 * values.max()).sum() == 52
    s = (vectors * np.sqrt(values.clip(0)))[:, 4:].T @ metric.values(metric.quotient.chart(points.z).x)
    gram = s * (points.weight / np.square(np.abs(s)).sum(0)) @ s.conj().T / points.weight.sum()
    assert 52 * gram == pytest.approx(np.eye(52), abs=0.05)


def test_sigma_falls_with_the_degree_and_faster_when_it_is_minimised():
    def sigma(model, degree):
        return cyscan.fit_metric("fermat-quintic", model=model, degree=degree, points=10_000).report["sigma"]

    balanced = [sigma("donaldson", degree) for degree in (1, 2, 3)]
    assert balanced[0] == pytest.approx(0.37, abs=0.015)  # by symmetry it is Fubini and Study's
    assert balanced[2] < 0.8 * balanced[1] < 0.64 * balanced[0]
    assert sigma("algebraic", 6) < 0.1 * sigma("algebraic", 3) < 0.1 * balanced[2]


@pytest.mark.parametrize("model", ["donaldson", "algebraic"])
@pytest.mark.parametrize(("geometry", "t"), [("bicubic", [0.7, 1.4]), ("weights:1,1,2,2,2", None)])
def test_the_metric_is_in_the_class_asked_for(model, geometry, t):
    metric = cyscan.fit_metric(geometry, t, model=model, degree=1, points=5000)
    for found, exact in zip(slopes(metric, points=20_000), cyscan.describe(metric.manifold, t)["divisor_volumes"]):
        within(found, 2 * exact, 0.05 * exact)


@pytest.mark.parametrize(("t", "degree", "cause"), [([1, 2**0.5], 1, "proportional"), ([1, 1], 90, "limit")])
def test_what_has_no_small_bundle_is_refused(t, degree, cause):
    with pytest.raises(cyscan.OutOfScope, match=cause):
        cyscan.fit_metric("bicubic", t, model="algebraic", degree=degree, points=1000)


def test_a_scan_compares_models_and_goes_on_past_one_that_fails(tmp_path):
    fits = [{"model": "donaldson", "degree": 50}, {"model": "algebraic", "degree": 4}, {"steps": 30, "symmetry": False}]
    stages = {"sample": {"points": 2000}, "models": {"fits": fits, "ricci_points": 1000}}
    table = scan_here({"geometries": {"list": ["fermat-quintic"]}, "stages": stages}, tmp_path).table("models")
    assert list(table["model"]) == ["donaldson", "algebraic", "phi"]
    assert "limit" in table["reason"][0]
    assert table["sigma"][1] < table["sigma"][2] < table["sigma_reference"][2]
