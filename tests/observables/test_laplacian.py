import numpy as np
import pytest

import cyscan
from cyscan.metrics.metric import Metric
from cyscan.metrics.stencils import stencil
from cyscan.observables.laplacian import spectrum


@pytest.fixture(scope="module")
def found(fermat):
    return spectrum(fermat, count=45)


def test_the_fermat_quintic_has_its_known_levels(found):
    assert found.multiplicities == [1, 20, 20, 4]
    assert found.values == pytest.approx([0] + [41.0] * 20 + [78.5] * 20 + [84.3] * 4, rel=0.02)
    assert (found.errors[1:21] < 1.5).all()


def test_eigenfunctions_are_orthonormal_on_other_points(found):
    points = cyscan.sample("fermat-quintic", 10_000, seed=5)
    values = found.eigenfunctions(points.z)
    assert points.weight @ values[:, 1:] / points.weight.sum() == pytest.approx(0, abs=0.05)
    assert (values.T * points.weight) @ values / points.weight.sum() == pytest.approx(np.eye(45), abs=0.2)


def test_an_eigenfunction_solves_the_equation_point_by_point(fermat, found):
    z, rule = cyscan.sample("fermat-quintic", 100, seed=5).z, stencil(3, mixed=False)
    x = fermat.quotient.chart(z).x
    tangents = fermat.tangents(x)
    axes = np.linalg.inv(np.linalg.cholesky(fermat.pulled_back(x, tangents))) @ tangents
    moved, _ = fermat.variety.graph(x, axes, fermat.variety(x)[1].conj(), rule.steps)
    f = found.eigenfunctions(moved.reshape(-1, 5))[:, 1].reshape(len(z), -1)
    assert np.abs(4 * np.pi * f @ np.trace(rule.second).real / found.values[1] + f[:, 0]).mean() < 0.15


def test_a_generic_manifold_has_no_large_multiplicity_and_a_larger_basis_stays_within_the_errors():
    metric = cyscan.fit_metric("ks:2:1", steps=200, points=2000)
    small, large = (spectrum(metric, count=6, basis=basis, points=40_000) for basis in (100, 400))
    assert len(large.levels) >= 3
    assert (large.errors < 0.08 * large.values + 1e-12).all()
    assert (np.abs(small.values - large.values) <= 3 * np.hypot(small.errors, large.errors)).all()


@pytest.mark.parametrize(
    ("options", "cause"), [({"count": 400}, "basis of at least 1600"), ({"points": 2000}, "at least 26000 points")]
)
def test_too_little_for_the_request_is_refused(fermat, options, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        spectrum(fermat, **options)


def test_a_metric_that_is_not_positive_is_refused(fermat):
    class Negative(Metric):
        def local(self, z, dtype=np.float64, **wanted):
            chart, matrix = super().local(z, dtype, **wanted)
            return chart, matrix * [1, -1, -1]

    with pytest.raises(cyscan.CyscanError, match="not positive"):
        spectrum(Negative(fermat.quotient), count=2, basis=30, points=1000)
