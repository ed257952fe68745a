import numpy as np
import pytest
from geometries import orbifold_chart_case, within

import cyscan
from cyscan.geometry.line_bundles import basis_slopes, slope_zero_class
from cyscan.observables.volumes import slopes, volume

TABLE_2 = {(1, -1): (1.414, 1.414), (1, -3): (0.421, 1.955), (1, -4): (0.299, 1.977), (3, -5): (0.853, 1.809)}


def test_a_fitted_metric_has_the_volume_and_the_slopes_of_its_class(bicubic):
    """d_112 = d_122 = 3, so at t = (2, 2) the volume is 24 and O(k) has slope 36 (k_1 + k_2)."""
    within(volume(bicubic, 30_000), 24, 0.25)
    for found, exact in zip(slopes(bicubic, [[1, 0], [2, -3], [1, -1]], 30_000), (36, -36, 0), strict=True):
        within(found, exact, 0.7)


@pytest.mark.parametrize("make", [orbifold_chart_case, lambda: cyscan.load_geometry("fermat-quartic")])
def test_slopes_are_intersection_numbers_on_other_manifolds(make):
    manifold = make()
    metric = cyscan.fit_metric(manifold, steps=100, points=2000)
    for found, exact in zip(slopes(metric, points=40_000), basis_slopes(manifold, metric.kahler_moduli), strict=True):
        within(found, exact, 0.03 * exact)


def test_the_classes_of_slope_zero_are_the_papers():
    for bundle, t in TABLE_2.items():
        assert slope_zero_class(cyscan.load_geometry("bicubic"), bundle, length=2) == pytest.approx(t, abs=6e-4)


def test_several_bundles_can_have_slope_zero_together():
    manifold, bundles = cyscan.load_geometry("tetraquadric"), np.array([[1, -2, 0, 1], [-1, 0, -1, 3]])
    t = manifold.kahler_class(slope_zero_class(manifold, bundles))
    divisor_volumes = [sum(t[j] * t[k] for j in range(4) for k in range(j) if i not in (j, k)) for i in range(4)]
    assert bundles @ divisor_volumes == pytest.approx([0, 0], abs=1e-10)
    assert manifold.volume(t) == pytest.approx(manifold.volume())


@pytest.mark.parametrize("bundles", [[1, 1], [0, 1], [[1, -1], [1, -2]]])
def test_a_slope_that_cannot_vanish_is_refused(bundles):
    with pytest.raises(cyscan.OutOfScope, match="no class"):
        slope_zero_class(cyscan.load_geometry("bicubic"), bundles)


@pytest.mark.parametrize(("bundle", "cause"), [([1], "needs 2 integers"), ([0.5, 1], "integers"), ("k", "integers")])
def test_a_bad_bundle_is_refused(bicubic, bundle, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        slopes(bicubic, bundle)


def test_points_of_another_manifold_are_refused(bicubic):
    with pytest.raises(cyscan.InputError, match="another manifold"):
        volume(bicubic, cyscan.sample("bicubic", 1000, seed=1))
