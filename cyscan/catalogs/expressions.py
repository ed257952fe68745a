"""Polynomials and numbers as people type them. The text is parsed, never run."""

import cmath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import add
from typing import Any, NamedTuple

from cyscan.catalogs.notation import plain
from cyscan.errors import InputError, closest
from cyscan.geometry.polynomial import MAX_DEGREE, MAX_MONOMIALS, Polynomial

MAX_CHARACTERS = 4_000_000
MAX_NESTING = 50
MAX_PRODUCTS = 1_000_000

NAME = r"[A-Za-z]++(?:_[A-Za-z]++)*+(?:[0-9]++(?:_[0-9]++)*+)?"
_TOKEN = re.compile(rf"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|{NAME}|\S")
_LABEL = re.compile(rf"({NAME})\s*+(?:[(\[](?:\s*+[\w.]++\s*+[,;]?)*+[)\]])?\s*+=")  # P(x0, ..., x4) =
_CLOSING = {"(": ")", "[": "]", "{": "}"}

Terms = dict[tuple[int, ...], Any]


class Numbers(NamedTuple):
    """The kind of number that a text is evaluated in."""

    literal: Callable[[str], Any]
    constants: Mapping[str, Any]
    functions: Mapping[str, Callable[[Any], Any]]


def _float(text: str) -> complex:
    value = complex(text)
    if not cmath.isfinite(value) or (not value and re.match("[0.]*[1-9]", text)):
        raise OverflowError
    return value


_FLOATS = Numbers(
    _float,
    {"i": 1j, "j": 1j, "pi": complex(cmath.pi)},
    {"exp": cmath.exp, "sqrt": cmath.sqrt, "cos": cmath.cos, "sin": cmath.sin},
)


def parse_polynomial(
    text: str, coordinates: Sequence[str], parameters: Mapping[str, complex] | None = None
) -> Polynomial:
    """Sums, products and powers of the coordinates, parameters and numbers; or an equation between two such.

    >>> parse_polynomial("P = (u + I v)^2 = 0", ["u", "v"]).coefficients.tolist()
    [(-1+0j), 2j, (1+0j)]
    """
    parameters = parameters or {}
    terms = _Parser(_unlabelled(text, coordinates, parameters), coordinates, parameters, _FLOATS).whole()
    return Polynomial.from_terms(list(terms), list(terms.values()), len(coordinates))


def parse_number(text: str, numbers: Numbers) -> Any:
    """The same without coordinates, in another kind of number."""
    return _Parser(_plain(text), (), {}, numbers).whole()[()]


def complex_number(text: str) -> complex:
    """A real sum must stand in brackets, since `1 -2` may be a list that lacks its comma, and `2-5` a range.

    >>> complex_number("1/2 - 2i"), complex_number("−10^3")
    ((0.5-2j), (-1000+0j))
    """
    parser = _Parser(_plain(text), (), {}, _FLOATS)
    try:
        value = complex(parser.number(parser.whole(), "it"))
    except InputError as error:
        grouped = re.fullmatch(r"[0-9]{1,3}([, '][0-9]{3})+", text)
        hint = "write it without separators" if grouped else str(error).partition("': ")[2]
        raise InputError(f"expected a number, not {text!r:.80}: {hint}") from None
    if not cmath.isfinite(value):
        raise InputError(f"{text!r:.80} is not finite")
    if parser.is_sum and not value.imag:
        raise InputError(f"expected one number, not {text!r:.80}: a list has commas, and a sum needs brackets")
    return value


def real_number(text: str) -> float:
    if (value := complex_number(text)).imag:
        raise InputError(f"expected a real number, not {text!r:.80}")
    return as_written(value.real, text)


class Dotted(float):
    """A number written as 3.000. As a count, it may mean three thousand."""


def as_written(value: float, text: str) -> float:
    return Dotted(value) if re.fullmatch(r"[1-9][0-9]{0,2}\.000", text) else value


