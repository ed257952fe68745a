"""Exact numbers: prime fields that hold roots of unity, and the exact values behind floating-point ones."""

import cmath
import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from flint import fmpz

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

    def phase(self, phase: int, level: int) -> int:
        """exp(2 pi i phase / level), where the level divides the order."""
        return pow(self.root, int(phase) * (self.order // level) % self.order, self.prime)

    def value(self, terms: Exact) -> int:
        return (
            sum(
                q.numerator * pow(q.denominator, -1, self.prime) * self.phase(*turn.as_integer_ratio())
                for q, turn in terms
            )
            % self.prime
        )


@lru_cache(maxsize=1024)
def prime_field(order: int, skip: int = 0) -> PrimeField:
    """The largest field below 2^31 with roots of unity of that order, after skipping some."""
    candidates = range((LARGEST - 2) // order * order + 1, order, -order)
    prime = next(itertools.islice((p for p in candidates if fmpz(p).is_prime()), skip, None))
    divisors = [int(q) for q, _ in fmpz(order).factor()]
    roots = (pow(base, (prime - 1) // order, prime) for base in itertools.count(2))
    return PrimeField(prime, next(r for r in roots if all(pow(r, order // q, prime) != 1 for q in divisors)), order)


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
