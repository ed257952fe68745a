import itertools
import math

import numpy as np
import pytest
import sympy
from flint import nmod_mat

from cyscan.catalogs.load import load_geometry
from cyscan.quotients.action_files import action_from_matrices
from cyscan.quotients.budget import UNLIMITED, Budget
from cyscan.quotients.enumeration import enumerate_actions
from cyscan.quotients.family import invariant_family
from cyscan.quotients.freeness import freeness
from cyscan.quotients.groebner import Ideal
from cyscan.quotients.search import free_actions
from cyscan.quotients.smoothness import _Member, member_smoothness, singular_points, smoothness


def dwork(psi):
    return load_geometry({"ambient": [4], "polynomials": [f"x0^5+x1^5+x2^5+x3^5+x4^5 - 5*({psi})*x0*x1*x2*x3*x4"]})


def assert_singular(witness):
    prime, point = witness.field.prime, witness.point

    def value(polynomial, lowered=None):
        total = 0
        for exponents, coefficient in polynomial.items():
            powers = [e - (i == lowered) for i, e in enumerate(exponents)]
            if min(powers) >= 0:
                total += (
                    coefficient * (1 if lowered is None else exponents[lowered]) * math.prod(map(pow, point, powers))
                )
        return total % prime

    assert not any(map(value, witness.polynomials))
    jacobian = [[value(polynomial, i) for i in range(len(point))] for polynomial in witness.polynomials]
    assert nmod_mat(jacobian, prime).rank() < len(jacobian)


def test_the_dwork_quintic_has_five_free_orbits_of_nodes_at_the_conifold_point():
    clock, shift = np.diag(np.exp(2j * np.pi * np.arange(5) / 5)), np.roll(np.eye(5), 1, axis=0)
    action = action_from_matrices([[5]], "Z5 x Z5", [clock, shift], [[[1]], [[1]]])
    assert freeness(action).free
    assert smoothness(action).smooth
    assert invariant_family(action).contains(dwork(1))
    nodes = singular_points(dwork(1), root_order=5)
    field = nodes[0].field
    powers = (k for k in itertools.product(range(5), repeat=4) if sum(k) % 5 == 0)
    assert {node.point for node in nodes} == {(1, *(field.phase(e, 5) for e in k)) for k in powers}
    assert len(nodes) == 125


@pytest.mark.parametrize(
    ("psi", "smooth"), [(1, False), ("exp(2 pi i/5)", False), (0, True), (1.001, True), ("pi", None)]
)
def test_the_dwork_quintic_is_singular_where_psi_is_a_fifth_root_of_unity(psi, smooth):
    verdict = member_smoothness(dwork(psi))
    assert verdict.smooth is smooth
    if smooth is False:
        assert_singular(verdict.witness)


def test_free_but_singular_families_come_with_a_singular_point(cicys):
    singular = [
        q for n, g in [(2660, "Z2"), (95, "Z4"), (2568, "Z4")] for q in free_actions(cicys[n], g) if not q.smooth
    ]
    assert len(singular) >= 3
    for quotient in singular:
        assert (quotient.smooth, quotient.h11, quotient.h21) == (False, None, None)
        assert_singular(quotient.smoothness.witness)


def test_four_quadrics_with_a_free_action_of_z8_x_z8_are_singular():
    (quotient,) = free_actions([[2, 2, 2, 2]], "Z8xZ8")
    assert quotient.smooth is False
    assert_singular(quotient.smoothness.witness)


@pytest.mark.parametrize(("configuration", "group"), [([[5]], "Z4"), ([[3], [3]], "Z2"), ([[2, 4]], "Z2")])
def test_looking_only_on_the_base_locus_misses_nothing(configuration, group):
    verdicts = set()
    for action in itertools.islice(enumerate_actions(configuration, group), 14):
        family, verdict = invariant_family(action), smoothness(action)
        member = _Member(action.configuration, family.finite(0).member(0), UNLIMITED)
        assert verdict.smooth is not any(member.all_singular_cases())
        if not verdict.smooth:
            assert_singular(verdict.witness)
        verdicts.add(verdict.smooth)
    assert verdicts == {True, False}


def test_no_time_is_undecided():
    action = next(enumerate_actions([[2], [2], [2], [2]], "Z2xZ2", screened=True))
    assert smoothness(action, Budget(1e-9)).smooth is None
    assert freeness(action, Budget(1e-9)).free is None


@pytest.mark.parametrize("seed", range(12))
def test_groebner_bases_against_sympy(seed):
    rng, symbols = np.random.default_rng(seed), sympy.symbols("a b c")
    monomials = [m for m in itertools.product(range(3), repeat=3) if sum(m) <= 3]
    system = [
        {monomials[k]: int(rng.integers(1, 7)) for k in rng.choice(len(monomials), 4)} for _ in range(3 + seed % 2)
    ]
    ideal = Ideal(3, 7, UNLIMITED).extended(polynomial.items() for polynomial in system)
    basis = sympy.groebner([sympy.Poly.from_dict(p, symbols) for p in system], *symbols, modulus=7, order="grevlex")
    assert ideal.is_whole_ring == (basis.exprs == [1])
    # The leading terms of a Groebner basis do not depend on the order of the generators.
    again = Ideal(3, 7, UNLIMITED).extended(p.as_dict().items() for p in (sympy.Poly(e, *symbols) for e in basis.exprs))
    assert {lead for lead, _ in again._basis} == {lead for lead, _ in ideal._basis}
