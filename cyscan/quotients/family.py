"""The invariant polynomials of an action: all p with p(g x) = r p(x)."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Ints
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.canonical import Matrix, as_matrix
from cyscan.geometry.polynomial import Polynomial
from cyscan.identity import stream
from cyscan.quotients.actions import Action, GroupAction
from cyscan.quotients.fields import PrimeField
from cyscan.quotients.reduction import Reduction, reduction

MAX_DENSE_TERMS = 1_000


@dataclass(frozen=True, eq=False)
class Member:
    """Equations over a finite field. Term k adds values[k] x^exponents[k] to equation equations[k]."""

    field: PrimeField
    equations: Ints  # (terms,), ascending
    exponents: Ints  # (terms, coordinates)
    values: Ints


@dataclass(frozen=True, eq=False)
class FiniteFamily:
    """The invariants of a reduction, in its basis. Invariant parameters[k] has units[k] on term terms[k]."""

    reduction: Reduction
    equations: Ints
    exponents: Ints
    parameters: Ints
    terms: Ints
    units: Ints

    @property
    def dimension(self) -> int:
        return int(self.parameters.max(initial=-1)) + 1

    def member(self, seed: int) -> Member:
        field, values = self.reduction.field, np.zeros(len(self.equations), np.int64)
        drawn = stream("finite member", seed).integers(1, field.prime, self.dimension)
        np.add.at(values, self.terms, drawn[self.parameters] * self.units % field.prime)
        return Member(field, self.equations, self.exponents, values % field.prime)


class Family(ABC):
    """The invariant members of a configuration. `invariant_family` makes one."""

    def __init__(self, action: Action) -> None:
        self.action, self._finite = action, dict[int, FiniteFamily]()
        self.equations, self.exponents = terms_of(as_matrix(action.configuration))

    @property
    def dimension(self) -> int:
        """The number of free coefficients."""
        return self.finite(0).dimension

    @cached_property
    def independent(self) -> bool:
        """Whether the equations of a generic member are linearly independent; in particular, none is zero."""
        count = self.action.configuration.shape[1]
        for attempt in range(2):  # an unlucky member has too low a rank, never too high
            member = self.finite(attempt).member(attempt)
            names, monomials = np.unique(member.exponents @ hashes(self.exponents.shape[1]), return_inverse=True)
            matrix = np.zeros((count, len(names)), np.int64)
            matrix[member.equations, monomials] = member.values
            if member.field.rank(matrix) == count:
                return True
        return False

    def finite(self, attempt: int) -> FiniteFamily:
        """Over one of two finite fields, in turn."""
        if attempt % 2 not in self._finite:
            self._finite[attempt % 2] = self._reduced(reduction(self.action, attempt % 2))
        return self._finite[attempt % 2]

    def random_member(self, seed: int = 0) -> CalabiYau:
        """The manifold of `random_polynomials`. It is smooth only if `smoothness` says so."""
        return manifold_of(as_matrix(self.action.configuration)).with_polynomials(self.random_polynomials(seed))

    def random_polynomials(self, seed: int = 0) -> list[Polynomial]:
        """The mean over the group of the ordinary random equations of that seed.

        If the matrices are unitary, that is Kostlan's distribution, given that the equations are invariant.
        """
        if not self.independent:
            raise InputError("the action has no linearly independent invariant polynomials")
        values = self._mean(self._coefficients(replace(manifold_of(as_matrix(self.action.configuration)), seed=seed)))
        chosen = self.equations == np.arange(self.action.configuration.shape[1])[:, None]
        count = self.exponents.shape[1]
        return [Polynomial.from_terms(self.exponents[k].tolist(), values[k], count) for k in chosen]

    def contains(self, manifold: CalabiYau) -> bool:
        """Whether the manifold's equations, as they are written, obey p(g x) = r p(x) to within rounding."""
        if manifold.configuration is None or not np.array_equal(manifold.configuration, self.action.configuration):
            return False
        return self._holds(self._coefficients(manifold))

    def _coefficients(self, manifold: CalabiYau) -> Complexes:
        given = {
            (j, *m): c for j, p in enumerate(manifold.polynomials) for m, c in zip(p.exponents.tolist(), p.coefficients)
        }
        terms = np.column_stack([self.equations, self.exponents]).tolist()
        return np.array([given.get(tuple(term), 0j) for term in terms])

    @abstractmethod
    def _reduced(self, finite: Reduction) -> FiniteFamily: ...

    @abstractmethod
    def _mean(self, values: Complexes) -> Complexes: ...

    @abstractmethod
    def _holds(self, values: Complexes) -> bool: ...


