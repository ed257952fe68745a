import math

import numpy as np
import pytest
from geometries import as_fan, orbifold_chart_case, within
from scipy.special import gamma

import cyscan
from cyscan.catalogs.cicy_lists import read_cicy_list
from cyscan.catalogs.kreuzer_skarke import read_polytopes, shipped_polytopes
from cyscan.metrics.metric import Metric
from cyscan.metrics.sections import section_metric
from cyscan.metrics.tuning import tuned_quotient
from cyscan.sampling.points import Estimate

LARGE_CICY = [
    [1, 1, 0, 0, 0, 0],
    [0, 0, 1, 1, 0, 0],
    [0, 0, 0, 0, 1, 1],
    [1, 0, 1, 0, 1, 0],
    [0, 1, 0, 1, 0, 1],
    [1, 1, 0, 0, 0, 0],
    [0, 0, 1, 0, 0, 1],
]


def omega_volume(points):
    return points.integral(np.ones(len(points)))


def agree(one, two, largest_error=0.03):
    within(Estimate(one.value / two.value, math.hypot(one.error / one.value, two.error / two.value)), 1, largest_error)


def tuned_volume(manifold, points):
    return cyscan.measure(Metric(tuned_quotient(manifold, manifold.kahler_class())), points).volume_ratio


@pytest.mark.parametrize("sampler", ["torus", "sections"])
@pytest.mark.parametrize("degree", [4, 5])
def test_the_integral_of_omega_on_a_fermat_manifold_is_a_product_of_gamma_functions(degree, sampler):
    """With u = z^d it is the complex Dirichlet integral of prod |u_i|^(2/d - 2) over sum u_i = 1, over d^d."""
    points = cyscan.sample({4: "fermat-quartic", 5: "fermat-quintic"}[degree], 30_000, sampler=sampler)
    exact = np.pi ** (degree - 2) * (gamma(1 / degree) / gamma(1 - 1 / degree)) ** degree / degree ** (degree - 1)
    within(omega_volume(points), exact, 0.01 * exact)
    assert points.max_residual < 1e-12


@pytest.mark.parametrize(
    "geometry", ["bicubic", "tetraquadric", "[[3,3]]", "tian-yau", "schoen", LARGE_CICY, "[[2,3]]", "[[3,4]]"]
)
def test_volumes_at_a_class_other_than_the_samplers(geometry):
    manifold = cyscan.load_geometry(geometry)
    points, t = cyscan.sample(manifold, 20_000), 1 + np.arange(len(manifold.ambient.basis)) % 3 / 2
    within(cyscan.measure(cyscan.reference_metric(manifold, t), points).volume_ratio, 1, 0.025)
    assert points.max_residual < 1e-10


@pytest.mark.parametrize(
    "geometry", [*(f"ks:1:{number}" for number in (1, 2, 3, 5)), "ks:2:1", "ks:3:100", orbifold_chart_case]
)
def test_both_samplers_and_both_reference_metrics_agree_on_toric_hypersurfaces(geometry):
    manifold = geometry() if callable(geometry) else cyscan.load_geometry(geometry)
    torus, sliced = cyscan.sample(manifold, 40_000), cyscan.sample(manifold, 10_000, sampler="sections")
    agree(omega_volume(torus), omega_volume(sliced), 0.06)
    within(tuned_volume(manifold, torus), 1, 0.01)
    within(tuned_volume(manifold, sliced), 1, 0.06)
    sections = cyscan.measure(section_metric(manifold), torus)
    within(sections.volume_ratio, 1, 0.06)
    assert sections.min_eigenvalue > 0


@pytest.mark.parametrize(
    ("geometry", "roots"), [("[[3,3]]", {9}), ("[[2,2,2,2]]", {16}), ("tian-yau", {9}), ("[[2],[4]]", {2, 4})]
)
def test_each_slice_has_as_many_distinct_points_as_the_intersection_number(geometry, roots):
    points = cyscan.sample(geometry, 3000, sampler="sections")
    assert set(np.bincount(points.draw)[:-1]) == roots
    assert len(np.unique(np.abs(points.z[:, -1] / points.z[:, -2] + points.z[:, 0] / points.z[:, 1]).round(10))) == len(
        points
    )


def test_a_draw_that_is_cut_short_does_not_bias_the_sample():
    """Sixteen roots a draw, and one more point."""
    whole, cut = (omega_volume(cyscan.sample("[[2,2,2,2]]", count)).value for count in (160, 161))
    assert cut == pytest.approx(whole, rel=0.02)


