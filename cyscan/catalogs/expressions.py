"""Polynomials as people type them. The text is parsed, never run."""

import cmath
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from operator import add
from typing import Any, NamedTuple

from cyscan.errors import InputError
from cyscan.geometry.polynomial import MAX_DEGREE, Polynomial

MAX_NESTING = 50
MAX_PRODUCTS = 1_000_000

_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[A-Za-z]+(?:_?[0-9]+)?|\*\*|\S")
_VARIABLE = re.compile(r"[xz]_?([0-9]{1,4})", re.IGNORECASE)
_CLOSING = {"(": ")", "[": "]", "{": "}"}

Terms = dict[tuple[int, ...], Any]


class Numbers(NamedTuple):
    """The kind of number that a text is evaluated in."""

    literal: Callable[[str], Any]
    constants: Mapping[str, Any]
    functions: Mapping[str, Callable[[Any], Any]]


_FLOATS = Numbers(complex, {"i": 1j, "j": 1j, "pi": complex(cmath.pi)}, {"exp": cmath.exp, "sqrt": cmath.sqrt})


def parse_polynomial(text: str, coordinates: int, parameters: Mapping[str, complex] | None = None) -> Polynomial:
    """Sums, products and powers of x0, x1, ..., numbers, parameters, I, pi, exp and sqrt. A space also multiplies.

    >>> parse_polynomial("(x0 + I x1)^2", 2).coefficients.tolist()
    [(-1+0j), 2j, (1+0j)]
    """
    terms = _Parser(text, coordinates, parameters or {}, _FLOATS).whole()
    return Polynomial.from_terms(list(terms), list(terms.values()), coordinates)


def parse_number(text: str, numbers: Numbers) -> Any:
    """The same without coordinates, in another kind of number."""
    return _Parser(text, 0, {}, numbers).whole()[()]


def names_in(text: str) -> set[str]:
    """The names in a polynomial that can only be parameters."""
    names = {token for token in _TOKEN.findall(text) if token[0].isalpha() and not _VARIABLE.fullmatch(token)}
    return {name for name in names if name.lower() not in {*_FLOATS.constants, *_FLOATS.functions}}


class _Parser:
    def __init__(self, text: str, coordinates: int, parameters: Mapping[str, complex], numbers: Numbers) -> None:
        self.parameters, self.numbers, text = parameters, numbers, text.replace("−", "-")
        self.tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)] + [("", len(text))]
        self.position = 0
        self.products = 0
        self.one = (0,) * coordinates

    def whole(self) -> Terms:
        try:
            terms = self.sum(0)
        except (OverflowError, ZeroDivisionError):
            raise self.error("a number overflows or is divided by zero") from None
        if self.peek():
            raise self.error(f"unexpected {self.peek()!r}")
        return terms

    def peek(self) -> str:
        return self.tokens[self.position][0]

    def take(self, *symbols: str) -> str | None:
        token = self.peek()
        if token not in symbols:
            return None
        self.position += 1
        return token

    def error(self, cause: str) -> InputError:
        return InputError(f"at character {self.tokens[self.position][1] + 1}: {cause}")

    def sum(self, depth: int) -> Terms:
        total = defaultdict(int, self.product(depth))
        while self.peek() in ("+", "-"):
            for monomial, coefficient in self.product(depth).items():
                total[monomial] += coefficient
        return total

    def product(self, depth: int) -> Terms:
        terms = self.power(depth)
        while True:
            if self.take("/"):
                terms = self.multiply(terms, {self.one: 1 / self.number(self.power(depth), "a divisor")})
            elif self.take("*") or self.peek()[:1].isalpha() or self.peek() in _CLOSING:
                terms = self.multiply(terms, self.power(depth))
            else:
                return terms

    def power(self, depth: int) -> Terms:
        if depth > MAX_NESTING:
            raise self.error(f"nested more than {MAX_NESTING} deep")
        if sign := self.take("+", "-"):
            return {monomial: c if sign == "+" else 0 - c for monomial, c in self.power(depth + 1).items()}
        base = self.atom(depth)
        if not self.take("^", "**"):
            return base
        exponent = self.number(self.power(depth + 1), "an exponent")
        if set(base) == {self.one}:
            return {self.one: base[self.one] ** exponent}
        if exponent not in range(MAX_DEGREE + 1):
            raise self.error(f"a power of the coordinates must be a whole number from 0 to {MAX_DEGREE}")
        terms: Terms = {self.one: 1}
        for _ in range(int(exponent.real)):
            terms = self.multiply(terms, base)
        return terms

    def atom(self, depth: int) -> Terms:
        token = self.peek()
        if self.take(*_CLOSING):
            terms = self.sum(depth + 1)
            if not self.take(_CLOSING[token]):
                raise self.error(f"expected {_CLOSING[token]!r}")
            return terms
        if function := self.numbers.functions.get(token.lower()):
            self.position += 1
            if self.peek() not in _CLOSING:
                raise self.error(f"{token} needs brackets")
            return {self.one: function(self.number(self.atom(depth + 1), f"the argument of {token}"))}
        if self.one and (variable := _VARIABLE.fullmatch(token)):
            if int(variable[1]) >= len(self.one):
                raise self.error(f"there is no {token}: the coordinates are x0 to x{len(self.one) - 1}")
            terms = {tuple(int(i == int(variable[1])) for i in range(len(self.one))): 1}
        elif token in self.parameters:
            terms = {self.one: complex(self.parameters[token])}
        elif token.lower() in self.numbers.constants:
            terms = {self.one: self.numbers.constants[token.lower()]}
        elif re.match(r"\.?[0-9]", token):
            terms = {self.one: self.numbers.literal(token)}
        elif token[:1].isalpha():
            hint = f": it is neither one of x0 to x{len(self.one) - 1} nor under `parameters`"
            raise self.error(f"unknown name {token!r}" + hint * bool(self.one))
        else:
            raise self.error(
                f"unexpected {token!r}" if token else f"the {'polynomial' if self.one else 'number'} ends too soon"
            )
        self.position += 1
        return terms

    def number(self, terms: Terms, what: str) -> Any:
        if set(terms) != {self.one}:
            raise self.error(f"{what} must be a number")
        return terms[self.one]

    def multiply(self, left: Terms, right: Terms) -> Terms:
        self.products += len(left) * len(right)
        if self.products > MAX_PRODUCTS:
            raise self.error(f"multiplying out takes more than the limit of {MAX_PRODUCTS} products")
        terms: Terms = defaultdict(int)
        for first, a in left.items():
            for second, b in right.items():
                terms[tuple(map(add, first, second))] += a * b
        return terms
