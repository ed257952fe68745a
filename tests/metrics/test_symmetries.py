"""Symmetries that are found from the equations, and metrics on free quotients."""

import json
from pathlib import Path

import numpy as np
import pytest
from geometries import as_fan, within
from scan.scanning import scan_here

import cyscan
from cyscan.geometry.polynomial import Polynomial
from cyscan.metrics.descent import AveragedMetric
from cyscan.metrics.symmetries import Group
from cyscan.quotients.action_files import action_from_matrices

NEARLY_NODAL = {"ambient": [3], "polynomials": ["x0^4 + x1^4 + x2^4 + x3^4 - 3.9 x0 x1 x2 x3"]}
PAPER = Path(__file__).parents[2] / "jobs" / "paper_equation_53.json"
CROSSED = {
    "ambient": [2, 2],
    "polynomials": ["x0^3 x3^3 + x1^3 x4^3 + x2^3 x5^3 + 2 (x0^3 + x1^3 + x2^3) (x3^3 + x4^3 + x5^3)"],
}
QUICK = {"steps": 150, "points": 4000}


def turned_fermat():
    """Its symmetries need phases, and so does its complex conjugation."""
    fermat = cyscan.load_geometry("fermat-quintic")
    return fermat.with_polynomials([Polynomial.from_terms(5 * np.eye(5, dtype=int), np.exp(1j * np.arange(5) ** 2), 5)])


def pulled_back(metric, move, z):
    vectors = metric.tangents(z)
    return metric(move(z), move(vectors)), metric(z, vectors)


@pytest.mark.parametrize(
    ("geometry", "t", "order"),
    [
        ("fermat-quintic", None, 5**4 * 120 * 2),
        (turned_fermat, None, 5**4 * 120 * 2),
        (lambda: as_fan(cyscan.load_geometry("fermat-quintic")), None, 5**4 * 120 * 2),
        ("fermat-quartic", None, 4**3 * 24 * 2),
        ("dwork-quintic", None, 5**3 * 120 * 2),
        (PAPER, None, 9 * 2),
        (CROSSED, [1, 1], 3**4 * 6 * 2 * 2),
        (CROSSED, [1, 2], 3**4 * 6 * 2),  # the factors can no longer be exchanged
        (lambda: (x := cyscan.load_geometry("quintic")).with_polynomials(x.polynomials), None, 1),
    ],
)
def test_the_known_group_is_found_and_maps_the_manifold_to_itself(geometry, t, order):
    manifold = geometry() if callable(geometry) else cyscan.load_geometry(geometry)
    group, z = Group.found(manifold, manifold.kahler_class(t)), cyscan.sample(manifold, 3).z
    assert group.order == order
    assert max(manifold.polynomials[0].residuals(g(z)).max() for g in [*group.cosets, *group.all_generators]) < 1e-9


def test_a_fit_has_the_symmetries_of_its_manifold_and_gains_by_them():
    metric, plain = (cyscan.fit_metric(turned_fermat(), symmetry=used, **QUICK) for used in (True, False))
    z = cyscan.sample(metric.manifold, 20).z
    for symmetry in Group.found(metric.manifold).all_generators:
        there, here = pulled_back(metric, symmetry, z)
        assert (there.conj() if symmetry.conjugates else there) == pytest.approx(here, abs=1e-10)
    assert metric.report["sigma"] < plain.report["sigma"] / 3
    assert (metric.report["symmetry_order"], plain.report["symmetry_order"]) == (150_000, 1)


def test_by_default_the_fermat_quartic_is_solved_beyond_single_precision():
    metric = cyscan.fit_metric("fermat-quartic", points=2000)
    assert metric.report["sigma"] < 2e-7
    assert cyscan.ricci_measure(metric, 1000).value < 1e-3


def test_near_a_singular_member_the_default_is_not_held_back_by_the_algebraic_model():
    """Alone, that stops at about 4e-3 on this quartic, whose 16 nodes appear at -4."""
    assert cyscan.fit_metric(NEARLY_NODAL, points=2000).report["sigma"] < 4e-4


def test_the_algebraic_model_is_kept_if_the_network_diverges(monkeypatch):
    monkeypatch.setattr("cyscan.metrics.fit.NetworkAttempt.train", lambda *_: False)
    report = cyscan.fit_metric(NEARLY_NODAL, points=2000).report
    assert "degree" in report
    assert 4e-4 < report["sigma"] < 0.02


