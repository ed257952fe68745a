"""Actions by matrices that are not monomial."""

import itertools
import json
from fractions import Fraction

import numpy as np
import pytest
from quotients.test_smoothness import assert_singular
from scipy.linalg import block_diag

from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError, OutOfScope
from cyscan.quotients.action_files import action_from_json, action_from_matrices
from cyscan.quotients.budget import UNLIMITED
from cyscan.quotients.characters import character_index
from cyscan.quotients.cyclotomic import read_entry
from cyscan.quotients.dense import DenseAction
from cyscan.quotients.enumeration import enumerate_actions, equivalent
from cyscan.quotients.family import invariant_family
from cyscan.quotients.freeness import are_free, freeness
from cyscan.quotients.reduction import monomial_action
from cyscan.quotients.search import judge
from cyscan.quotients.smoothness import _Member, smoothness

TETRAQUADRIC = [[2], [2], [2], [2]]
exact = np.vectorize(read_entry, otypes=[object])


def conjugated(action, seed=0):
    """The same action in a dense basis of each factor and of the equations of each degree, with a factor rescaled."""
    rng, count, document = np.random.default_rng(seed), len(action.row_of), action.to_json()
    kinds = [(s < count, *degrees) for s, degrees in enumerate(action.weights.T.tolist())]
    pairs = [(a, b) for a, b in itertools.permutations(range(len(kinds)), 2) if kinds[a] == kinds[b]]
    matrices = exact(np.zeros((action.generators, len(kinds), len(kinds)), int))
    matrices[:, :count, :count] = exact(np.array(document["coordinate_action"], object))
    matrices[:, count:, count:] = exact(np.array(document["polynomial_action"], object))
    for a, b in pairs:
        shear = read_entry(rng.choice(["1/2", "-1/3", "i/2", "sqrt(2)/3"]).item())
        matrices[:, a] += matrices[:, b] * shear
        matrices[:, :, b] += matrices[:, :, a] * (shear * -1)
    matrices[0] *= exact(2 ** action.weights[0])[:, None]
    return action_from_json(json.loads(json.dumps(DenseAction(action.configuration, action.group, matrices).to_json())))


def summary(action):
    quotient, family = judge(action), invariant_family(action)
    return quotient.free, quotient.verdict.rests_on, quotient.smooth, quotient.h11, quotient.h21, family.dimension


def values(polynomials, x):
    return np.array([(x**p.exponents).prod(1) @ p.coefficients for p in polynomials])


def assert_random_member_is_invariant(action):
    family = invariant_family(action)
    polynomials = family.random_polynomials(seed=1)
    x = np.random.default_rng(0).normal(size=len(action.row_of)) + 0.5j
    for g, r in zip(*action.element_matrices()):
        np.testing.assert_allclose(values(polynomials, g @ x), r @ values(polynomials, x), rtol=1e-6)


@pytest.mark.parametrize(
    ("configuration", "group"),
    [
        ([[5]], "Z5xZ5"),
        (TETRAQUADRIC, "Z4xZ2"),  # with projective representations, and rows that move
        ([[3, 3]], "Z3xZ3"),  # with equations of one degree
        ([[1, 1], [3, 0], [0, 3]], "Z3"),  # not favourable
        ([[0, 2], [2, 0], [2, 2]], "Z2xZ2"),
    ],
)
def test_a_change_of_basis_changes_no_verdict(configuration, group):
    actions = list(itertools.islice(enumerate_actions(configuration, group, screened=True), 3))
    assert any(freeness(action).free for action in actions)
    for seed, action in enumerate(actions):
        dense = conjugated(action, seed)
        assert isinstance(dense, DenseAction)
        assert summary(dense) == summary(action)
        assert [equivalent(dense, other) for other in actions] == [other is action for other in actions]
        assert_random_member_is_invariant(dense)


