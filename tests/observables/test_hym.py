import numpy as np
import pytest

import cyscan
from cyscan.metrics.stencils import stencil
from cyscan.observables.hym import hym_connection


@pytest.fixture(scope="module", params=["network", "galerkin", "symmetric"])
def connection(request, bicubic):
    if request.param == "symmetric":  # the Fermat bicubic's permutations, phases and conjugation
        terms = "x0^3 x3^3 + x1^3 x4^3 + x2^3 x5^3 + 0.7 x0^3 x4^3 + 0.7 x1^3 x5^3 + 0.7 x2^3 x3^3"
        extra = " + 0.2 x0^3 x5^3 + 0.2 x1^3 x3^3 + 0.2 x2^3 x4^3 + 1.5 x0 x1 x2 x3 x4 x5"
        metric = cyscan.fit_metric({"ambient": [2, 2], "polynomials": [terms + extra]}, steps=200, points=2000)
        assert metric.report["symmetry_order"] > 6
        return hym_connection(metric, [1, -1], 1000, steps=400)
    return hym_connection(bicubic, [1, -1], 2000, method=request.param, steps=400, basis=200)


def test_the_curvature_loses_most_of_its_trace(connection):
    metric, points = connection.metric, cyscan.sample(connection.metric.manifold, 1000, seed=3)
    v = metric.tangents(points.z)
    plain = [cyscan.reference_metric(metric.manifold, t)(points.z, v) for t in ([2, 1], [1, 2])]
    traces = [
        points.mean(np.abs(np.trace(np.linalg.solve(metric(points.z, v), form), axis1=1, axis2=2))).value
        for form in (connection.curvature(points.z, v), plain[0] - plain[1])
    ]
    assert traces[0] / traces[1] == pytest.approx(connection.sigma.value, rel=0.25)
    assert connection.sigma.value < 0.4


def test_the_curvature_and_the_gauge_field_are_derivatives_of_the_bundle_metric(connection):
    metric, rule = connection.metric, stencil(3, mixed=True)
    chart, back = metric.quotient.chart(cyscan.sample(metric.manifold, 5).z, frame=True), np.exp(-metric.quotient.shift)
    moved, _ = metric.variety.graph(chart.x, chart.frame, metric.variety(chart.x)[1].conj(), rule.steps)
    logs, z, v = connection.log_metric(moved.reshape(-1, 6) * back).reshape(5, -1), chart.x * back, chart.frame * back
    assert connection.curvature(z, v) == pytest.approx(-np.einsum("abs,ps->pab", rule.second, logs), abs=1e-3)
    assert connection.gauge_field(z, v) == pytest.approx(logs @ rule.first.T, abs=1e-4)


def test_the_norm_of_a_section_is_a_function(connection):
    z = cyscan.sample(connection.metric.manifold, 5).z
    scaled = z * np.repeat([3j, 0.2], 3)
    one, two = (connection.log_metric(x) + np.log(np.abs(x[:, 0] / x[:, 3]) ** 2) for x in (z, scaled))
    assert one == pytest.approx(two, abs=1e-9)


@pytest.mark.parametrize(("bundle", "cause"), [([1, -2], r"O\(1, -2\) has slope -36 "), ([0, 0], "trivial")])
def test_a_bundle_with_nothing_to_solve_is_refused(bicubic, bundle, cause):
    with pytest.raises(cyscan.OutOfScope, match=cause):
        hym_connection(bicubic, bundle)
