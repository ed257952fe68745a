"""Group actions by any matrices with cyclotomic entries.

The group is multiplied out modulo a prime, where that is quick, and then each of its relations is confirmed exactly.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from flint import fmpq_poly

from cyscan.arrays import Complexes, Ints
from cyscan.errors import InputError, OutOfScope
from cyscan.quotients.actions import SINGULAR, UNFAITHFUL, Action, relabelled_symbols
from cyscan.quotients.cyclotomic import minimal_polynomial
from cyscan.quotients.fields import MAX_ROOT_ORDER, PrimeField, primes
from cyscan.quotients.groups import Multiplication, multiplied_out

MAX_PRIMES = 300

Rows = list[dict[int, Any]]  # the non-zero entries of a matrix, as polynomials in one root of unity


@dataclass(frozen=True, eq=False, repr=False)
class DenseAction(Action):
    """An action whose matrices need not be monomial. `action_from_matrices` makes and checks one."""

    entries: Any  # (generators, symbols, symbols), of `Cyclotomic`: g and r along the diagonal

    @property
    def generators(self) -> int:
        return len(self.entries)

    @cached_property
    def level(self) -> int:
        """The order of a root of unity in which all the entries can be written."""
        return math.lcm(*(entry.order for entry in self.entries.flat))

    @cached_property
    def elements(self) -> Multiplication:
        return self._subgroup(self.generators)

    def permuted(self, rows: Sequence[int], columns: Sequence[int]) -> Self:
        old = relabelled_symbols(self.row_of, rows, columns)
        configuration = np.ascontiguousarray(self.configuration[np.ix_(rows, columns)])
        return replace(self, configuration=configuration, entries=self.entries[:, old][:, :, old])

    def checked(self) -> Self:
        if self.level > MAX_ROOT_ORDER:
            raise OutOfScope(
                f"the entries need roots of unity of order {self.level}, past the limit of {MAX_ROOT_ORDER} "
                "for matrices that are not monomial"
            )
        action = super().checked()
        action._confirm_relations()
        return action

    def residues(self, generators: slice = slice(None), count: int = MAX_PRIMES) -> Iterator[tuple[PrimeField, Ints]]:
        """The generators modulo one prime after another, leaving out primes that divide a denominator or determinant.

        Each field has the eigenvalues of elements of finite order, and the `order` that `PrimeField.log` needs.
        """
        order, entries = math.lcm(2, self.level) * self.order, self.entries[generators]
        places, matrices = np.nonzero(entries), np.zeros(entries.shape, np.int64)
        for prime in itertools.islice(primes(order), count):
            if all(entry.polynomial.denom() % prime for entry in entries[places]):
                field = PrimeField.of(prime, math.gcd(prime - 1, order**31))
                matrices[places] = [field.value(entry.terms) for entry in entries[places]]
                if all(field.rank(matrix) == len(matrix) for matrix in matrices):
                    yield field, matrices.copy()

    def rescaled(self, matrix: Ints, factors: Sequence[int], prime: int) -> Ints:
        """The same map of the ambient space, with each projective factor divided by a number."""
        inverses = [pow(int(factor), -1, prime) for factor in factors]
        scales = [math.prod(map(pow, inverses, degrees)) % prime for degrees in self.weights.T.tolist()]
        return matrix * np.array(scales)[:, None] % prime

    def _floats(self) -> Complexes:
        return self.entries.astype(complex)

    def _texts(self) -> list[list[list[int | str]]]:
        return [[[entry.to_json() for entry in row] for row in matrix] for matrix in self.entries]

    def _places(self, generator: int) -> tuple[Ints, ...]:
        if not any(self.residues(slice(generator, generator + 1), count=3)):
            raise InputError(SINGULAR)
        return np.nonzero(self.entries[generator])

    def _subgroup(self, generators: int) -> Multiplication:
        field, matrices = next(self.residues(slice(generators)))
        count, identity = len(self.row_of), np.eye(matrices.shape[1], dtype=np.int64)
        seen = {identity[:count].tobytes(): identity}  # by the matrix on the coordinates

        def products(element: Ints) -> Iterator[Ints]:
            for product in field.product(element, matrices):
                normal = self.rescaled(product, [row[row > 0][0] for row in product[self.starts]], field.prime)
                if (seen.setdefault(normal[:count].tobytes(), normal) != normal).any():
                    raise InputError(f"{UNFAITHFUL}; check the scale of each matrix, and that no entry is rounded")
                yield normal

        return multiplied_out(identity, products, self.order, self.group)[0]

    def _confirm_relations(self) -> None:
        modulus, elements = minimal_polynomial(self.level), self.elements
        generators = [[{j: e.at(self.level) for j, e in enumerate(row) if e} for row in g] for g in self.entries]

        def times(left: Rows, right: Rows) -> Rows:
            sums: Rows = [defaultdict(int) for _ in left]
            for total, row in zip(sums, left):
                for k, a in row.items():
                    for j, b in right[k].items():
                        total[j] += a * b
            return [{j: entry for j, value in total.items() if (entry := value % modulus)} for total in sums]

        def scaled(matrix: Rows, other: Rows) -> Rows:
            """Each factor times the first entry that the other matrix has there."""
            firsts = [other[start][min(other[start])] for start in self.starts]
            scales = (math.prod(map(pow, firsts, degrees)) % modulus for degrees in self.weights.T.tolist())
            return times([{i: scale} for i, scale in enumerate(scales)], matrix)

        exact = elements.products([{i: fmpq_poly([1])} for i in range(self.entries.shape[1])], generators, times)
        for (k, g), product in np.ndenumerate(elements.steps):
            if elements.words[product] != (*elements.words[k], g):
                left, right = times(exact[k], generators[g]), exact[product]
                if scaled(left, right) != scaled(right, left):
                    raise InputError(f"generator {g + 1}: a relation of {self.group} does not hold exactly")
