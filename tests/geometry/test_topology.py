import itertools
import math
from collections import Counter

import numpy as np
import pytest
from geometries import UNIT, as_fan, polytope

import cyscan
from cyscan.catalogs.cicy_lists import read_cicy_list
from cyscan.catalogs.kreuzer_skarke import read_polytopes, shipped_polytopes
from cyscan.geometry.fingerprint import fingerprint, fundamental_group_order


@pytest.mark.parametrize(
    ("geometry", "euler", "h11", "h21"),
    [
        ("quintic", -200, 1, 101),
        ("bicubic", -162, 2, 83),
        ("tetraquadric", -128, 4, 68),
        ("[[3,3]]", -144, 1, 73),
        ("tian-yau", -18, 14, 23),
        ("schoen", 0, 19, 19),
        ("fermat-quartic", 24, 20, 0),
        ("[[6]]", 2610, 1, None),
        ("weights:1,1,2,2,2", -168, 2, 86),
        ("weights:1,1,2,8,12", -480, 3, 243),
    ],
)
def test_published_hodge_and_euler_numbers(geometry, euler, h11, h21):
    manifold = cyscan.load_geometry(geometry)
    assert (manifold.euler, manifold.h11, manifold.h21) == (euler, h11, h21)


def test_the_degree_18_hypersurface():
    found = cyscan.describe(polytope([*UNIT, [-1, -1, -6, -9]]))
    assert found["intersection_numbers"] == [[0, 0, 1, 1], [0, 1, 1, -3], [1, 1, 1, 9]]
    assert (found["h11"], found["h21"], found["c2"], found["kahler_moduli"]) == (2, 272, [36, -6], [4, 1])
    assert found["volume"] == pytest.approx((3 * 16 - 9 * 4 + 9) / 6)
    assert found["divisor_volumes"] == pytest.approx([(8 - 3) / 2, (16 - 24 + 9) / 2])
    assert min(found["curve_volumes"]) == pytest.approx(1)


def test_the_lattice_decides_between_a_manifold_and_its_mirror():
    vertices = [*UNIT, [-1, -1, -1, -1]]
    assert (polytope(vertices, "N").h11, polytope(vertices, "M").h11) == (1, 101)


def test_a_fan_whose_rays_are_not_convex():
    rays = [
        [1, -1, 0, 0],
        [-1, -1, 1, 1],
        [-1, 2, -1, -1],
        [-1, -1, 0, 2],
        [-1, -1, 0, 1],
        [-1, 3, 0, -1],
        [0, -1, 0, 1],
    ]
    names = "1235 1236 1257 1267 1357 1367 2345 2346 2457 2467 3457 3467"
    manifold = cyscan.load_geometry({"rays": rays, "cones": [[int(i) - 1 for i in cone] for cone in names.split()]})
    assert manifold.euler == -216
    assert [manifold.intersections.numbers.get((i, i, i), 0) for i in range(7)] == [60, 0, 0, 8, 2, 2, -88]
    assert manifold.intersections.c2.tolist() == [120, 36, 36, -4, 8, 44, 44]
    assert min(cyscan.describe(manifold)["prime_divisor_volumes"]) >= 0


@pytest.mark.parametrize(("h11", "count", "favourable", "classes"), [(1, 5, 5, 5), (2, 36, 36, 36), (3, 244, 243, 274)])
def test_counts_of_polytopes_and_triangulations(h11, count, favourable, classes):
    """arXiv:2310.06820. A record also checks its Hodge numbers against its header."""
    families = [record.manifolds("all") for record in shipped_polytopes(h11)]
    good = [family for family in families if family[0].favourable]
    assert (len(families), len(good), sum(map(len, good))) == (count, favourable, classes)


def test_the_toric_bicubic_has_the_topology_of_the_projective_one():
    projective = cyscan.load_geometry("bicubic")
    one, two = (cyscan.describe(manifold, [1, 2]) for manifold in (projective, as_fan(projective)))
    for name in ("h11", "h21", "euler", "favourable", "intersection_numbers", "c2", "volume", "fingerprint"):
        assert one[name] == two[name]
    assert one["volume"] == pytest.approx(9)


def test_indices_count_the_sections_of_ample_bundles():
    quintic, bicubic, quartic, sextic = map(cyscan.load_geometry, ("quintic", "bicubic", "[[4]]", "[[6]]"))
    for k in range(1, 9):
        assert quintic.index([k]) == math.comb(k + 4, 4) - math.comb(k - 1, 4) == -quintic.index([-k])
        assert quartic.index([k]) == math.comb(k + 3, 3) - math.comb(k - 1, 3)
        assert sextic.index([k]) == math.comb(k + 5, 5) - math.comb(k - 1, 5)
    assert bicubic.index([3, 4]) == as_fan(bicubic).index([3, 4]) == 10 * 15 - 3


