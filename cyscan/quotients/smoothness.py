"""Whether the generic invariant member of an action, or one given member, is smooth.

A point x is singular if p(x) = 0 and sum_j y_j dp_j(x) = 0 for some multipliers y, not all zero. So (x, y) is a
singular point of the hypersurface sum_j y_j p_j. By Bertini's theorem, on a generic member it lies in the base locus:
there sum_j y_j u_j(x) = 0 for every invariant u. Those sparse equations split the search into small cases.

Having no such point is an open condition, so one member over a finite field proves it for the generic complex one.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cyscan.arrays import Ints
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.canonical import as_matrix
from cyscan.geometry.splitting import threefold_configuration
from cyscan.identity import stream
from cyscan.quotients.actions import MAX_LEVEL, Action, GroupAction
from cyscan.quotients.budget import UNLIMITED, Budget, Undecided
from cyscan.quotients.family import FiniteFamily, Member, finite_substitution, invariant_family
from cyscan.quotients.fields import PrimeField, exact_value, prime_field
from cyscan.quotients.systems import Case, Polynomial, Ring, solvable_cases

MAX_ATTEMPTS = 400  # trials in search of a singular point whose coordinates lie in the prime field

Orbit = tuple[int, ...]  # equations that the group permutes, up to factors
BaseLocus = list[tuple[list[Orbit], list[Polynomial]]]  # for each set of equations that it mixes


@dataclass(frozen=True)
class SingularPoint:
    """A member over a finite field, and a point of it at which the Jacobian matrix has too low a rank."""

    field: PrimeField
    polynomials: tuple[dict[tuple[int, ...], int], ...]  # coefficients by exponents
    point: tuple[int, ...]  # the first non-zero coordinate of each factor is 1

    def to_json(self) -> dict[str, object]:
        return {
            "prime": self.field.prime,
            "root_of_unity": {"order": self.field.order, "value": self.field.root},
            "polynomials": [{"exponents": [*map(list, p)], "coefficients": [*p.values()]} for p in self.polynomials],
            "point": list(self.point),
        }


@dataclass(frozen=True)
class Smoothness:
    smooth: bool | None  # None is undecided
    rests_on: str
    witness: SingularPoint | None = None


def smoothness(action: Action, budget: Budget = UNLIMITED) -> Smoothness:
    """Whether the generic invariant member is a smooth threefold."""
    family = invariant_family(action)

    def attempts() -> Iterator[tuple[_Member, Iterator[Case]]]:
        suspects: dict[int, list[Orbit]] = {}
        for attempt in itertools.count():
            finite = family.finite(attempt)
            member, prime = _Member(action.configuration, finite.member(attempt), budget), finite.reduction.field.prime
            base_locus = member.base_locus(finite)
            if prime not in suspects:
                suspects[prime] = member.suspects(base_locus)
            yield member, member.singular_cases(suspects[prime], [u for _, basis in base_locus for u in basis])

    verdict = _verdict(attempts(), "a random member has no singular point on the base locus")
    if not verdict.witness or isinstance(action, GroupAction):
        return verdict
    return replace(verdict, witness=_in_own_basis(action, verdict.witness))


def member_smoothness(manifold: CalabiYau, budget: Budget = UNLIMITED) -> Smoothness:
    """Whether a CICY with given equations is smooth. It is undecided unless `exact_value` knows each coefficient."""
    members = (_exact_member(manifold, attempt, budget) for attempt in itertools.count())
    return _verdict(((member, member.all_singular_cases()) for member in members), "it has no singular point")


def singular_points(manifold: CalabiYau, root_order: int = 1, budget: Budget = UNLIMITED) -> list[SingularPoint]:
    """The singular points with coordinates in one finite field, which holds the roots of unity of the given order.

    Of a singular curve or surface, this is a sample.
    """
    member = _exact_member(manifold, 0, budget, root_order)
    return list({found.point: found for found in member.points(member.all_singular_cases())}.values())


class _Member:
    """One member over a finite field. The variables are a multiplier per equation, and then the coordinates."""

    def __init__(self, configuration: Ints, member: Member, budget: Budget) -> None:
        budget.check()
        self.configuration, self.field, self.budget = configuration, member.field, budget
        self.count = configuration.shape[1]
        self.ring = Ring(self.count + member.exponents.shape[1], member.field.prime)
        self.exponents = np.hstack([np.eye(self.count, dtype=np.int64)[member.equations], member.exponents])
        hypersurface = self.ring.polynomial(self.exponents, member.values)
        self.polynomials = [hypersurface.derivative(j) for j in range(self.count)]
        self.blocks = np.split(np.arange(self.count, self.ring.count), configuration.sum(1).cumsum()[:-1])

    def base_locus(self, family: FiniteFamily) -> BaseLocus:
        """For each set of equations that the group mixes, its orbits, and sum_j y_j u_j for each basic invariant."""
        used = family.reduction.matrices[:, -self.count :, -self.count :] > 0
        mixed = list(map(tuple, np.linalg.matrix_power(used.any(0), self.count).tolist()))
        bases = {together: list[Polynomial]() for together in mixed}
        order = np.argsort(family.parameters, kind="stable")
        for entries in np.split(order, np.flatnonzero(np.diff(family.parameters[order])) + 1) if len(order) else ():
            terms, units = family.terms[entries], family.units[entries]
            bases[mixed[family.equations[terms[0]]]].append(self.ring.polynomial(self.exponents[terms], units))
        found: BaseLocus = []
        for together, basis in bases.items():
            equations = np.flatnonzero(together).tolist()
            monomial = (used[:, equations].sum(2) == 1).all()
            found.append(([tuple(equations)] if monomial else [(j,) for j in equations], basis))
        return found

    def suspects(self, base_locus: BaseLocus) -> list[Orbit]:
        """The orbits of the sets that have base points. The multipliers of the others vanish."""
        found = []
        for orbits, basis in base_locus:
            rows = np.flatnonzero(self.configuration[:, sum(orbits, ())].any(1))
            spaces = ([orbit[:1], *(self.blocks[row] for row in rows)] for orbit in orbits)
            if any(any(solvable_cases(self.ring, basis, blocks, self.budget)) for blocks in spaces):
                found += orbits
        return found

    def singular_cases(self, suspects: Sequence[Orbit], base_locus: Sequence[Polynomial]) -> Iterator[Case]:
        """By the first orbit with a non-zero multiplier. Up to the group, that multiplier is the orbit's first."""
        multipliers = self.ring.variables[: self.count]
        for k, orbit in enumerate(suspects):
            left = set().union(*suspects[k:])
            hypersurface: Polynomial = sum(multipliers[j] * self.polynomials[j] for j in left)
            gradient = [hypersurface.derivative(x) for x in range(self.count, self.ring.count)]
            zeros = [y for j, y in enumerate(multipliers) if j not in left]
            equations = [*zeros, *base_locus, *gradient, *self.polynomials]
            yield from solvable_cases(self.ring, equations, [orbit[:1], *self.blocks], self.budget)

    def all_singular_cases(self) -> Iterator[Case]:
        return self.singular_cases([(j,) for j in range(self.count)], [])

    def points(self, cases: Iterable[Case]) -> Iterator[SingularPoint]:
        rng = stream("singular points")
        polynomials = tuple({tuple(map(int, m[self.count :])): int(c) for m, c in p.terms()} for p in self.polynomials)
        for case in cases:
            for point in case.points(rng):
                scaled = _scaled(self.configuration, point[self.count :], self.field.prime)
                yield SingularPoint(self.field, polynomials, scaled)


