"""Groebner bases over a prime field, by Faugere's F4: each step is one matrix, whose echelon form FLINT finds.

The steps are run from here, and not by a computer algebra system, so that a time limit can stop them without a signal.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from flint import nmod_mat, nmod_poly

from cyscan.arrays import Ints
from cyscan.kernels import kernel
from cyscan.quotients.budget import Budget, Undecided

MAX_ENTRIES = 20_000_000  # of one matrix
MAX_DEGREE = 127  # an exponent is a byte, whose top bit catches the borrow of a subtraction
LANES = 32  # rows that are reduced side by side

Terms = Iterable[tuple[Sequence[int], int]]  # exponents and coefficient


class _Row(NamedTuple):
    """A polynomial. A monomial is the integer degree * 256^n - sum e_i 256^i, so these add, and sort as grevlex."""

    monomials: list[int]  # descending
    coefficients: Ints


class Ideal:
    """An ideal in `count` variables, held as a Groebner basis."""

    def __init__(self, count: int, prime: int, budget: Budget) -> None:
        self.count, self.prime, self.budget = count, prime, budget
        self._bits = 8 * count
        self._mask = (1 << self._bits) - 1
        self._borrows = int.from_bytes(b"\x80" * count)
        self._basis: list[tuple[int, _Row]] = []  # the packed exponents of the leading term, and the monic polynomial

    @property
    def is_whole_ring(self) -> bool:
        """By the Nullstellensatz, whether the polynomials have no common zero over the algebraic closure."""
        return bool(self._basis) and self._basis[0][0] == 0

    def extended(self, polynomials: Iterable[Terms]) -> "Ideal":
        """The ideal with more generators."""
        ideal = Ideal(self.count, self.prime, self.budget)
        ideal._basis = list(self._basis)
        rows = [
            sorted(((self._monomial(e), int(c) % self.prime) for e, c in terms if c), reverse=True)
            for terms in polynomials
        ]
        ideal._complete([_Row([m for m, _ in row], np.array([c for _, c in row])) for row in rows if row])
        return ideal

    def points(self, rng: np.random.Generator, known: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
        """Zeros with coordinates in the field itself: all of them if the zeros are finitely many, and else a sample."""
        if self.is_whole_ring:
            return
        if len(known) == self.count:
            yield known
            return
        unit = [int(i == len(known)) for i in range(self.count)]

        def at(value: int) -> Ideal:
            return self.extended([[(unit, 1), ([0] * self.count, -value % self.prime)]])

        guess = int(rng.integers(1, self.prime))
        if not (sliced := at(guess)).is_whole_ring:
            yield from sliced.points(rng, (*known, guess))
        else:
            for value in self._values(self._monomial(unit)):
                yield from at(value).points(rng, (*known, value))

    def _values(self, variable: int) -> list[int]:
        """The roots of the minimal polynomial of a variable that takes finitely many values."""
        powers = [_Row([0], np.ones(1, np.int64))]
        while True:
            for _ in range(len(powers)):
                monomials, (remainder,) = self._remainders([(variable, powers[-1])])
                powers.append(_Row(monomials, remainder))
            place = {m: k for k, m in enumerate({m for power in powers for m in power.monomials})}
            matrix = np.zeros((len(place), len(powers)), np.int64)
            for k, power in enumerate(powers):
                matrix[[place[m] for m in power.monomials], k] = power.coefficients
            relations, nullity = nmod_mat(matrix.tolist(), self.prime).nullspace()
            if nullity:
                polynomial = nmod_poly([int(relations[k, 0]) for k in range(len(powers))], self.prime)
                return sorted(int(root) for root, _ in polynomial.roots())

    def _monomial(self, exponents: Sequence[int]) -> int:
        return self._unpacked(int.from_bytes(bytes(exponents)))

    def _unpacked(self, packed: int) -> int:
        if (degree := sum(packed.to_bytes(self.count))) > MAX_DEGREE:
            raise Undecided(f"a Groebner basis passed the limit of degree {MAX_DEGREE}")
        return (degree << self._bits) - packed

    def _degree(self, monomial: int) -> int:
        return -(-monomial >> self._bits)

    def _complete(self, waiting: list[_Row]) -> None:
        """Take the generators and critical pairs of least degree, until none is left."""
        pairs: list[tuple[int, int, int, int, _Row, _Row]] = []  # degree, packed lcm and leading terms, polynomials
        while (waiting or pairs) and not self.is_whole_ring:
            degree = min([self._degree(row.monomials[0]) for row in waiting] + [pair[0] for pair in pairs])
            rows = [(0, row) for row in waiting if self._degree(row.monomials[0]) == degree]
            waiting = [row for row in waiting if self._degree(row.monomials[0]) != degree]
            halves = {(lcm, id(row)): row for d, lcm, _, _, *both in pairs if d == degree for row in both}
            pairs = [pair for pair in pairs if pair[0] != degree]
            reducers: dict[int, tuple[int, _Row]] = {}
            for (lcm, _), row in halves.items():
                monomial = (degree << self._bits) - lcm
                shifted = monomial - row.monomials[0], row
                if reducers.setdefault(monomial, shifted) is not shifted:
                    rows.append(shifted)
            for row in self._echelon(*self._remainders(rows, reducers)):
                self.budget.check()
                pairs = self._insert(row, pairs)

    def _insert(self, row: _Row, pairs: list) -> list:
        """Add a polynomial to the basis, with the pairs that the criteria of Gebauer and Moeller leave."""
        new, borrows = -row.monomials[0] & self._mask, self._borrows

        def lcm(old: int) -> int:
            larger = ((((old | borrows) - new) & borrows) >> 7) * 255
            return old & larger | new & ~larger

        pairs = [p for p in pairs if (p[1] - new) & borrows or lcm(p[2]) == p[1] or lcm(p[3]) == p[1]]
        candidates = [(multiple := lcm(old), multiple != old + new, old, other) for old, other in self._basis]
        minimal: list[int] = []
        for multiple, overlap, old, other in sorted(candidates, key=lambda candidate: candidate[:2]):
            for smaller in minimal:
                if not (multiple - smaller) & borrows:
                    break
            else:
                minimal.append(multiple)
                if overlap:
                    pairs.append((self._degree(self._unpacked(multiple)), multiple, old, new, other, row))
        self._basis = [(old, other) for old, other in self._basis if (old - new) & borrows] + [(new, row)]
        return pairs

    def _remainders(
        self, rows: list[tuple[int, _Row]], reducers: dict[int, tuple[int, _Row]] | None = None
    ) -> tuple[list[int], Ints]:
        """Reduce monomials times polynomials by the basis: the monomials that are left, and a dense row for each."""
        reducers = reducers or {}
        basis, borrows = sorted(self._basis, key=lambda entry: len(entry[1].monomials)), self._borrows
        shifted = [[shift + m for m in row.monomials] for shift, row in (*rows, *reducers.values())]
        seen = set().union(*shifted)
        fresh, entries = seen.difference(reducers), 0
        while fresh:
            start = len(shifted)
            for monomial in fresh:
                self.budget.check()
                packed = -monomial & self._mask
                for lead, row in basis:
                    if not (packed - lead) & borrows:
                        shift = monomial - row.monomials[0]
                        reducers[monomial] = shift, row
                        shifted.append([shift + m for m in row.monomials])
                        entries += len(row.monomials)
                        break
                if max(entries, len(rows) * (len(seen) - len(reducers))) > MAX_ENTRIES:
                    raise Undecided(f"a Groebner basis needs a matrix past the limit of {MAX_ENTRIES} entries")
            fresh = set().union(*shifted[start:]) - seen
            seen |= fresh
        left = sorted(seen.difference(reducers), reverse=True)
        place = {m: k for k, m in enumerate(sorted(reducers, reverse=True) + left)}
        columns = np.array([place[m] for monomials in shifted for m in monomials], np.int64)
        values = np.concatenate([row.coefficients for _, row in (*rows, *reducers.values())])
        ends = np.cumsum([0, *map(len, shifted)])
        pivots = len(rows) + np.argsort(columns[ends[len(rows) : -1]])
        result = np.empty((len(rows), len(left)), np.int64)
        for start in range(0, len(rows), LANES):
            self.budget.check()
            _reduce(ends, columns, values, pivots, start, result[start : start + LANES], self.prime)
        return left, result

    def _echelon(self, monomials: list[int], matrix: Ints) -> list[_Row]:
        """A basis of the rows, monic and by descending leading term."""
        used = np.flatnonzero(matrix.any(0))
        matrix = matrix[matrix.any(1)][:, used]
        if not matrix.size:
            return []
        echelon, rank = nmod_mat(len(matrix), len(used), matrix.ravel().tolist(), self.prime).rref()
        entries = np.array(list(map(int, echelon.entries()[: rank * len(used)]))).reshape(rank, -1)
        return [_Row([monomials[k] for k in used[row != 0].tolist()], row[row != 0]) for row in entries]


@kernel
def _reduce(ends: Ints, columns: Ints, values: Ints, pivots: Ints, start: int, result: Ints, prime: int) -> None:
    """Reduce sparse rows from `start` on. Row pivots[c] leads with a 1 in column c; the later columns are kept."""
    lanes, square = len(result), prime * prime
    dense = np.zeros((len(pivots) + result.shape[1], lanes), np.int64)
    factors = np.zeros(lanes, np.uint32)
    for lane in range(lanes):
        for k in range(ends[start + lane], ends[start + lane + 1]):
            dense[columns[k], lane] = values[k]
    for column in range(len(pivots)):
        any_factor = False
        for lane in range(lanes):
            factors[lane] = dense[column, lane] % prime if dense[column, lane] else 0
            any_factor |= factors[lane] != 0
        if any_factor:
            for k in range(ends[pivots[column]] + 1, ends[pivots[column] + 1]):
                target, value = dense[columns[k]], np.int64(np.uint32(values[k]))
                for lane in range(lanes):
                    entry = target[lane] - value * np.int64(factors[lane])
                    target[lane] = entry + ((entry >> 63) & square)
    for column in range(result.shape[1]):
        for lane in range(lanes):
            result[lane, column] = dense[len(pivots) + column, lane] % prime