def test_the_moduli_metric_is_the_hessian_of_the_log_volume():
    manifold, t, h = cyscan.load_geometry("tetraquadric"), np.array([1.0, 2, 3, 5]), 1e-3
    steps = h * np.eye(4)
    corners = list(itertools.product((1, -1), repeat=2))
    hessian = [
        [sum(r * s * np.log(manifold.volume(t + r * a + s * b)) for r, s in corners) for a in steps] for b in steps
    ]
    expected = np.linalg.eigvalsh(-np.array(hessian) / (16 * h * h))
    assert cyscan.describe(manifold, t)["kahler_metric_eigenvalues"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("matrix", ["[[3,0],[0,4]]", "[[3,0,0],[0,3,0],[0,0,3]]", "[[2,0],[0,5]]"])
def test_products_get_no_hodge_numbers(matrix):
    found = cyscan.describe(cyscan.load_geometry(matrix))
    assert (found["product"], found["h11"], found["fundamental_group_order"]) == (True, None, None)


def test_fingerprints_join_descriptions_of_one_manifold_and_part_others():
    def of(geometry):
        return fingerprint(cyscan.load_geometry(geometry))

    assert of("quintic") == of("[[1,5]]") == of("weights:1,1,1,1,1")
    assert of("[[2],[4]]") == of("[[0,2],[1,4]]") != of("[[1,1],[1,4]]")  # all have (h11, h21) = (2, 86)
    for record in itertools.islice(shipped_polytopes(3), 0, None, 12):
        (manifold,) = record.manifolds()
        ambient = manifold.ambient
        flipped = {"rays": ambient.rays[::-1].tolist(), "cones": (ambient.coordinates - 1 - ambient.cones).tolist()}
        assert fingerprint(manifold) == of(flipped)


def test_fundamental_groups():
    """Batyrev and Kreuzer, math/0505432."""
    manifolds = (record.manifolds()[0] for h11 in (1, 2) for record in shipped_polytopes(h11))
    orders = {(x.h11, x.h21): order for x in manifolds if (order := fundamental_group_order(x)) > 1}
    assert orders == {(1, 21): 5, (2, 29): 3, (2, 38): 3}


def test_all_sixteen_fundamental_groups(shared):
    records = read_polytopes(str(shared / "data/ks/nontrivial_pi1.txt"))
    assert Counter(fundamental_group_order(record.manifolds()[0]) for record in records) == {5: 1, 3: 2, 2: 13}


def test_every_cicy_has_the_numbers_of_the_list(shared):
    products = 0
    for record in read_cicy_list(shared / "data/cicy/cicylist.txt.gz"):
        manifold = record.manifold()
        assert (manifold.euler, tuple(manifold.intersections.c2.tolist())) == (record.euler, record.c2)
        assert (manifold.h11, manifold.h21, manifold.product) == (record.h11, record.h21, record.product)
        products += manifold.product
    assert (record.number, products) == (7890, 22)


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ({"ambient": [4], "polynomials": ["x0^4 + x1^4 + x2^4 + x3^4 + x4^4"]}, "needs 5"),
        ({"ambient": [4], "polynomials": ["x0^6 + x1^6 + x2^6 + x3^6 + x4^6"]}, "needs 5"),
        ({"ambient": [4], "polynomials": ["x0^5 + x1^5 + x2^5 + x3^5 + x4^4"]}, "not homogeneous"),
        ({"ambient": [4], "polynomials": ["x0^5 + x1^5 + x2^5 + x3^5"]}, "singular"),
        ({"ambient": [2, 2], "kahler_moduli": [1, -1]}, "outside the ambient Kahler cone"),
        ({"polytope": {"vertices": [*UNIT, [-2, -2, -2, -5]], "lattice": "N"}}, "not reflexive"),
        ({"polytope": {"vertices": [[1, 0, 0, 0], [0, 1, 0, 0], [-1, -1, 0, 0]], "lattice": "N"}}, "not reflexive"),
        ({"rays": [*UNIT, [-1, -1, -1, -1]], "cones": [[0, 1, 2, 3], [0, 1, 2, 4]]}, "not complete"),
    ],
)
def test_bad_geometries_are_refused_with_the_cause(geometry, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        cyscan.load_geometry(geometry)


@pytest.mark.parametrize("base", [1e3, 1e6, 1e8])
def test_volumes_keep_their_digits_where_the_basis_makes_terms_cancel(base):
    """The octic in P(1,1,2,2,2), a K3 fibration: J = a H + b L has J^3 = 8 a^3 + 12 a^2 b (hep-th/9308083).

    In the basis of H and the exceptional divisor E = H - 2 L, terms of size b^3 leave one of size b.
    """
    rays = [*UNIT, [-1, -2, -2, -2], [0, -1, -1, -1]]
    fan = polytope(rays[:5]).ambient
    manifold = cyscan.load_geometry(fan.to_json() | {"basis": [fan.rays.tolist().index(rays[k]) for k in (1, 5)]})
    found = cyscan.describe(manifold, t := [1.1 + base / 2, -base / 2])
    a = t[0] + t[1]
    fibre, hyperplane, exceptional = 2 * a**2, 4 * a**2 + 4 * a * base, 4 * a * base
    assert found["volume"] == pytest.approx((8 * a**3 + 12 * a**2 * base) / 6, rel=1e-14)
    assert found["divisor_volumes"] == pytest.approx([hyperplane, exceptional], rel=1e-14)
    expected = [fibre, fibre, exceptional, hyperplane, hyperplane, hyperplane]
    assert sorted(found["prime_divisor_volumes"]) == pytest.approx(expected, rel=1e-14)
