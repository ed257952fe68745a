import json

import numpy as np
import pytest
from scipy.linalg import block_diag

from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError
from cyscan.quotients.action_files import action_from_matrices, read_actions, read_listed_actions
from cyscan.quotients.enumeration import equivalent
from cyscan.quotients.family import invariant_family
from cyscan.quotients.groups import named_group
from cyscan.quotients.search import free_actions, judge

TETRAQUADRIC = [[2], [2], [2], [2]]
CLOCK, SHIFT = np.diag([1, -1] * 4), np.kron(np.eye(4), [[0, 1], [1, 0]])
QUARTER, ONE = np.diag([1, 1j] * 4), [[1]]


def test_the_output_of_a_search_is_an_action_file(tmp_path):
    quotients = free_actions("bicubic")
    (tmp_path / "actions.json").write_text(json.dumps([quotient.to_json() for quotient in quotients]))
    actions = read_actions(tmp_path / "actions.json")
    assert [judge(action).to_json() for action in actions] == [quotient.to_json() for quotient in quotients]
    assert {action.group for action in actions} == {"Z3", "Z3xZ3"}


def test_roots_of_unity_as_people_write_them(tmp_path):
    entries = ["1", "rt[5]", "exp(4 pi i/5)", "E^((6*I)/5*Pi)", "-(-1)^(3/5)"]
    rows = "".join(
        f"\n    - {json.dumps([entry if j == i else 0 for j in range(5)])}" for i, entry in enumerate(entries)
    )
    text = f"configuration: [[5]]\ngroup: z_5\npolynomial_action: [[[1]]]\ncoordinate_action:\n  -{rows}"
    (tmp_path / "action.yaml").write_text(text)
    (action,) = read_actions(tmp_path / "action.yaml")
    assert (action.phases.tolist(), action.level) == ([[0, 1, 2, 3, 4, 0]], 5)
    assert equivalent(action, free_actions("quintic", "Z5")[0].action)


def test_a_random_member_is_invariant():
    for quotient in free_actions([[1, 0, 1]] * 3 + [[0, 1, 1]] * 3, "Z12") + free_actions([[3, 3]], "Z3xZ3"):
        family = invariant_family(quotient.action)
        member = family.random_member(seed=3)
        x = np.random.default_rng(0).normal(size=member.ambient.coordinates) + 0.5j

        def p(x, member=member):
            return np.array([(x**q.exponents).prod(1) @ q.coefficients for q in member.polynomials])

        for g, r in zip(*quotient.action.matrices()):
            np.testing.assert_allclose(p(g @ x), r @ p(x))
        assert family.contains(member)
        assert not family.contains(load_geometry(quotient.action.configuration))


def test_a_non_abelian_group_is_told_from_the_others_of_its_order():
    quaternions = np.diag([1j, -1j]), np.array([[0, 1], [-1, 0]])
    generators = [block_diag(np.eye(4), q, q) for q in quaternions]
    arguments = generators, [np.eye(4)] * 2
    assert action_from_matrices([[2, 2, 2, 2]], "Q8", *arguments).order == 8
    with pytest.raises(InputError, match="generator 2 completes a group of order 8 that is not Z4rxZ2"):
        action_from_matrices([[2, 2, 2, 2]], "Z4 rx Z2", *arguments)
    with pytest.raises(InputError, match="generator 2: it does not commute"):
        action_from_matrices([[2, 2, 2, 2]], "Z4 x Z2", *arguments)
    assert named_group("Z2 x Q8").signatures != named_group("Z4 rx Z4").signatures