def test_the_verdicts_do_not_need_a_monomial_basis(monkeypatch):
    monkeypatch.setattr("cyscan.quotients.reduction._split_basis", lambda *given: np.eye(given[-1].shape[1], dtype=int))
    free = next(enumerate_actions([[3, 3]], "Z3xZ3", screened=True))
    assert summary(conjugated(free)) == summary(free)
    mixing = [action for action in enumerate_actions([[3, 3]], "Z2") if len(set(action.phases[0, -2:])) == 2]
    by_verdict = {smoothness(action).smooth: action for action in mixing}
    assert [smoothness(conjugated(by_verdict[smooth])).smooth for smooth in (True, False)] == [True, False]


def test_fixed_points_survive_a_change_of_basis_with_their_witness():
    actions = list(itertools.islice(enumerate_actions([[0, 2], [2, 0], [2, 2]], "Z2"), 0, None, 5))
    dense = list(map(conjugated, actions))
    assert are_free(dense).tolist() == are_free(actions).tolist() == [freeness(action).free for action in dense]
    for before, action in zip(actions, dense):
        assert bool(character_index(action, 1, [1] * 3)[0]) == bool(character_index(before, 1, [1] * 3)[0])
        if witness := freeness(action).witness:
            rows, field = np.isin(action.row_of, witness.rows[0]), witness.field
            scales = np.where(action.row_of[rows] == 0, witness.eigenvalues[0], 1)
            eigenspace = field.kernel(np.array(witness.matrix)[rows][:, rows] - np.diag(scales))
            assert len(eigenspace) == witness.dimensions[0] + 1


def test_a_singular_point_is_given_in_the_basis_of_the_action():
    action = conjugated(next(a for a in enumerate_actions([[2, 4]], "Z2") if smoothness(a).smooth is False))
    witness = smoothness(action).witness
    assert_singular(witness)
    field, generators = next(pair for pair in action.residues() if pair[0] == witness.field)
    x = np.arange(2, 8)

    def p(x):
        return np.array([sum(c * (x.astype(object) ** m).prod() for m, c in q.items()) for q in witness.polynomials])

    moved = p(field.product(generators[0, :6, :6], x)) - generators[0, 6:, 6:].astype(object) @ p(x)
    assert not (moved % field.prime).any()


def test_brauns_non_abelian_actions_in_a_dense_basis(braun):
    chosen = {listed.action.group: listed for listed in braun if listed.action.group in ("Q8", "Z3rxZ4")}
    assert len(chosen) == 2
    for listed in chosen.values():
        quotient = judge(conjugated(listed.action))
        assert (quotient.free, quotient.smooth, quotient.h11, quotient.h21) == (True, True, listed.h11, listed.h21)


def test_the_icosahedral_group_has_no_monomial_form():
    """Klein's A5 on both planes of the bicubic. The cubics are 3 + 3' + 4, so there are three invariants."""
    a, b, c = "1/2", "(sqrt(5) + 1)/4", "cos(2 pi/5)"
    turn = np.array([[a, f"-{b}", c], [b, c, f"-{a}"], [c, a, b]], object)
    generators = [block_diag(g, g) for g in (turn, np.roll(np.eye(3, dtype=int), 1, axis=0))]
    action = action_from_matrices([[3], [3]], "A5", generators, [[[1]]] * 2)
    with pytest.raises(OutOfScope, match="monomial"):
        monomial_action(action)
    with pytest.raises(InputError, match="generator 2"):
        action_from_matrices([[3], [3]], "Z5xA4", generators, [[[1]]] * 2)
    family = invariant_family(action)
    assert (family.dimension, freeness(action).free) == (3, False)
    assert_random_member_is_invariant(action)
    assert family.contains(family.random_member(2))
    assert not family.contains(load_geometry("bicubic"))
    member = _Member(action.configuration, family.finite(0).member(0), UNLIMITED)
    assert smoothness(action).smooth is not any(member.all_singular_cases())