def _scaled(configuration: Ints, point: Sequence[int] | Ints, prime: int) -> tuple[int, ...]:
    factors = (factor.tolist() for factor in np.split(np.array(point), configuration.sum(1).cumsum()[:-1]))
    return tuple(x * pow(next(filter(None, factor)), -1, prime) % prime for factor in factors for x in factor)


def _in_own_basis(action: Action, found: SingularPoint) -> SingularPoint:
    """From the basis of the reduction that it was found in."""
    family, field, count = invariant_family(action), found.field, len(found.point)
    basis = next(f.reduction.basis for f in map(family.finite, (0, 1)) if f.reduction.field == field)
    terms = list(zip(family.equations.tolist(), as_matrix(family.exponents)))
    values = np.array([found.polynomials[j].get(m, 0) for j, m in terms])
    values = field.product(finite_substitution(action.configuration, field.inverse(basis), field), values).tolist()
    polynomials = ({m: c for (k, m), c in zip(terms, values) if c and k == j} for j in range(len(found.polynomials)))
    point = field.product(basis[:count, :count], np.array(found.point))
    return SingularPoint(field, tuple(polynomials), _scaled(action.configuration, point, field.prime))


def _verdict(attempts: Iterator[tuple[_Member, Iterator[Case]]], proof: str) -> Smoothness:
    """Singular needs two fields, since one may be unlucky, and a point, which not every member has in its field."""
    witness = None
    try:
        for count, (member, cases) in enumerate(itertools.islice(attempts, MAX_ATTEMPTS), start=1):
            if (case := next(cases, None)) is None:
                return Smoothness(True, f"proof: modulo {member.field.prime}, {proof}")
            witness = witness or next(member.points([case]), None)
            if witness and count > 1:
                return Smoothness(False, f"evidence: singular in all of {count} trials over finite fields", witness)
    except Undecided as error:
        return Smoothness(None, str(error))
    return Smoothness(None, f"singular in {MAX_ATTEMPTS} trials, but never at a point with coordinates in the field")


def _exact_member(manifold: CalabiYau, attempt: int, budget: Budget, root_order: int = 1) -> _Member:
    configuration, polynomials = threefold_configuration(manifold), manifold.polynomials
    values = []
    for coefficient in np.concatenate([polynomial.coefficients for polynomial in polynomials]).tolist():
        if (value := exact_value(coefficient)) is None:
            raise Undecided(f"the coefficient {coefficient} is not a simple fraction times a root of unity")
        values.append(value)
    if (order := math.lcm(root_order, *(turn.denominator for value in values for _, turn in value))) > MAX_LEVEL:
        raise Undecided(f"the roots of unity have a common order of {order}, past the limit of {MAX_LEVEL}")
    field = prime_field(order, attempt)
    equations = np.repeat(np.arange(len(polynomials)), [len(polynomial.exponents) for polynomial in polynomials])
    exponents = np.concatenate([polynomial.exponents for polynomial in polynomials])
    return _Member(configuration, Member(field, equations, exponents, np.array(list(map(field.value, values)))), budget)
