"""Exact complex numbers, as rational combinations of roots of unity, and how they are read and written."""

import cmath
import contextlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from flint import fmpq, fmpq_poly, fmpz, fmpz_poly

from cyscan.catalogs.expressions import Numbers, parse_number
from cyscan.errors import InputError, located
from cyscan.quotients.actions import root_text
from cyscan.quotients.fields import MAX_DENOMINATOR, MAX_ROOT_ORDER, Exact, exact_value, turn_of

MAX_BITS = 256  # of a numerator or denominator


@dataclass(frozen=True, eq=False)
class Cyclotomic:
    """A polynomial in exp(2 pi i / order), of least degree. While text is read, it can hold a power of pi too."""

    order: int
    polynomial: Any  # FLINT's fmpq_poly
    pi: int = 0

    @cached_property
    def terms(self) -> Exact:
        pairs = enumerate(self.polynomial.coeffs())
        return [(Fraction(int(q.p), int(q.q)), Fraction(power, self.order)) for power, q in pairs if q]

    @cached_property
    def polar(self) -> tuple[Fraction, Fraction] | None:
        """The modulus and the argument in turns, if it is a rational multiple of a root of unity."""
        turns = math.lcm(2, self.order)
        turn = Fraction(round(cmath.phase(complex(self)) / math.tau * turns), turns) % 1
        sign, power = (1, turn) if self.order % turn.denominator == 0 else (-1, turn + Fraction(1, 2))
        rest = sign * self.polynomial.left_shift(int(-power % 1 * self.order)) % minimal_polynomial(self.order)
        return (Fraction(int(rest[0].p), int(rest[0].q)), turn) if rest.degree() == 0 and rest[0] > 0 else None

    def at(self, order: int) -> Any:
        """The polynomial in exp(2 pi i / order), for a multiple of its own order."""
        if order == self.order:
            return self.polynomial
        return self.polynomial(fmpq_poly([1]).left_shift(order // self.order)) % minimal_polynomial(order)

    def to_json(self) -> int | str:
        """
        >>> [read_entry(text).to_json() for text in ("4/2", "-exp(i pi/3)/2", "1 - sqrt(2)")]
        [2, '1/2*rt[3]^2', '1 - rt[8] + rt[8]^3']
        """
        if self.order == 1 and self.polynomial.denom() == 1:
            return int(self.polynomial[0])
        terms = [self.polar] if self.polar and self.order > 1 else self.terms
        texts = (f"{q}*{root_text(*turn.as_integer_ratio())}" if turn else str(q) for q, turn in terms)
        return re.sub(r"(?<![0-9/])1\*", "", " + ".join(texts)).replace("+ -", "- ")

    def __bool__(self) -> bool:
        return bool(self.polynomial)

    def __complex__(self) -> complex:
        return sum((float(q) * cmath.rect(1, math.tau * turn) for q, turn in self.terms), 0j)

    def __add__(self, other: "Cyclotomic | int") -> "Cyclotomic":
        other = _number(other)
        if self and other and self.pi != other.pi:
            raise InputError(_ONLY_ANGLES)
        order = _common(self.order, other.order)
        return _reduced(order, self.at(order) + other.at(order), self.pi if self else other.pi)

    def __mul__(self, other: "Cyclotomic | int | Fraction") -> "Cyclotomic":
        other = _number(other)
        order = _common(self.order, other.order)
        return _reduced(order, self.at(order) * other.at(order), self.pi + other.pi)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: int) -> "Cyclotomic":
        return self * -1 + other

    def __rtruediv__(self, other: int) -> "Cyclotomic":
        if not self:
            raise ZeroDivisionError
        return _reduced(self.order, other * self.polynomial.xgcd(minimal_polynomial(self.order))[1], -self.pi)

    def __pow__(self, exponent: "Cyclotomic") -> "Cyclotomic":
        """On the principal branch."""
        power = _rational(exponent, 0, "an exponent must be a fraction")
        if power.denominator == 1:
            result, base = _number(1), self if power >= 0 else 1 / self
            for bit in f"{abs(power.numerator):b}":
                result = result * result * (base if bit == "1" else 1)
            return result
        if not self:
            return self ** _number(power.numerator)
        if self.pi or not self.polar or (self.polar[0] != 1 and power.denominator > 2):
            raise InputError("only roots of roots of unity, and square roots of fractions, can be read")
        size, turn = self.polar
        return _root((turn - (turn > 0.5)) * power) * _square_root(size) ** _number(power.numerator)


_ONLY_ANGLES = "pi can stand only in an angle, as in exp(2 pi i/5) or cos(pi/5)"


@cache
def minimal_polynomial(order: int) -> Any:
    return fmpq_poly(fmpz_poly.cyclotomic(order))


def read_entry(entry: Any) -> Cyclotomic:
    """A number, or text such as "rt[3]^2", "(1 + sqrt(5))/2" and "cos(2 pi/7)"."""
    if isinstance(entry, list) and len(entry) == 2 and all(type(part) in (int, float) for part in entry):
        entry = complex(*entry) if max(map(abs, entry)) < 1e300 else math.inf  # [re, im], as in a geometry file
    entry = entry.item() if isinstance(entry, np.number) else entry
    if isinstance(entry, bool) or not isinstance(entry, str | int | float | complex | Fraction):
        raise InputError(f"expected a number, not {str(entry)[:40]}")
    return _read(entry)


@lru_cache(maxsize=4096, typed=True)
def _read(entry: str | complex | Fraction) -> Cyclotomic:
    if isinstance(entry, int | Fraction):
        return _number(entry)
    if not isinstance(entry, str):
        return _recognised(complex(entry))
    if "." in entry:
        with contextlib.suppress(ValueError):  # the two parts of a root of unity are recognised only together
            return _recognised(complex(re.sub(r" ?([-+]) ?", r"\1", re.sub(r"[ *]?[iI]", "j", entry))))
    formula = re.sub(r"(?<![A-Za-z])(?:rt|E)\s*[\[(]\s*([0-9]+)\s*[\])]", r"(exp(2 pi i/\1))", entry)
    formula = re.sub(r"(?<![A-Za-z])[Ee]\s*\^\s*(?=\()", " exp", formula)
    with located(repr(entry[:40])):
        if (number := parse_number(formula, _NUMBERS)).pi and number:
            raise InputError(_ONLY_ANGLES)
    return number


def _recognised(value: complex) -> Cyclotomic:
    """The simple number that was rounded to this one."""
    if abs(value) < 1e-14:
        return _number(0)
    if abs(value) < 1e9:
        if terms := exact_value(value):
            return sum((_root(turn) * q for q, turn in terms if q), _number(0))
        square, turn = Fraction(abs(value) ** 2).limit_denominator(MAX_DENOMINATOR), turn_of(value)
        if turn is not None and abs(square - abs(value) ** 2) < 1e-13 * min(abs(value) ** 2, 1.0):
            return _root(turn) * _square_root(square)
    raise InputError(
        f"{value if value.imag else value.real} is not known exactly; write it as text, such as rt[3]^2 or 1/sqrt(2)"
    )


def _number(value: Cyclotomic | int | Fraction) -> Cyclotomic:
    return value if isinstance(value, Cyclotomic) else _reduced(1, fmpq_poly([fmpq(*value.as_integer_ratio())]))


def _reduced(order: int, polynomial: Any, pi: int = 0) -> Cyclotomic:
    polynomial %= minimal_polynomial(order)
    if max(polynomial.numer().height_bits(), polynomial.denom().bit_length()) > MAX_BITS:
        raise InputError(f"a number is longer than the limit of {MAX_BITS} bits")
    return Cyclotomic(order if polynomial.degree() > 0 else 1, polynomial, pi)


def _common(*orders: int) -> int:
    if (order := math.lcm(*orders)) > MAX_ROOT_ORDER:
        raise InputError(f"it needs roots of unity of order {order}, past the limit of {MAX_ROOT_ORDER}")
    return order


def _root(turn: Fraction) -> Cyclotomic:
    return _reduced(_common(turn.denominator), fmpq_poly([1]).left_shift((turn % 1).numerator))


def _square_root(value: Fraction) -> Cyclotomic:
    """Of a positive number, by Gauss's sum: that of exp(2 pi i k^2 / 4n) over k below 4n is 2 (1 + i) sqrt(n)."""
    whole = value.numerator * value.denominator
    free = math.prod(int(p) for p, power in fmpz(whole).factor_smooth(16) if power % 2)
    counts = np.bincount(np.arange(order := _common(4 * free)) ** 2 % order)
    total = _reduced(order, fmpq_poly(counts.tolist())) * (1 - _root(Fraction(1, 4)))
    return total * Fraction(math.isqrt(whole // free), 4 * value.denominator)


def _rational(number: Cyclotomic, pi: int, fault: str) -> Fraction:
    if number and (number.order > 1 or number.pi != pi):
        raise InputError(fault)
    return sum((q for q, _ in number.terms), Fraction())


def _wave(shift: Fraction) -> Callable[[Cyclotomic], Cyclotomic]:
    """The cosine, or that of an angle less `shift` turns."""

    def function(angle: Cyclotomic) -> Cyclotomic:
        turn = _rational(angle, 1, "an angle must be a fraction of pi") / 2 - shift
        return (_root(turn) + _root(-turn)) * Fraction(1, 2)

    return function


def _literal(text: str) -> Cyclotomic:
    return _number(int(text[:MAX_BITS])) if text.isdigit() else _recognised(complex(text))  # a longer one is too long


_I = _root(Fraction(1, 4))
_NUMBERS = Numbers(
    _literal,
    {"i": _I, "j": _I, "pi": Cyclotomic(1, fmpq_poly([1]), 1)},
    {
        "exp": lambda x: _root(_rational(x * _I, 1, "the argument of exp must be a fraction of pi i") / -2),
        "sqrt": lambda x: x ** _number(Fraction(1, 2)),
        "cos": _wave(Fraction(0)),
        "sin": _wave(Fraction(1, 4)),
    },
)