def test_the_binary_tetrahedral_group_has_none_on_the_equations_either():
    """SL(2, 3) on P5 = P(2 + 2' + 1 + 1), where it also mixes the two cubics."""
    quaternion = np.array([["i", 0], [0, "-i"]], object)
    third = np.array([["(-1 - i)/2", "(-1 - i)/2"], ["(1 - i)/2", "(-1 + i)/2"]], object)
    twisted = np.vectorize(lambda entry: f"rt[3] {entry}")(third)
    generators = [block_diag(quaternion, quaternion, 1, 1), block_diag(third, twisted.astype(object), 1, 1)]
    action = action_from_matrices([[3, 3]], "Q8 rx Z3", generators, [quaternion, third])
    g, r = action.element_matrices()
    cubics = [sum(map(np.prod, itertools.combinations_with_replacement(np.linalg.eigvals(m), 3))) for m in g]
    family = invariant_family(action)
    assert family.dimension == pytest.approx(np.mean(cubics * np.trace(r, axis1=1, axis2=2).conj()))
    assert_random_member_is_invariant(action)
    member = _Member(action.configuration, family.finite(0).member(0), UNLIMITED)
    assert smoothness(action).smooth is not any(member.all_singular_cases())


def test_the_symmetric_group_in_its_standard_representation_keeps_a_smooth_quintic():
    """The invariants are the products of e1, ..., e5 of degree 5, and Fermat's quintic is one of them."""
    basis = np.vstack([np.eye(5, dtype=int)[:4] - np.eye(5, dtype=int)[4], np.ones(5, int)])
    inverse = np.rint(5 * np.linalg.inv(basis)).astype(int) * Fraction(1, 5)
    generators = [basis @ np.eye(5, dtype=int)[order] @ inverse for order in ([1, 0, 2, 3, 4], [1, 2, 3, 4, 0])]
    action = action_from_matrices([[5]], "S5", generators, [[[1]]] * 2)
    assert (invariant_family(action).dimension, freeness(action).free, smoothness(action).smooth) == (7, False, True)


def test_eigenvalues_need_not_be_cyclotomic():
    g = [[0, 0, 2], [1, 0, 0], [0, 1, 0]]
    action = action_from_matrices([[3], [3]], "Z3", [block_diag(g, g)], [[[4]]])
    quotient = judge(action)
    assert (quotient.free, quotient.smooth, quotient.h11, quotient.h21) == (True, True, 2, 29)


def test_a_relation_that_holds_only_modulo_the_prime_is_refused():
    def action(corner):
        return action_from_matrices(TETRAQUADRIC, "Z2", [np.kron(np.eye(4, dtype=int), [[1, 1], [0, corner]])], [[[1]]])

    field, _ = next(action(-1).residues())
    with pytest.raises(InputError, match="generator 1: a relation of Z2 does not hold exactly"):
        action(field.prime - 1)


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ("1/Sqrt[2]", 0.5**0.5),
        ("sqrt(-3/7)", (-3 / 7) ** 0.5),
        ("E(5)^2 + E(5)^3", 2 * np.cos(0.8 * np.pi)),
        ("2 sin(pi/5) / (1 + rt[3])^-2", 2 * np.sin(np.pi / 5) * np.exp(2j * np.pi / 3)),
        ("(-i)^(1/3) - 8^(-1/2)", (-1j) ** (1 / 3) - 8**-0.5),
        ("e^(2*pi*i/9) * 0.25", np.exp(2j * np.pi / 9) / 4),
        ("-0.5 + 0.8660254037844386i", np.exp(2j * np.pi / 3)),
        (np.exp(2j * np.pi / 3) / 3**0.5, np.exp(2j * np.pi / 3) / 3**0.5),
        (np.cos(np.pi / 2), 0),
    ],
)
def test_entries_are_read_exactly_and_written_back(entry, value):
    number = read_entry(entry)
    assert complex(number) == pytest.approx(value, abs=1e-14)
    assert not number + read_entry(number.to_json()) * -1


@pytest.mark.parametrize("entry", ["pi", "exp(1)", "2^(1/3)", "sqrt(1 + sqrt(2))", "1/0", "9^9^9", "x0", "", np.nan])
def test_other_entries_are_refused(entry):
    with pytest.raises(InputError):
        read_entry(entry)
