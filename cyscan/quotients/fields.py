"""Exact numbers: prime fields that hold roots of unity, and the exact values behind floating-point ones."""

import cmath
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from flint import fmpz, nmod_mat

from cyscan.arrays import Ints

LARGEST = 2**31  # so that a product of two residues fits a machine word
MAX_ROOT_ORDER = 1_000
MAX_DENOMINATOR = 10_000

Exact = list[tuple[Fraction, Fraction]]  # a sum of terms q exp(2 pi i turn)


@dataclass(frozen=True)
class PrimeField:
    """The integers modulo `prime`, in which `root` stands for exp(2 pi i / order)."""

    prime: int
    root: int
    order: int

    @classmethod
    def of(cls, prime: int, order: int) -> Self:
        divisors = [int(q) for q, _ in fmpz(order).factor()]
        roots = (pow(base, (prime - 1) // order, prime) for base in itertools.count(2))
        return cls(prime, next(r for r in roots if all(pow(r, order // q, prime) != 1 for q in divisors)), order)

    def phase(self, phase: int, level: int) -> int:
        """exp(2 pi i phase / level), where the level divides the order."""
        return pow(self.root, int(phase) * (self.order // level) % self.order, self.prime)

    def phases(self, phases: Ints, level: int) -> Ints:
        distinct, place = np.unique(phases, return_inverse=True)
        return np.array([self.phase(phase, level) for phase in distinct], np.int64)[place]

    def log(self, value: int) -> int:
        """The phase, out of `order`, of a non-zero number's part among the powers of `root`.

        The rest of prime - 1 must have no factor in common with the order.
        """
        return self._logs[pow(int(value), (self.prime - 1) // self.order, self.prime)]

    @cached_property
    def _logs(self) -> dict[int, int]:
        return {pow(self.root, k * (self.prime - 1) // self.order, self.prime): k for k in range(self.order)}

    def value(self, terms: Exact) -> int:
        return (
            sum(
                q.numerator * pow(q.denominator, -1, self.prime) * self.phase(*turn.as_integer_ratio())
                for q, turn in terms
            )
            % self.prime
        )

    def product(self, left: Ints, right: Ints) -> Ints:
        """Of matrices or stacks of them, in two halves so that no sum overflows."""
        high, low = np.divmod(right, 2**16)
        return (left @ high % self.prime * 2**16 + left @ low) % self.prime

    def inverse(self, matrix: Ints) -> Ints:
        return _array(self._matrix(matrix).inv())

    def conjugated(self, matrices: Ints, basis: Ints) -> Ints:
        """The matrices in the basis given by those columns."""
        return self.product(self.inverse(basis), self.product(matrices, basis))

    def rank(self, matrix: Ints) -> int:
        return self._matrix(matrix).rank()

    def kernel(self, matrix: Ints) -> Ints:
        """A basis, as rows. It comes from the echelon form, so it is as sparse as the matrix allows."""
        basis, nullity = self._matrix(matrix).nullspace()
        return _array(basis.transpose(), nullity)

    def eigenvalues(self, matrix: Ints) -> list[int]:
        """Those in the field, with repeats."""
        return sorted(int(root) for root, times in self._matrix(matrix).charpoly().roots() for _ in range(times))

    def _matrix(self, matrix: Ints) -> Any:
        return nmod_mat(len(matrix), matrix.shape[1], matrix.ravel().tolist(), self.prime)


def _array(matrix: Any, rows: int | None = None) -> Ints:
    entries = matrix.entries()[: None if rows is None else rows * matrix.ncols()]
    return np.array(list(map(int, entries)), np.int64).reshape(-1, matrix.ncols())


def primes(order: int) -> Iterator[int]:
    """Those below 2^31 whose fields have roots of unity of that order, largest first."""
    return (p for p in range((LARGEST - 2) // order * order + 1, order, -order) if fmpz(p).is_prime())


@lru_cache(maxsize=1024)
def prime_field(order: int, skip: int = 0) -> PrimeField:
    """The field of the first of `primes`, after skipping some."""
    return PrimeField.of(next(itertools.islice(primes(order), skip, None)), order)


def turn_of(value: complex) -> Fraction | None:
    """The argument of a number as a fraction of a turn, if it is a simple one to within rounding."""
    angle = cmath.phase(value) / math.tau
    turn = Fraction(angle).limit_denominator(MAX_ROOT_ORDER)
    return turn % 1 if abs(turn - angle) < 1e-13 else None


def exact_value(value: complex) -> Exact | None:
    """A simple fraction times a root of unity, or a + b i with simple fractions, to within rounding; or else None."""
    size, real, imaginary = (
        Fraction(x).limit_denominator(MAX_DENOMINATOR) for x in (abs(value), value.real, value.imag)
    )
    tolerance = 1e-14 * min(abs(value), 100)
    if abs(complex(real, imaginary) - value) < tolerance:
        return [(real, Fraction(0)), (imaginary, Fraction(1, 4))]
    if abs(size - abs(value)) < tolerance and (turn := turn_of(value)) is not None:
        return [(size, turn)]
    return None
