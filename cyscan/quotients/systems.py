"""Common zeros of polynomials in a product of projective spaces, over a prime field.

The search asks of one variable after another whether it vanishes. That takes apart products with monomials, and cuts
each factor of the space into affine cells. Linear equations are eliminated on the way, and a Groebner basis settles
each case that is left. No case is passed over, so finding none with a zero is a proof.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from flint import nmod_mpoly_ctx

from cyscan.arrays import Ints
from cyscan.geometry.toric import MAX_PROJECTIVE_COORDINATES
from cyscan.quotients.budget import Budget
from cyscan.quotients.groebner import Ideal

Polynomial = Any  # FLINT's nmod_mpoly
Mask = int  # a set of variables, as bits


class Ring:
    """Polynomials in numbered variables. A linear equation is solved for its first."""

    def __init__(self, count: int, prime: int) -> None:
        self.count, self.prime = count, prime
        self.context = nmod_mpoly_ctx.get(("x", count), modulus=prime, ordering="lex")
        self.variables = self.context.gens()

    def polynomial(self, exponents: Ints, coefficients: Ints) -> Polynomial:
        """From distinct monomials."""
        return self.context.from_dict(dict(zip(map(tuple, exponents.tolist()), coefficients.tolist())))


@dataclass(eq=False)
class _Factor:
    """A polynomial that no variable divides. It remembers what substitutions made of it, since the cases share them."""

    polynomial: Polynomial
    variables: Mask
    linear: bool
    results: dict[object, "_Equation | None"] = field(default_factory=dict)

    @cached_property
    def terms(self) -> tuple[Ints, list[int]]:
        return np.array([list(map(int, m)) for m in self.polynomial.monoms()]), list(map(int, self.polynomial.coeffs()))


_Equation = tuple[Mask, _Factor]  # one of the variables vanishes, or the factor does
_ONE = _Factor(None, 0, False)
_BITS = [1 << index for index in range(2 * MAX_PROJECTIVE_COORDINATES)]  # coordinates and multipliers


class Case(NamedTuple):
    """Part of the space, with the equations that are left on it."""

    ring: Ring
    budget: Budget
    equations: list[_Equation]
    blocks: list[Mask]  # variables that do not all vanish, and may still be rescaled
    nonzero: Mask = 0  # where these vanish is another case, so they can be divided out
    steps: tuple[tuple[Mask, Mask] | _Factor, ...] = ()  # variables set to 0 and to 1, or a linear equation used up

    def points(self, rng: np.random.Generator) -> Iterator[list[int]]:
        """Zeros with coordinates in the prime field. There need be none."""
        ideal, variables = self.ideal()
        for values in ideal.points(rng):
            point = rng.integers(1, self.ring.prime, self.ring.count)
            point[variables] = values
            for step in reversed(self.steps):
                if isinstance(step, _Factor):
                    first = _indices(step.variables)[0]
                    point[first] = (point[first] - int(step.polynomial(*point.tolist()))) % self.ring.prime
                else:
                    point[list(_indices(step[0]))], point[list(_indices(step[1]))] = 0, 1
            yield point.tolist()

    def ideal(self) -> tuple[Ideal, list[int]]:
        """Of a case with no products left, in the variables that its equations involve."""
        variables = list(_indices(reduce(or_, (factor.variables for _, factor in self.equations), 0)))
        terms = (zip(factor.terms[0][:, variables].tolist(), factor.terms[1]) for _, factor in self.equations)
        return Ideal(len(variables), self.ring.prime, self.budget).extended(terms), variables


def solvable_cases(
    ring: Ring, polynomials: Iterable[Polynomial], blocks: Iterable[Iterable[int]], budget: Budget
) -> Iterator[Case]:
    """Cases that have a zero over the algebraic closure, and that together hold all the zeros.

    The variables of a block do not all vanish, and the zeros must be invariant under rescaling each block. Rescaling a
    block may need variables that are in none, and come before them all, to be rescaled too.
    """
    equations = [equation for polynomial in polynomials if (equation := _equation(polynomial))]
    return _search(Case(ring, budget, equations, [sum(1 << int(v) for v in block) for block in blocks]))


def _search(start: Case) -> Iterator[Case]:
    if (case := _simplified(start)) is None:
        return
    if variable := _best_question(case):
        yield from _search(case._replace(equations=[(variable, _ONE), *case.equations]))
        yield from _search(case._replace(nonzero=case.nonzero | variable))
    elif not case.ideal()[0].is_whole_ring:
        yield case


def _best_question(case: Case) -> Mask:
    """The variable that occurs most in short products; failing that, a projective one; failing that, none."""
    scores: dict[int, float] = defaultdict(float)
    for monomial, factor in case.equations:
        for variable in (variables := _indices(monomial)):
            scores[variable] += 0.5 ** (len(variables) + (factor is not _ONE))
    if not scores:
        projective = sum(case.blocks)
        scores.update(dict.fromkeys(_indices(projective), 0.0))
        for _, factor in case.equations:
            for variable in (variables := _indices(factor.variables & projective)):
                scores[variable] += len(variables) ** -2
    return 1 << max(scores, key=scores.__getitem__) if scores else 0


def _simplified(case: Case) -> Case | None:
    """Use up the linear equations, and set to 1 a non-zero variable of each block. None if there is a contradiction."""
    ring, budget, _, blocks, nonzero, steps = case
    changed: Iterable[_Equation] = case.equations
    while True:
        budget.check()
        equations, zeros, ones, linear = [], 0, 0, None
        for monomial, factor in changed:
            monomial &= ~nonzero
            equations.append((monomial, factor))
            if factor is _ONE:
                if not monomial:
                    return None
                if monomial.bit_count() == 1:
                    zeros |= monomial
            elif factor.linear and not monomial:
                linear = factor if not linear or len(factor.polynomial) < len(linear.polynomial) else linear
        blocks = [block & ~zeros for block in blocks]
        if not all(blocks):
            return None
        for block in blocks:
            if block & nonzero or block.bit_count() == 1:
                ones |= 1 << _indices(block & nonzero or block)[0]
        if zeros or ones:
            blocks, steps = [block for block in blocks if not block & ones], (*steps, (zeros, ones))
            nonzero |= ones
            changed = _with_constants(ring, equations, zeros, ones)
        elif linear:
            first = linear.variables & -linear.variables
            blocks, steps = [block & ~first for block in blocks], (*steps, linear)
            changed = _eliminated(ring, equations, linear, first)
        else:
            return Case(ring, budget, equations, blocks, nonzero, steps)


def _with_constants(ring: Ring, equations: list[_Equation], zeros: Mask, ones: Mask) -> Iterator[_Equation]:
    for monomial, factor in equations:
        if monomial & zeros:
            continue
        if not factor.variables & (zeros | ones):
            yield monomial, factor
            continue
        if (key := (factor.variables & zeros, factor.variables & ones)) not in factor.results:
            polynomial = factor.polynomial
            for value, variables in enumerate(key):
                for variable in _indices(variables):
                    polynomial %= ring.variables[variable] - 1 if value else ring.variables[variable]
            factor.results[key] = _equation(polynomial)
        if result := factor.results[key]:
            yield monomial | result[0], result[1]


def _eliminated(ring: Ring, equations: list[_Equation], linear: _Factor, first: Mask) -> Iterator[_Equation]:
    for monomial, factor in equations:
        if not (monomial | factor.variables) & first:
            yield monomial, factor
            continue
        if (key := (factor, monomial & first)) not in linear.results:
            polynomial = ring.context.constant(1) if factor is _ONE else factor.polynomial
            if monomial & first:
                polynomial *= ring.variables[first.bit_length() - 1]
            linear.results[key] = _equation(polynomial % linear.polynomial)
        if result := linear.results[key]:
            yield monomial & ~first | result[0], result[1]


def _equation(polynomial: Polynomial) -> _Equation | None:
    """None if it holds identically."""
    if not polynomial:
        return None
    if len(polynomial) == 1:
        return _variables_of(polynomial), _ONE
    content = polynomial.term_content()
    monomial = 0 if content.is_constant() else _variables_of(content)
    polynomial /= content * polynomial.leading_coefficient()
    return monomial, _Factor(polynomial, _variables_of(polynomial), polynomial.total_degree() == 1)


def _variables_of(polynomial: Polynomial) -> Mask:
    return sum(itertools.compress(_BITS, polynomial.degrees()))


@lru_cache(maxsize=65_536)
def _indices(mask: Mask) -> tuple[int, ...]:
    return tuple(index for index in range(mask.bit_length()) if mask >> index & 1)
