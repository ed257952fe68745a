import numpy as np
import pytest
from scipy.optimize import minimize

import cyscan
from cyscan.catalogs.kreuzer_skarke import read_polytopes
from cyscan.geometry import grids

GEOMETRIES = ["bicubic", "tetraquadric", "ks:2:36", "ks:3:100", "ks:5:4000"]


@pytest.mark.parametrize("geometry", GEOMETRIES[2:])
def test_the_tip_is_the_shortest_class_with_no_curve_below_one(geometry):
    cone = cyscan.load_geometry(geometry).kahler_cone
    stretched = {"type": "ineq", "fun": lambda t: cone.walls @ t - 1}
    found = minimize(lambda t: t @ t, 3 * cone.tip, constraints=stretched, method="SLSQP", tol=1e-12)
    assert cone.tip == pytest.approx(found.x, abs=1e-4)


def test_there_is_a_tip_at_large_h11(shared):
    record = next(read_polytopes(str(shared / "data/ks/samples_h11_6_to_491.txt"), [100]))
    (manifold,) = record.manifolds()
    assert (manifold.kahler_cone.walls @ manifold.kahler_cone.tip).min() == pytest.approx(1)
    with pytest.raises(cyscan.OutOfScope, match="limited to 64"):
        cyscan.reference_metric(manifold)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_grids_keep_the_volume_stay_off_the_walls_and_nest(geometry):
    manifold = cyscan.load_geometry(geometry)
    cone, points = manifold.kahler_cone, np.array(grids.grid(manifold, range(32), 1 / 3))
    assert (points[0] == cone.tip).all()
    assert len(np.unique(points.round(9), axis=0)) == 32
    assert points[5:9] == pytest.approx(np.array(grids.grid(manifold, range(5, 9), 1 / 3)))
    drawn = np.array(grids.random_points(manifold, range(16), 1 / 3, seed=1))
    assert drawn[7:] == pytest.approx(np.array(grids.random_points(manifold, range(7, 16), 1 / 3, seed=1)))
    for group in (points, drawn):
        assert list(map(manifold.volume, group)) == pytest.approx([manifold.volume()] * len(group))
        assert 1 / 3 - 1e-6 <= (group @ cone.walls.T / (cone.walls @ cone.tip)).min() < 0.5


def test_a_cone_of_one_dimension_has_one_grid_point():
    assert np.array(grids.grid(cyscan.load_geometry("quintic"), range(5), 1 / 3)).tolist() == [[1]]


def test_meshes_and_lines_include_both_ends():
    assert np.array(grids.mesh([(1, 2, 2), (0, 1, 3)], range(1, 6))).tolist() == [
        [1, 0.5],
        [1, 1],
        [2, 0],
        [2, 0.5],
        [2, 1],
    ]
    assert np.array(grids.line([1, 1], [3, 2], 3, range(3))).tolist() == [[1, 1], [2, 1.5], [3, 2]]


def test_linearly_equivalent_divisors_are_one_class():
    manifold = cyscan.load_geometry("ks:3:100")
    cone = manifold.kahler_cone
    moved = cone.divisor_of(cone.tip) + manifold.ambient.rays @ [1, -2, 0.5, 3]
    assert cone.moduli_of(moved) == pytest.approx(cone.tip)


@pytest.mark.parametrize("length", [-2, 0, np.nan, np.inf])
def test_a_class_of_slope_zero_cannot_be_scaled_out_of_the_cone(length):
    with pytest.raises(cyscan.InputError, match="length must be a positive number"):
        cyscan.slope_zero_class(cyscan.load_geometry("bicubic"), [1, -1], length)


@pytest.mark.parametrize("bundle", [1, [1, np.nan], [1, 0.5], [[1, 1], [1, 2]]])
def test_an_index_needs_one_bundle(bundle):
    with pytest.raises(cyscan.InputError, match="a line bundle"):
        cyscan.load_geometry("bicubic").index(bundle)