@pytest.mark.parametrize(
    ("geometry", "group", "order", "volume"),
    [(PAPER, "Z3xZ3", 9, 6 * 2**0.5), ("tetraquadric", "Z2xZ2", 4, 8), ("tian-yau", "Z3", 3, 9)],
)
def test_a_metric_on_a_quotient_is_invariant_and_has_its_volume(geometry, group, order, volume, tmp_path):
    t = [2**0.5] * 2 if geometry == PAPER else None
    cyscan.save_metric(cyscan.fit_metric(geometry, t, action=group, **QUICK), tmp_path)
    metric = cyscan.load_metric(tmp_path)
    z = cyscan.sample(metric.manifold, 20).z
    assert metric.sheets == order
    for matrix in metric.deck:
        there, here = pulled_back(metric, lambda x, matrix=matrix: x @ matrix.T, z)
        assert there == pytest.approx(here, abs=1e-10)
    within(cyscan.volume(metric, 8000), volume / order, 0.02 * volume / order)


def test_an_action_by_dense_matrices_gives_an_invariant_metric_too(tmp_path):
    """Each P1 is reflected in a line that is not an axis."""
    action = action_from_matrices([[2]] * 4, "Z2", [np.kron(np.eye(4, dtype=int), [[1, 1], [0, -1]])], [[[1]]])
    cyscan.save_metric(cyscan.fit_metric("tetraquadric", action=action, **QUICK), tmp_path)
    metric = cyscan.load_metric(tmp_path)
    there, here = pulled_back(metric, lambda x: x @ metric.deck[1].T, cyscan.sample(metric.manifold, 20).z)
    assert isinstance(metric, AveragedMetric)
    assert there == pytest.approx(here, abs=1e-9)
    within(cyscan.volume(metric, 8000), 4, 0.1)


def test_the_spectrum_of_a_quotient_is_the_invariant_part_of_that_of_its_cover():
    """The first level of the Fermat quintic, 41.1, has the 20 functions x_i conj(x_j). Four of them are fixed by a
    cyclic permutation of the coordinates."""
    action = action_from_matrices([[5]], "Z5", [np.roll(np.eye(5, dtype=int), 1, axis=0)], [[[1]]])
    metric = cyscan.fit_metric("fermat-quintic", action=action, **QUICK)
    found = cyscan.spectrum(metric, 20_000, count=5, basis=100)
    z = cyscan.sample(metric.manifold, 10).z
    assert found.eigenfunctions(z @ metric.deck[1].T) == pytest.approx(found.eigenfunctions(z), abs=1e-8)
    assert found.ritz_values[1:] * 5 ** (1 / 3) == pytest.approx([41.1] * 4, rel=0.06)


@pytest.mark.parametrize(
    ("geometry", "t", "action", "cause"),
    [
        (
            "fermat-quintic",
            None,
            lambda: action_from_matrices([[5]], "Z2", [np.eye(5, dtype=int)[[1, 0, 2, 3, 4]]], [[[1]]]),
            "not free",
        ),
        ("bicubic", None, lambda: cyscan.free_actions("quintic", "Z5")[0], "configuration"),
        (
            lambda: (x := cyscan.load_geometry("quintic")).with_polynomials(x.polynomials),
            None,
            lambda: cyscan.free_actions("quintic", "Z5")[0],
            "not invariant",
        ),
        ("tetraquadric", [1, 2, 3, 4], lambda: "Z8", "does not preserve the class"),
        ("quintic", None, lambda: "Z2", "no smooth free quotient"),
    ],
)
def test_what_gives_no_quotient_is_refused(geometry, t, action, cause):
    with pytest.raises(cyscan.CyscanError, match=cause):
        cyscan.fit_metric(geometry() if callable(geometry) else geometry, t, action=action(), **QUICK)


def test_one_job_goes_from_a_matrix_to_the_metrics_on_its_quotients(tmp_path):
    stages = {"quotient_metrics": {"steps": 100, "points": 4000}}
    table = scan_here({"geometries": {"list": ["quintic"]}, "stages": stages}, tmp_path).table("quotient_metrics")
    assert table[["group", "h21"]].to_numpy().tolist() == [["Z5", 21], ["Z5xZ5", 5]]
    assert list(table["volume"]) == pytest.approx([5 / 6 / 5, 5 / 6 / 25])
    assert ((table["volume_integral"] - table["volume"]).abs() < 4 * table["volume_integral_err"]).all()
    assert (table["sigma"] < table["sigma_reference"] / 3).all()
    assert json.loads(table["action"][1])["free"]
