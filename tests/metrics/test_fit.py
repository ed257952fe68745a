import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from geometries import as_fan, within

import cyscan
from cyscan.catalogs.kreuzer_skarke import read_polytopes, shipped_polytopes
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.metric import Metric
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.replay import CAPACITY, REFILL, REUSE, Replay
from cyscan.metrics.tuning import tuned_quotient, tuning_points


@pytest.fixture(scope="module")
def bicubic():
    return cyscan.fit_metric("bicubic", [1, 1.5], steps=600, points=10_000)


def test_sigma_of_the_fubini_study_metric_on_the_fermat_quintic():
    sigma = cyscan.measure(cyscan.reference_metric("fermat-quintic"), cyscan.sample("fermat-quintic", 50_000)).sigma
    assert sigma.value == pytest.approx(0.37, abs=0.007)


def test_a_fit_keeps_its_class_and_its_report_holds_on_other_points(bicubic):
    quality = cyscan.measure(bicubic, cyscan.sample(bicubic.manifold, 20_000, seed=5, sampler="sections"))
    within(quality.volume_ratio, 1, 0.015)
    assert quality.sigma.value == pytest.approx(bicubic.report["sigma"], rel=0.08)
    assert bicubic.report["sigma"] < bicubic.report["sigma_reference"] / 5
    assert quality.min_eigenvalue > 0


def test_the_toric_and_the_projective_bicubic_get_the_same_metric(bicubic):
    """Yau's metric is unique, so two fits from different references and different points must meet."""
    toric = cyscan.fit_metric(as_fan(bicubic.manifold), [1, 1.5], steps=600, points=5000, seed=1)
    z = cyscan.sample(bicubic.manifold, 2000).z
    vectors, plain = bicubic.tangents(z), cyscan.reference_metric(bicubic.manifold, [1, 1.5])
    near, far = (np.linalg.norm(m(z, vectors) - bicubic(z, vectors), axis=(1, 2)).mean() for m in (toric, plain))
    assert near < far / 5


def test_a_stored_metric_is_the_same_metric(bicubic, tmp_path):
    cyscan.save_metric(bicubic, tmp_path / "metric")
    loaded, z = cyscan.load_metric(tmp_path / "metric"), cyscan.sample(bicubic.manifold, 100).z
    vectors = bicubic.tangents(z)
    found = loaded(torch.tensor(z), torch.tensor(vectors))
    assert found.dtype == torch.complex128
    assert found.numpy() == pytest.approx(bicubic(z, vectors), abs=1e-12)
    assert loaded.report == bicubic.report
    with pytest.raises(cyscan.InputError, match="not empty"):
        cyscan.save_metric(bicubic, tmp_path / "metric")


def test_fits_repeat_and_scale_with_the_class():
    one, again, large = (
        cyscan.fit_metric("ks:2:10", k * cyscan.load_geometry("ks:2:10").kahler_class(), steps=30, points=2000)
        for k in (1, 1, 1024)
    )
    z = cyscan.sample(one.manifold, 50).z
    vectors = one.tangents(z)
    assert (one(z, vectors) == again(z, vectors)).all()
    assert large(z, vectors) / 1024 == pytest.approx(one(z, vectors), abs=0.02)


def non_favourable():
    return next(x for record in shipped_polytopes(3) if not (x := record.manifolds()[0]).favourable)


@pytest.mark.parametrize("geometry", ["ks:1:5", "ks:5:4801", non_favourable, "[[3,3]]", "schoen", "[[2,3]]", "[[2,5]]"])
def test_every_kind_of_geometry_trains(geometry):
    report = cyscan.fit_metric(geometry() if callable(geometry) else geometry, steps=300, points=5000).report
    assert report["sigma"] < report["sigma_reference"] / 2.5
    assert report["min_eigenvalue"] > 0


def test_high_degrees_do_not_underflow(shared):
    (manifold,) = next(read_polytopes(str(shared / "data/ks/samples_h11_6_to_491.txt"), [16])).manifolds()
    report = cyscan.fit_metric(manifold, steps=200, points=10_000).report
    assert report["sigma"] < report["sigma_reference"] / 2


def test_degrees_in_the_hundreds_do_not_overflow(shared):
    (record,) = read_polytopes(str(shared / "data/ks/samples_h11_6_to_491.txt"), [20], [212])
    (manifold,) = record.manifolds()
    metric = Metric(tuned_quotient(manifold, manifold.kahler_class()))
    within(cyscan.measure(metric, cyscan.sample(manifold, 10_000)).volume_ratio, 1, 0.05)


def test_a_target_stops_the_fit():
    report = cyscan.fit_metric("fermat-quintic", sigma=0.02, points=5000).report
    assert report["sigma"] < 0.02
    assert report["steps"] <= 1500


def test_a_failed_volume_check_is_an_error():
    points = cyscan.sample("quintic", 10_000)
    with pytest.raises(cyscan.FitError, match="volume check"):
        cyscan.fit_metric("quintic", steps=30, points=replace(points, weight=1.2 * points.weight))


def test_a_wild_fit_is_retried_damped_or_refused():
    try:
        metric = cyscan.fit_metric("quintic", steps=100, points=5000, learning_rate=1, width=128, depth=6)
    except cyscan.FitError:
        return
    assert metric.report["attempts"] > 1 or metric.report["damping"] < 1
    assert metric.report["min_eigenvalue"] > 0
    assert metric.report["sigma"] < 1.05 * metric.report["sigma_reference"]


@pytest.mark.parametrize(
    ("psi", "nearly", "singular"),
    [(0.5, False, False), (0.999, True, False), (1, True, True), (np.exp(0.4j * np.pi), True, True)],
)
def test_the_dwork_quintic_is_flagged_at_and_near_its_conifold_points(psi, nearly, singular):
    manifold = cyscan.load_geometry("dwork-quintic", parameters={"psi": psi})
    found = cyscan.describe(manifold)
    assert (found["nearly_singular"], found["singular"]) == (nearly, singular)


def test_each_point_is_trained_on_as_its_weight_says_and_at_even_intervals():
    manifold = cyscan.load_geometry("quintic")
    z = cyscan.sample(manifold, REFILL).z
    weight = np.resize([0.01, 0.5, 1.0, 2.49], REFILL)
    inputs = Inputs.calibrated(Quotient(manifold, manifold.kahler_class()), z)
    replay = Replay(inputs, itertools.repeat((z, weight)), np.random.default_rng(0))
    replay.draw(REUSE * CAPACITY)  # until the ring is full
    places = replay.draw(REUSE * CAPACITY)
    totals = np.bincount(places % 4, replay.weight[places])
    assert totals / totals.sum() == pytest.approx(weight[:4] / 4, rel=0.03)
    counts = np.bincount(places, minlength=CAPACITY).reshape(-1, REFILL)
    assert np.ptp(counts, axis=0).max() <= 2
    assert counts[:, ::4].mean() > 0.5


def test_no_input_of_a_hypersurface_of_high_degree_has_spikes_that_would_make_the_metric_negative():
    """Left as they are, some of this one's have Hessians a thousand times the usual size."""
    manifold = cyscan.load_geometry("weights:1,1,12,28,42")
    inputs = Inputs.calibrated(tuned_quotient(manifold, manifold.kahler_class()), tuning_points(manifold).z)
    inputs.evaluate(z := cyscan.sample(manifold, 4000).z, jets := inputs.room(len(z), np.float32))
    assert np.sqrt(np.square(jets[:, 7:]).mean(1)).max() < 60
