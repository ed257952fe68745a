import numpy as np
import pytest
from geometries import orbifold_chart_case, polytope, within

import cyscan
from cyscan.metrics.metric import Metric
from cyscan.observables.columns import OBSERVABLES


def share(z):
    return abs(z[:, 0]) ** 2 / (abs(z) ** 2).sum(1)


def test_symmetry_fixes_the_integrals_on_the_fermat_quintic(fermat):
    """Permutations give each coordinate a fifth of the volume, and phases make z0 conj(z1) average to zero."""
    points = cyscan.sample(fermat.manifold, 20_000)
    within(cyscan.integrate(fermat, share, points), 27 * 5 / 6 / 5, 0.08)
    mixed, imaginary = cyscan.integrate(
        fermat, lambda z: np.c_[z[:, 0] * z[:, 1].conj() / (abs(z) ** 2).sum(1), 1j * share(z)], points
    )
    within(mixed, 0, 0.08)
    within(imaginary, 4.5j, 0.08)


def test_the_volume_form_is_the_metrics_and_not_that_of_omega():
    """By Stokes, a Laplacian integrates to zero in its own metric's volume form alone.

    For Fubini and Study's metric g, the Hessian of log sum c |z|^2 has the trace of another such metric, less 3.
    """
    metric, c = cyscan.reference_metric("quintic"), np.array([2, 1, 1, 1, 1])

    def laplacian(z):
        v = metric.tangents(z)
        x, w = z * c / (abs(z * c) ** 2).sum(1, keepdims=True) ** 0.5, v * c
        along = w @ x.conj()[:, :, None]
        other = (w @ w.conj().mT - along @ along.conj().mT) / (abs(z * c) ** 2).sum(1)[:, None, None]
        return np.trace(np.linalg.solve(metric(z, v), other), axis1=1, axis2=2).real - 3

    points = cyscan.sample("quintic", 30_000)
    within(cyscan.integrate(metric, laplacian, points), 0, 0.01)
    wrong = points.mean(laplacian(points.z))
    assert abs(wrong.value) > 6 * wrong.error


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda z: abs(z[:, 0]) ** 2, "rescaled"),
        (lambda z: z[:, 0] / np.linalg.norm(z[:, :3], axis=1), "rescaled"),
        (share, "rescaled"),  # of degree zero under one scaling of all six coordinates, but not under both
        (lambda z: z[0], r"\(256,\) or \(256, k\), not \(6,\)"),
        (lambda z: None, "numbers, not None"),
        (lambda z: np.full(len(z), np.nan), "not finite"),
    ],
)
def test_what_is_no_function_on_the_manifold_is_refused(bicubic, function, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        cyscan.integrate(bicubic, function, 1000)


class Dented(Metric):
    """The reference metric, but times a `factor` at some points."""

    def __init__(self, plain, z, factor=-1):
        super().__init__(plain.quotient)
        self.marks, self.factor = z.sum(1), factor

    def dents(self, z):
        return np.isin(z.sum(1), self.marks)

    def local(self, z, dtype=np.float64, **wanted):
        chart, matrix = super().local(z, dtype, **wanted)
        return chart, np.where(self.dents(z)[:, None, None], self.factor * matrix, matrix)


@pytest.fixture(scope="module")
def plain():
    return cyscan.reference_metric("bicubic")


@pytest.fixture(scope="module")
def points(plain):
    return cyscan.sample(plain.manifold, 5000)


@pytest.mark.parametrize(
    ("name", "column", "options"),
    [
        ("volume", "volume_integral", {}),
        ("slopes", "slopes", {}),
        ("spectrum", "lambda_1", {"count": 2, "basis": 50}),
        ("hym", "hym_sigma", {"bundles": [[1, -1]], "method": "galerkin", "basis": 16}),
    ],
)
def test_points_where_a_metric_is_not_positive_are_counted_or_refused(plain, points, name, column, options):
    """Wherever in the sample they lie."""

    def measured(dents):
        return OBSERVABLES[name].measure(Dented(plain, points.z[dents]), 0, points=points, **options)

    whole, dented = measured(slice(0)), measured(slice(2000, 2003))
    assert (whole[f"{name}_strays"], dented[f"{name}_strays"]) == (0, 3)
    assert dented[column] == pytest.approx(whole[column], abs=np.min(whole[f"{column}_err"]) / 4)
    with pytest.raises(cyscan.CyscanError, match="not positive"):
        measured(slice(0, None, 512))


def test_the_error_covers_a_function_that_lives_where_the_metric_is_not_positive(plain, points):
    dented = Dented(plain, points.z[2000:2001])
    whole, found = (cyscan.integrate(metric, dented.dents, points) for metric in (plain, dented))
    assert 0 < whole.value - found.value <= 1.001 * found.error
    assert "not positive at 1 of" in str(found)


def test_one_point_is_too_many_if_it_is_far_from_positive_or_not_finite_or_for_curvature(plain, points):
    for observable, factor, cause in [
        (cyscan.volume, -5, "not positive"),
        (cyscan.volume, np.nan, "not finite"),
        (cyscan.ricci_measure, -1, "not positive"),
    ]:
        with pytest.raises(cyscan.CyscanError, match=cause):
            observable(Dented(plain, points.z[:1], factor), points)


def test_on_a_fan_a_function_is_made_of_characters_of_the_lattice():
    manifold = orbifold_chart_case()
    phase = cyscan.integrate(
        cyscan.reference_metric(manifold), lambda z: np.exp(1j * np.angle(z) @ manifold.ambient.rays[:, 0]), 2000
    )
    assert abs(phase.value) < manifold.volume()
    quintic_by_z5 = polytope([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1, 2, 3, 5], [-2, -3, -4, -5]])
    with pytest.raises(cyscan.InputError, match="rescaled"):
        cyscan.integrate(cyscan.reference_metric(quintic_by_z5), lambda z: np.sin(np.angle(z[:, 0] / z[:, 1])), 1000)


def test_on_a_quotient_a_function_must_be_invariant():
    metric = cyscan.fit_metric("quintic", action="Z5xZ5", steps=30, points=2000)
    mean = cyscan.integrate(metric, lambda z: np.mean([share(z @ g.T) for g in metric.deck], axis=0), 5000)
    within(mean, 5 / 6 / 25 / 5, 2e-4)
    with pytest.raises(cyscan.InputError, match="not one on the quotient"):
        cyscan.integrate(metric, share, 1000)