class _MonomialFamily(Family):
    """The group permutes the terms up to phases. Each orbit whose stabiliser has no phase gives one invariant."""

    def __init__(self, action: GroupAction) -> None:
        super().__init__(action)
        count, elements = self.exponents.shape[1], action.elements
        words, equations = hashes(elements.images.shape[1])[elements.images], count + self.equations
        keys = words[:, :count] @ self.exponents.T + words[:, equations]  # (order, terms): where each term goes
        phases = (elements.phases[:, :count] @ self.exponents.T - elements.phases[:, equations]) % action.level
        self.kept = ~((keys == keys[0]) & (phases != 0)).any(0)
        keys, phases, self.level = keys[:, self.kept], phases[:, self.kept], action.level
        _, self.parameters = np.unique(keys.min(0), return_inverse=True)
        self.phases = -np.take_along_axis(phases, keys.argmin(0)[None], axis=0)[0] % action.level

    @cached_property
    def independent(self) -> bool:
        """Without a finite field, where the terms tell."""
        columns = as_matrix(self.action.configuration.T)
        if len(set(self.equations[self.kept].tolist())) < len(columns):
            return False
        return len(set(columns)) == len(columns) or super().independent

    def _reduced(self, finite: Reduction) -> FiniteFamily:
        terms, units = np.arange(len(self.phases)), finite.field.phases(self.phases, self.level)
        return FiniteFamily(finite, self.equations[self.kept], self.exponents[self.kept], self.parameters, terms, units)

    def _mean(self, values: Complexes) -> Complexes:
        roots, sizes = np.exp(2j * np.pi * self.phases / self.level), np.bincount(self.parameters)
        sums, mean = np.zeros(len(sizes), complex), np.zeros_like(values)
        np.add.at(sums, self.parameters, values[self.kept] / roots)
        mean[self.kept] = (sums / sizes)[self.parameters] * roots
        return mean

    def _holds(self, values: Complexes) -> bool:
        return np.allclose(self._mean(values), values, rtol=1e-12, atol=0)


class _DenseFamily(Family):
    """Each generator is a linear map of the coefficients, and the invariants are the vectors that they all fix."""

    def __init__(self, action: Action) -> None:
        super().__init__(action)
        if len(self.equations) > MAX_DENSE_TERMS:
            raise OutOfScope(
                f"the equations can have {len(self.equations)} terms, past the limit of {MAX_DENSE_TERMS} "
                "for matrices that are not monomial"
            )

    def _reduced(self, finite: Reduction) -> FiniteFamily:
        generators, identity = finite.matrices[self.action.elements.steps[0]], np.eye(len(self.equations), dtype=int)
        maps = [finite_substitution(self.action.configuration, matrix, finite.field) for matrix in generators]
        basis = finite.field.kernel(np.vstack([matrix - identity for matrix in maps]))
        kept = basis.any(0)
        rows, terms = np.nonzero(basis := basis[:, kept])
        return FiniteFamily(finite, self.equations[kept], self.exponents[kept], rows, terms, basis[rows, terms])

    @cached_property
    def _maps(self) -> list[Complexes]:
        pairs = zip(*self.action.matrices())
        return [_substitution(self.action.configuration, g, np.linalg.inv(r)).astype(complex) for g, r in pairs]

    def _mean(self, values: Complexes) -> Complexes:
        mean = np.mean(self.action.elements.products(values, self._maps, lambda v, matrix: matrix @ v), axis=0)
        return np.where(abs(mean) > 1e-14 * self._largest(abs(mean)), mean, 0)

    def _holds(self, values: Complexes) -> bool:
        return all((abs(m @ values - values) <= 1e-10 * self._largest(abs(m) @ abs(values))).all() for m in self._maps)

    def _largest(self, sizes: Any) -> Any:
        """For each term, the largest in its equation."""
        return np.maximum.reduceat(sizes, np.unique(self.equations, return_index=True)[1])[self.equations]


@lru_cache(maxsize=64)
def invariant_family(action: Action) -> Family:
    return _MonomialFamily(action) if isinstance(action, GroupAction) else _DenseFamily(action)


def finite_substitution(configuration: Ints, matrix: Ints, field: PrimeField) -> Ints:
    """The map p(x) -> r^-1 p(g x) on the coefficients of `terms_of`, for g and r along the matrix's diagonal."""
    count = configuration.sum()
    exact = _substitution(configuration, matrix[:count, :count], field.inverse(matrix[count:, count:]))
    return (exact % field.prime).astype(np.int64)


def _substitution(configuration: Ints, g: Any, mixing: Any) -> Any:
    """The map p(x) -> mixing p(g x), in Python's numbers. A term is an integer with a byte for each symbol's power."""
    equations, exponents = terms_of(as_matrix(configuration))
    linear = [{1 << 8 * j: value for j, value in enumerate(row) if value} for row in g.tolist()]
    linear += [{1 << 8 * j: value for j, value in enumerate(row, len(g)) if value} for row in mixing.T.tolist()]

    @cache
    def image(symbols: tuple[int, ...]) -> dict[int, Any]:
        if len(symbols) == 1:
            return linear[symbols[0]]
        product: dict[int, Any] = defaultdict(int)
        for first, a in image(symbols[:-1]).items():
            for second, b in linear[symbols[-1]].items():
                product[first + second] += a * b
        return product

    terms = [(*np.arange(len(g)).repeat(m).tolist(), len(g) + j) for j, m in zip(equations.tolist(), exponents)]
    place = {sum(1 << 8 * symbol for symbol in term): k for k, term in enumerate(terms)}
    result = np.zeros((len(terms), len(terms)), object)
    for k, term in enumerate(terms):
        for name, value in image(term).items():
            result[place[name], k] = value
    return result


@lru_cache(maxsize=16)
def manifold_of(configuration: Matrix) -> CalabiYau:
    return CalabiYau.from_configuration(configuration)


@lru_cache(maxsize=16)
def terms_of(configuration: Matrix) -> tuple[Ints, Ints]:
    """The equation and the exponents of every term that the configuration allows."""
    monomials = [manifold_of(configuration).monomials(j) for j in range(len(configuration[0]))]
    return np.repeat(np.arange(len(monomials)), list(map(len, monomials))), np.concatenate(monomials)


@lru_cache
def hashes(count: int) -> Ints:
    """A random word per symbol. Their sum names a term: two given terms collide with a chance below 2^-57."""
    return stream("hashes").integers(-(2**63), 2**63 - 1, count)
