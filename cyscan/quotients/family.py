"""The invariant polynomials of an action: all p with p(g x) = r p(x).

The group permutes the terms (equation, monomial) up to phases. Each orbit whose stabiliser has no phase gives one
member of a basis, and the other orbits cannot occur.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from flint import nmod_mat

from cyscan.arrays import Complexes, Ints
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.canonical import Matrix, as_matrix
from cyscan.geometry.polynomial import Polynomial
from cyscan.identity import stream
from cyscan.quotients.actions import GroupAction
from cyscan.quotients.fields import PrimeField, prime_field


@dataclass(frozen=True, eq=False)
class Family:
    """Term k adds c[parameters[k]] exp(2 pi i phases[k] / level) x^exponents[k] to equation equations[k], for any c."""

    action: GroupAction
    equations: Ints  # (terms,), ascending
    exponents: Ints  # (terms, coordinates)
    parameters: Ints
    phases: Ints

    @property
    def dimension(self) -> int:
        """The number of free coefficients."""
        return int(self.parameters.max(initial=-1)) + 1

    @cached_property
    def independent(self) -> bool:
        """Whether the equations of a generic member are linearly independent; in particular, none is zero."""
        columns = as_matrix(self.action.configuration.T)
        if len(set(self.equations.tolist())) < len(columns):
            return False
        if len(set(columns)) == len(columns):
            return True
        _, monomials = np.unique(self.exponents @ hashes(self.exponents.shape[1]), return_inverse=True)
        matrix = np.zeros((len(columns), monomials.max() + 1), np.int64)
        for attempt in range(2):  # an unlucky member has too low a rank, never too high
            field, matrix[self.equations, monomials] = self.finite_member(attempt)
            if nmod_mat(matrix.tolist(), field.prime).rank() == len(columns):
                return True
        return False

    def random_member(self, seed: int = 0) -> CalabiYau:
        """The manifold of `random_polynomials`. It is smooth only if `smoothness` says so."""
        return manifold_of(as_matrix(self.action.configuration)).with_polynomials(self.random_polynomials(seed))

    def random_polynomials(self, seed: int = 0) -> list[Polynomial]:
        """The mean over the group of ordinary random equations: Kostlan's distribution, given that it is invariant."""
        if not self.independent:
            raise InputError("the action has no linearly independent invariant polynomials")
        ordinary = replace(manifold_of(as_matrix(self.action.configuration)), seed=seed)
        sums = np.zeros(self.dimension, complex)
        np.add.at(sums, self.parameters, self._coefficients(ordinary)[0] / self._roots)
        values = (sums / np.bincount(self.parameters))[self.parameters] * self._roots
        chosen = self.equations == np.arange(self.action.configuration.shape[1])[:, None]
        count = self.exponents.shape[1]
        return [Polynomial.from_terms(self.exponents[k].tolist(), values[k], count) for k in chosen]

    def contains(self, manifold: CalabiYau) -> bool:
        """Whether the manifold's equations, as they are written, obey p(g x) = r p(x) to within rounding."""
        if manifold.configuration is None or not np.array_equal(manifold.configuration, self.action.configuration):
            return False
        values, others = self._coefficients(manifold)
        values, first = values / self._roots, np.unique(self.parameters, return_index=True)[1]
        return not others and np.allclose(values, values[first][self.parameters], rtol=1e-12, atol=0)

    def _coefficients(self, manifold: CalabiYau) -> tuple[Complexes, bool]:
        given = {
            (j, *m): c for j, p in enumerate(manifold.polynomials) for m, c in zip(p.exponents.tolist(), p.coefficients)
        }
        terms = np.column_stack([self.equations, self.exponents]).tolist()
        return np.array([given.pop(tuple(term), 0) for term in terms]), bool(given)

    @property
    def _roots(self) -> Complexes:
        return np.exp(2j * np.pi * self.phases / self.action.level).astype(complex)

    def units(self, field: PrimeField) -> Ints:
        """Each term's root of unity in the field."""
        distinct, place = np.unique(self.phases, return_inverse=True)
        return np.array([field.phase(phase, self.action.level) for phase in distinct], np.int64)[place]

    def finite_member(self, attempt: int) -> tuple[PrimeField, Ints]:
        """The coefficient of each term in a random member, over a field that holds every element's eigenvalues."""
        field = prime_field(self.action.level * self.action.order, attempt % 2)
        values = stream("finite member", attempt).integers(1, field.prime, self.dimension)
        return field, values[self.parameters] * self.units(field) % field.prime


@lru_cache(maxsize=64)
def invariant_family(action: GroupAction) -> Family:
    equations, exponents = terms_of(as_matrix(action.configuration))
    count, elements = exponents.shape[1], action.elements
    words = hashes(elements.images.shape[1])[elements.images]
    keys = words[:, :count] @ exponents.T + words[:, count + equations]  # (order, terms): where each term goes
    phases = (elements.phases[:, :count] @ exponents.T - elements.phases[:, count + equations]) % action.level
    kept = ~((keys == keys[0]) & (phases != 0)).any(0)
    keys, phases = keys[:, kept], phases[:, kept]
    _, parameters = np.unique(keys.min(0), return_inverse=True)
    to_least = np.take_along_axis(phases, keys.argmin(0)[None], axis=0)[0]
    return Family(action, equations[kept], exponents[kept], parameters, -to_least % action.level)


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
