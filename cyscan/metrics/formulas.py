"""Real functions on X, as formulas in the coordinates and the equations. They hold for any member and Kahler class."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, Self

import numpy as np

Term = tuple[int, int, complex]


class Kind(IntEnum):
    """A node is a kind and its terms (a, b, c). The first four are holomorphic sections, the rest real."""

    COORDINATE = 0  # x_a over its typical size
    EQUATION = 1  # p_a
    DERIVATIVE = 2  # of the equation or derivative a, by x_b
    TIMES = 3  # the product of the sections a and b
    FORM = 4  # the sum of Re(c a conj(b)), over sections
    DETERMINANT = 5  # log det(dp dp^H + ridge), where c is the ridge of equation a
    PRODUCTS = 6  # the sum of c a b, over real functions
    LOG = 7  # log(a + c)
    INVERSE = 8  # 1 / (a + c)


OPERANDS = dict(zip(Kind, (0, 0, 1, 2, 2, 0, 2, 1, 1)))  # how many of a and b are nodes


class Formulas:
    """A growing list of nodes. Each method returns a node's number, and an equal node is made only once.

    A real function may be one component of a charged quantity, as long as those that are evaluated are invariant.
    """

    def __init__(self) -> None:
        self.nodes: list[tuple[Kind, tuple[Term, ...]]] = []
        self._numbers: dict[tuple[Kind, tuple[Term, ...]], int] = {}
        self._monomials: dict[tuple[int, ...], int] = {}

    def add(self, kind: Kind, terms: Iterable[Term]) -> int:
        node = kind, tuple(terms)
        if self._numbers.setdefault(node, len(self.nodes)) == len(self.nodes):
            self.nodes.append(node)
        return self._numbers[node]

    def coordinate(self, i: int) -> int:
        return self.add(Kind.COORDINATE, [(i, 0, 0)])

    def derivative(self, equation: int, *axes: int) -> int:
        node = self.add(Kind.EQUATION, [(equation, 0, 0)])
        for axis in sorted(axes):
            node = self.add(Kind.DERIVATIVE, [(node, axis, 0)])
        return node

    def times(self, sections: Sequence[int]) -> int:
        if (half := len(sections) // 2) == 0:
            return sections[0]
        return self.add(Kind.TIMES, [(self.times(sections[:half]), self.times(sections[half:]), 0)])

    def monomial(self, exponents: Sequence[int]) -> int:
        if (key := tuple(exponents)) not in self._monomials:
            self._monomials[key] = self.times([self._power(i, power) for i, power in enumerate(key) if power])
        return self._monomials[key]

    def _power(self, i: int, power: int) -> int:
        if power == 1:
            return self.coordinate(i)
        return self.times(
            [self._power(i, power - 1), self.coordinate(i)] if power % 2 else [self._power(i, power // 2)] * 2
        )

    def form(self, terms: Iterable[Term]) -> int:
        return self.add(Kind.FORM, terms)

    def parts(self, terms: Sequence[Term]) -> tuple[int, int]:
        """Re and Im of the sum of c a conj(b)."""
        return self.form(terms), self.form((a, b, -1j * c) for a, b, c in terms)

    def norm(self, sections: Iterable[int]) -> int:
        return self.form((section, section, 1) for section in sections)

    def determinant(self, ridges: Iterable[float]) -> int:
        return self.add(Kind.DETERMINANT, [(j, 0, ridge) for j, ridge in enumerate(ridges)])

    def products(self, terms: Iterable[Term]) -> int:
        return self.add(Kind.PRODUCTS, terms)

    def product(self, first: int, *others: int) -> int:
        return self.products([(first, self.product(*others), 1)]) if others else first

    def squares(self, functions: Iterable[int]) -> int:
        return self.products((function, function, 1) for function in functions)

    def log(self, function: int, floor: float) -> int:
        return self.add(Kind.LOG, [(function, 0, floor)])

    def inverse(self, function: int, floor: float) -> int:
        return self.add(Kind.INVERSE, [(function, 0, floor)])

    def needed_for(self, outputs: Iterable[int]) -> list[int]:
        needed = set(outputs)
        for number in range(len(self.nodes) - 1, -1, -1):
            if number in needed:
                kind, terms = self.nodes[number]
                needed.update(operand for term in terms for operand in term[: OPERANDS[kind]])  # type: ignore[misc]
        return sorted(needed)

    def packed(self, outputs: Sequence[int]) -> dict[str, Any]:
        """What the outputs need, with a row per term: the node, its kind, a, b, Re c and Im c."""
        places, rows = {number: place for place, number in enumerate(self.needed_for(outputs))}, []
        for number, place in places.items():
            kind, terms = self.nodes[number]
            for *operands, c in terms:
                a, b = (places[x] if k < OPERANDS[kind] else x for k, x in enumerate(operands))
                rows.append((place, kind, a, b, c.real, c.imag))
        return {"formulas": np.array(rows, float), "outputs": np.array([places[number] for number in outputs])}

    @classmethod
    def unpacked(cls, rows: Any) -> Self:
        formulas, numbers = cls(), rows[:, :4].astype(np.int64)
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(numbers[:, 0])) + 1):
            terms = zip(*numbers[part, 2:].T.tolist(), (rows[part, 4:] @ [1, 1j]).tolist())
            formulas.add(Kind(numbers[part[0], 1]), terms)
        return formulas