def names_in(text: str, coordinates: Sequence[str], parameters: Collection[str]) -> list[str]:
    """Each name that a polynomial has, as often as it has it. The coordinates need not be known yet."""
    tokens = _tokens(_unlabelled(text, coordinates, parameters), {*coordinates, *parameters})
    return [token for token, _ in tokens if token[0].isalpha()]


def _unlabelled(text: str, coordinates: Sequence[str], parameters: Collection[str]) -> str:
    """Without the `P =` before it, or the full stop after. A name with the letter of a coordinate is no label."""
    label = _LABEL.match(text := _plain(text).rstrip(".,; "))
    letters = {name.rstrip("0123456789_") for name in coordinates}
    if label and label[1] not in parameters and label[1].rstrip("0123456789_") not in letters:
        return text[label.end() :]
    return text


def _plain(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the text is longer than the limit of {MAX_CHARACTERS:,} characters")
    return plain(text)


def _tokens(text: str, known: Collection[str]) -> list[tuple[str, int]]:
    """Each with its position. Known names that are written together, as in xyz, are taken apart."""
    names = re.compile("|".join(map(re.escape, sorted(known, key=len, reverse=True))))
    own, tokens = {*_FLOATS.constants, *_FLOATS.functions}, list[tuple[str, int]]()
    for match in _TOKEN.finditer(text):
        token = match[0]
        joined = token[0].isalpha() and token not in known and token.lower() not in own
        parts = names.findall(token) if joined else [token]
        tokens += [(part, match.start()) for part in (parts if "".join(parts) == token else [token])]
    return tokens


class _Parser:
    def __init__(
        self, text: str, coordinates: Sequence[str], parameters: Mapping[str, complex], numbers: Numbers
    ) -> None:
        self.text, self.parameters, self.numbers = text, parameters, numbers
        self.one = (0,) * len(coordinates)
        self.coordinates = {name: (*self.one[:i], 1, *self.one[i + 1 :]) for i, name in enumerate(coordinates)}
        self.known = dict.fromkeys([*coordinates, *parameters])
        self.tokens = [*_tokens(text, self.known), ("", len(text))]
        self.position = self.products = 0
        self.is_sum = False

    def whole(self) -> Terms:
        try:
            terms = self.sum(0)
            if self.one and self.take("="):
                sign = -1 if any(terms.values()) else 1  # 0 = p is p
                for monomial, coefficient in self.sum(0).items():
                    terms[monomial] += sign * coefficient
        except InputError:
            raise
        except (OverflowError, ZeroDivisionError, ValueError):
            raise self.error("a number is out of range or is divided by zero") from None
        if self.peek():
            raise self.error(f"unexpected {self.peek()!r:.40}")
        return terms

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.position + ahead][0]

    def take(self, *symbols: str) -> str | None:
        token = self.peek()
        if token not in symbols:
            return None
        self.position += 1
        return token

    def error(self, cause: str) -> InputError:
        place = self.tokens[self.position][1]
        return InputError(f"near '{' '.join(self.text[max(0, place - 15) : place + 15].split())}': {cause}")

    def sum(self, depth: int) -> Terms:
        total = defaultdict(int, self.product(depth))
        while self.peek() in ("+", "-"):
            self.is_sum |= depth == 0
            for monomial, coefficient in self.product(depth).items():
                total[monomial] += coefficient
            self.check_size(total)
        return total

    def product(self, depth: int) -> Terms:
        terms = self.power(depth)
        while True:
            if self.take("/"):
                terms = self.divide(terms, self.power(depth))
                touching = not self.text[self.tokens[self.position][1] - 1].isspace()
                if touching and self.peek()[:1].isalpha() and self.peek() not in self.coordinates:
                    raise self.error(f"is {self.peek():.40} part of the divisor? Write brackets, or * before it")
            elif self.take("*") or self.peek()[:1].isalpha() or self.peek() in _CLOSING:
                terms = self.multiply(terms, self.power(depth))
            else:
                return terms

    def power(self, depth: int) -> Terms:
        if depth > MAX_NESTING:
            raise self.error(f"nested deeper than the limit of {MAX_NESTING}")
        if sign := self.take("+", "-"):
            return {monomial: c if sign == "+" else 0 - c for monomial, c in self.power(depth + 1).items()}
        if self.peek() in ("e", "E") and self.peek() not in self.known and self.peek(1) == "^":
            self.position += 2
            return {self.one: self.numbers.functions["exp"](self.number(self.power(depth + 1), "an exponent"))}
        base = self.atom(depth)
        if not self.take("^"):
            return base
        exponent = self.number(self.power(depth + 1), "an exponent")
        if set(base) == {self.one}:
            return {self.one: self.number(base, "a base") ** exponent}
        if not 0 <= exponent.real <= MAX_DEGREE or exponent != (count := int(exponent.real)):
            raise self.error(f"a power of the coordinates must be a whole number from 0 to the limit of {MAX_DEGREE}")
        if len(base) == 1:
            return {tuple(count * power for power in monomial): c**count for monomial, c in base.items()}
        terms: Terms = {self.one: 1}
        for _ in range(count):
            terms = self.multiply(terms, base)
        return terms

    def atom(self, depth: int) -> Terms:
        token = self.peek()
        if token in self.coordinates:
            terms: Terms = {self.coordinates[token]: 1}
        elif token in self.parameters:
            terms = {self.one: complex(self.parameters[token])}
        elif re.match(r"\.?[0-9]", token):
            terms = {self.one: self.numbers.literal(token)}
        elif token.lower() in self.numbers.constants:
            terms = {self.one: self.numbers.constants[token.lower()]}
        elif token in _CLOSING:
            return self.bracket(depth, token)
        elif function := self.numbers.functions.get(token.lower()):
            self.position += 1
            return {self.one: function(self.number(self.bracket(depth, token), f"the argument of {token}"))}
        elif self.take("frac"):
            return self.divide(self.bracket(depth, token), self.bracket(depth, token))
        else:
            raise self.error(self.fault(token))
        self.position += 1
        return terms

    def fault(self, token: str) -> str:
        if not token[:1].isalpha():
            return f"unexpected {token!r}" if token else "it ends too soon"
        if not self.one:
            return f"unknown name {token!r:.40}"
        first, *_, last = [*self.coordinates] * 2
        close = closest(token, self.parameters)
        hint = f"did you mean {close!r}?" if close else "name it under `parameters`, or list the `coordinates`"
        return f"unknown name {token!r:.40}, where the coordinates are {first} to {last}; {hint}"

    def bracket(self, depth: int, after: str) -> Terms:
        if not (opening := self.take(*_CLOSING)):
            raise self.error(f"{after} needs brackets")
        terms = self.sum(depth + 1)
        if not self.take(_CLOSING[opening]):
            raise self.error(f"expected {_CLOSING[opening]!r}")
        return terms

    def number(self, terms: Terms, what: str) -> Any:
        """Adding zero turns -0.0 into 0.0, which would put a negative number below the cut of a root."""
        if set(terms) != {self.one}:
            raise self.error(f"{what} must be a number")
        return terms[self.one] + self.numbers.literal("0")

    def divide(self, terms: Terms, divisor: Terms) -> Terms:
        return self.multiply(terms, {self.one: 1 / self.number(divisor, "a divisor")})

    def multiply(self, left: Terms, right: Terms) -> Terms:
        self.products += len(left) * len(right) * (1 + len(self.one) // 32)
        if self.products > MAX_PRODUCTS:
            raise self.error(f"multiplying out takes more than the limit of {MAX_PRODUCTS:,} products")
        terms: Terms = defaultdict(int)
        for first, a in left.items():
            for second, b in right.items():
                terms[tuple(map(add, first, second))] += a * b
            self.check_size(terms)
        return terms

    def check_size(self, terms: Terms) -> None:
        if len(terms) > MAX_MONOMIALS:
            raise self.error(f"multiplied out, it has more than the limit of {MAX_MONOMIALS:,} monomials")