@pytest.mark.parametrize(
    ("configuration", "group", "g", "r", "message"),
    [
        (TETRAQUADRIC, "Z2xZ2", [CLOCK, CLOCK], [ONE, ONE], "generator 2 adds no new element"),
        (TETRAQUADRIC, "Z2xZ2", [CLOCK], [ONE], "generator 1 is the last"),
        (TETRAQUADRIC, "Z2xZ2", [QUARTER, CLOCK], [ONE, ONE], "generator 1: .* element of order 4"),
        (TETRAQUADRIC, "Z4", [CLOCK, SHIFT], [ONE, ONE], "generator 2 completes a group of order 4 that is not Z4"),
        (TETRAQUADRIC, "Z2", [CLOCK, SHIFT], [ONE, ONE], "generator 2: .* more than the 2 elements"),
        (TETRAQUADRIC, "Z3", [CLOCK], [ONE], "generator 1: .* does not divide"),
        (TETRAQUADRIC, "Z4", [CLOCK], [[["i"]]], "generator 1: .* fixes every point"),
        (TETRAQUADRIC, "Z2", [np.roll(np.eye(8), 1, axis=0)], [ONE], "generator 1: it mixes coordinates"),
        (TETRAQUADRIC, "Z2", [np.eye(8)[[0] * 8]], [ONE], "generator 1: .* not invertible"),
        (TETRAQUADRIC, "Z2", [CLOCK + SHIFT], [ONE], "generator 1: .* fixes every point"),
        (TETRAQUADRIC, "Z2", [np.eye(8) + SHIFT], [ONE], "generator 1: .* not invertible"),
        (TETRAQUADRIC, "Z2", [2 * np.eye(8) + SHIFT], [ONE], "generator 1: .* more than the 2 elements"),
        (TETRAQUADRIC, "Z2", [CLOCK + np.eye(8, k=2)], [ONE], "generator 1: it mixes coordinates"),
        ([[2, 4]], "Z2", [np.diag([1, -1] * 3)], [[[1, 1], [0, -1]]], "generator 1: it does not preserve"),
        (TETRAQUADRIC, "Z2", [CLOCK], [[[0.70711]]], "0.70711 is not known exactly"),
        (TETRAQUADRIC, "Z2", [CLOCK], [[["__import__('os')"]]], "on the polynomials: row 1"),
        (TETRAQUADRIC, "Z2", [CLOCK], [np.eye(2)], "expected a matrix of 1 rows"),
        (TETRAQUADRIC, "Z2", [np.diag(np.exp(2j * np.pi / np.arange(990, 998)))], [ONE], "past the limit of 10000"),
        (TETRAQUADRIC, "Z2", [CLOCK], [], "one matrix per generator"),
        ([[0, 2], [2, 0], [2, 2]], "Z2", [np.eye(8)[[2, 3, 0, 1, 4, 5, 6, 7]]], [np.eye(2)], "1: it does not pre"),
        ([[5]], "Z16", [block_diag([[1, 1], [0, 1j**0.25]], np.eye(3))], [[["rt[16]^9"]]], "no linearly"),
        ([[2, 4]], "Z2", [np.eye(6)], [[[0, 1], [1, 0]]], "generator 1: it does not preserve"),
        ([[2, 4]], "Z5", [np.diag(np.exp(0.4j * np.pi * np.eye(6)[0]))], [[["rt[5]^3", 0], [0, 1]]], "no linearly"),
    ],
)  # fmt: skip
def test_a_bad_action_is_refused_with_the_generator_at_fault(configuration, group, g, r, message):
    with pytest.raises(InputError, match=message):
        action_from_matrices(configuration, group, g, r)


def test_a_bad_listed_action_costs_only_itself(tmp_path):
    g = json.dumps(CLOCK.tolist()).replace("[", "{").replace("]", "}")
    entries = [
        f'{{{{{order}, 1}}, "{name}", {{{g}}}, {{{{{{1}}}}}}, H11 -> 4, H21 ->\n 36}}'
        for order, name in [(3, "Z3"), (2, "Z2#2")]
    ]
    (tmp_path / "list.m").write_text(
        "L = {{Num -> 9, Conf -> {{2},{2},{2},{2}}, Symmetries -> {" + ",".join(entries) + "}}}"
    )
    bad, good = read_listed_actions(tmp_path / "list.m")
    assert "symmetry 1: generator 1" in bad.problem
    assert (good.cicy, good.action.group, good.gap_id, good.h11, good.h21) == (9, "Z2", (2, 1), 4, 36)