def test_a_hyperplane_and_a_quintic_in_p5_give_the_quintic():
    fermat = "x0^5 + x1^5 + x2^5 + x3^5 + x4^5"
    inside = cyscan.load_geometry(
        {"ambient": [5], "polynomials": ["x5 - x0 + 2 x3", f"{fermat} + x1^4 (x5 - x0 + 2 x3)"]}
    )
    one, two = cyscan.sample(inside, 30_000), cyscan.sample("fermat-quintic", 30_000)
    agree(omega_volume(one), omega_volume(two))
    agree(*(p.mean(np.abs(p.z[:, 0]) ** 4 / np.square(np.abs(p.z[:, :5]) ** 2).sum(1)) for p in (one, two)))


def test_the_toric_bicubic_has_the_points_of_the_projective_one():
    bicubic = cyscan.load_geometry("bicubic")
    agree(
        omega_volume(cyscan.sample(bicubic, 20_000)),
        omega_volume(cyscan.sample(as_fan(bicubic), 20_000, sampler="sections")),
    )


@pytest.mark.parametrize("sampler", ["torus", "sections"])
def test_badly_scaled_coordinates_change_only_the_jacobian(sampler):
    scaled = {"ambient": [4], "polynomials": ["(1000 x0)^5 + (x1 / 50)^5 + x2^5 + x3^5 + x4^5"]}
    one, two = (
        omega_volume(cyscan.sample(geometry, 20_000, sampler=sampler)) for geometry in (scaled, "fermat-quintic")
    )
    agree(Estimate(one.value * 20**2, one.error * 20**2), two)


@pytest.mark.parametrize("geometry", ["ks:2:20", "tian-yau"])
def test_error_bars_match_the_scatter_between_seeds(geometry):
    manifold = cyscan.load_geometry(geometry)
    metric = Metric(tuned_quotient(manifold, manifold.kahler_class()))
    found = [cyscan.measure(metric, cyscan.sample(manifold, 1500, seed)) for seed in range(80)]
    for estimates in ([quality.volume_ratio for quality in found], [quality.sigma for quality in found]):
        assert np.std([e.value for e in estimates]) == pytest.approx(np.mean([e.error for e in estimates]), rel=0.3)


@pytest.mark.parametrize("geometry", ["quintic", "schoen"])
def test_a_larger_sample_extends_a_smaller_and_seeds_differ(geometry):
    manifold = cyscan.load_geometry(geometry)
    small, large = cyscan.sample(manifold, 1000), cyscan.sample(manifold, 3000)
    assert (small.z == large.z[:1000]).all()
    assert not np.isin(cyscan.sample(manifold, 1000, seed=1).z[:, 0], large.z[:, 0]).any()


def test_triangulations_share_their_points():
    records = (record.manifolds("all") for record in shipped_polytopes(3))
    first, second = next(family for family in records if len(family) > 1)[:2]
    points = cyscan.sample(first, 30_000)
    assert (points.z == cyscan.sample(second, 30_000).z).all()
    within(tuned_volume(second, points), 1, 0.01)


def test_dependent_equations_are_an_error_and_not_a_sample():
    cubic = "x0^3 + x1^3 + x2^3 + x3^3 + x4^3 + x5^3"
    with pytest.raises(cyscan.CyscanError, match="singular or dependent"):
        cyscan.sample({"ambient": [5], "polynomials": [cubic, f"2 ({cubic})"]}, 100)


def test_a_seeded_few_of_the_cicy_list(shared):
    records = list(read_cicy_list(shared / "data/cicy/cicylist.txt.gz"))
    for place in np.random.default_rng(1).choice(len(records), 6):
        manifold = records[place].manifold()
        points = cyscan.sample(manifold, 5000)
        within(tuned_volume(manifold, points), 1, 0.05)
        assert points.max_residual < 1e-10


@pytest.mark.parametrize("h11", [10, 16, 20])
def test_volumes_at_large_h11(shared, h11):
    (manifold,) = next(read_polytopes(str(shared / "data/ks/samples_h11_6_to_491.txt"), [h11])).manifolds()
    within(tuned_volume(manifold, cyscan.sample(manifold, 20_000)), 1, 0.02)


def test_a_function_is_one_real_number_per_point():
    points = cyscan.sample("quintic", 100)
    square = points.z[:, 0] * points.z[:, 0].conj()
    assert points.mean(square) == points.mean(square.real)
    assert points.integral(1) == omega_volume(points)
    for values, cause in ((points.z[:, 0], "not real"), (square[:, None], "shape"), (square[:1], "shape")):
        for integrate in (points.integral, points.mean):
            with pytest.raises(cyscan.InputError, match=cause):
                integrate(values)


@pytest.mark.parametrize("geometry", ["ks:2:3", "tian-yau"])
def test_the_residual_sees_one_point_that_is_off_the_manifold(geometry):
    points = cyscan.sample(geometry, 100)
    points.z[57, 1] *= 1.001
    expected = max(polynomial.residuals(points.z).max() for polynomial in points.manifold.polynomials)
    assert points.max_residual == pytest.approx(expected)
    assert expected > 1e-6
