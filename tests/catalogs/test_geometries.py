import json
import pickle
import re

import numpy as np
import pytest

from cyscan import InputError, describe, load_geometry
from cyscan.geometry.polytopes import _cytools
from cyscan.scan.plan import Plan

UNITS = np.eye(4, dtype=int).tolist()
P4 = [*UNITS, [-1, -1, -1, -1]]
FERMAT = "x0^5 + x1^5 + x2^5 + x3^5 + x4^5"


@pytest.mark.parametrize(
    ("geometry", "hodge"),
    [
        *[("quintic", (1, 101)), ("Fermat_Quintic", (1, 101)), ("dwork-quintic", (1, 101)), ("bicubic", (2, 83))],
        *[("tetraquadric", (4, 68)), ("tian-yau", (14, 23)), ("schoen", (19, 19)), ("fermat-quartic", (20, 0))],
        *[("[[3,3]]", (1, 73)), ("{{2},{4}}", (2, 86)), (np.array([[3], [3]]), (2, 83))],
        *[("weights:1,1,1,6,9", (2, 272)), ("weights: 2 1 2 1 2", (2, 86)), ("ks:1:1", (1, 21))],
        ({"polytope": {"vertices": P4, "lattice": "N"}}, (1, 101)),
        ({"polytope": {"vertices": P4, "lattice": "M"}}, (101, 1)),
    ],
    ids=str,
)
def test_each_way_to_name_a_geometry(geometry, hodge):
    manifold = load_geometry(geometry)
    assert (manifold.h11, manifold.h21) == hodge


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ("ks:2:37", "numbered from 1 to 36"),
        ("ks:6:1", "give h11, from 1 to 5"),
        ("weights:1,1,1,1,-1", "give whole numbers"),
        ("weights:1,1,1,1,5", "not reflexive"),
        ("weights:2,2,2,2,2", "common factor 2"),
        ("~\0", "NUL"),
        ("cicy:x", "give the number in the list"),
        ("[[3],[3]", "rows of whole numbers"),
        ({"configuration": [[3], [3.5]]}, "configuration[1][0]"),
        (object(), "is not a geometry"),
        ({"ambiant": [4]}, "did you mean 'ambient'?"),
        ({"polytope": {"vertices": P4}}, "polytope: the key 'lattice' is missing"),
        ({"rays": P4}, "rays and cones go together"),
        ({"ambient": 4, "polynomials": FERMAT.replace("5", "6")}, "the Calabi-Yau condition needs 5"),
        ({"ambient": 4, "polynomials": FERMAT + " + x0"}, "polynomials[0] is not homogeneous"),
        ({"ambient": 4, "polynomials": FERMAT.replace("x1", "x5")}, "unknown name 'x5', where the coordinates are x0"),
        ({"ambient": 4, "kahler_moduli": -1}, "kahler_moduli: the Kahler class [-1.0] is outside"),
        ({"ambient": 4, "kahler_moduli": True}, "expected a number, not true"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_geometries(geometry, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_geometry(geometry)


@pytest.mark.parametrize("name", ["tian-yau", "ks:3:7"])
def test_a_manifold_survives_its_own_file(tmp_path, name):
    manifold = load_geometry(name, seed=3)
    for suffix in ("json", "yaml"):
        (tmp_path / f"mine.{suffix}").write_text(json.dumps(manifold.to_json()))
        again = load_geometry(tmp_path / f"mine.{suffix}")
        assert describe(again).items() >= describe(manifold).items()  # given polynomials add the singularity flags
        assert again.has_equations_of(manifold)


def test_cytools_objects_keep_their_triangulation_and_basis():
    polytope = _cytools().Polytope([*UNITS, [-1, -1, -6, -9]])
    assert load_geometry(polytope).h21 == 272
    polytope = _cytools().Polytope([*UNITS, [-2, -1, -1, 0], [-1, 1, 0, 0], [-1, 0, 1, -1]])
    triangulations, seen = list(polytope.all_triangulations()), set()
    for triangulation in triangulations:
        cy = triangulation.get_cy()
        for given in (triangulation, triangulation.get_toric_variety(), cy):
            found = describe(load_geometry(given))
            assert {tuple(row[:3]): row[3] for row in found["intersection_numbers"]} == cy.intersection_numbers(
                in_basis=True
            )
            assert found["c2"] == cy.second_chern_class(in_basis=True).tolist()
        seen.add(str(found["cones"]))
    assert len(seen) == len(triangulations) > 1


def test_a_cytools_polytope_keeps_its_own_basis_whatever_its_labels(monkeypatch):
    vertices = [*UNITS, [-1, -1, -6, -9]]
    expected = load_geometry(_cytools().Polytope(vertices)).ambient
    labelled = load_geometry(_cytools().Polytope([[0] * 4, *vertices], labels=[0, 9, 8, 7, 6, 5])).ambient
    assert (labelled.rays.tolist(), labelled.basis) == (expected.rays.tolist(), expected.basis)
    polytope = _cytools().Polytope(vertices)
    monkeypatch.setattr(polytope, "glsm_basis", lambda: np.array([3, 6]))  # the default differs between machines
    assert load_geometry(polytope).ambient.basis == (2, 5) != expected.basis


def test_a_fourfold_with_thousands_of_monomials():
    """The elliptic fibration over P3, whose Euler number is 12 c1 c2 + 360 c1^3 = 288 + 23040."""
    manifold = load_geometry("weights:1,1,1,1,8,12")
    assert (manifold.h11, manifold.euler, load_geometry(manifold.to_json()).h11) == (2, 23328, 2)


def test_a_job_of_cytools_objects_reaches_workers_without_them():
    plan = Plan.of({"geometries": {"list": [_cytools().Polytope(P4).triangulate().get_cy()]}})
    (shard,) = plan.shards()
    assert shard.entries[0].members()[0][0]().euler == -200
    assert b"cytools" not in pickle.dumps((plan.for_workers(), shard))
