"""Evaluate polynomials and many of their partial derivatives together.

x^a d^a p is a real combination of the terms of p, so the terms are computed once. Only those divisible by x^a take
part, and so dividing by x^a loses no accuracy, however small a coordinate is. It must not be exactly zero.
"""

from typing import Any, NamedTuple

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.kernels import DOUBLES, aligned, complex_lanes, part

ZERO = 0  # the row of the zero polynomial


class Table(NamedTuple):
    """Three sparse matrices, each as the start of every row and the columns of its entries."""

    degree: int  # the highest power of a coordinate
    scales: Floats  # 1 / units
    coefficients: Complexes
    term_starts: Ints
    term_powers: Ints  # coordinate * (degree + 1) + power
    row_starts: Ints
    row_terms: Ints
    row_factors: Floats
    axis_starts: Ints
    axes: Ints  # of each row's derivative


class TableBuilder:
    """Polynomials are given in x / units, which keeps terms of high degree in range. Derivatives are by x itself."""

    def __init__(self, units: Floats) -> None:
        self._scales, coordinates = 1 / units, len(units)
        self._exponents, self._coefficients = np.zeros((0, coordinates), np.int64), np.zeros(0, complex)
        self._rows: list[tuple[int, tuple[int, ...], Ints, Floats]] = [(ZERO, (), np.zeros(0, np.int64), np.zeros(0))]
        self._found: dict[Any, int] = {}

    def add(self, exponents: Ints, coefficients: Any) -> int:
        """The row of a polynomial."""
        coefficients = np.asarray(coefficients, complex)
        row = self._found.setdefault(exponents.tobytes() + coefficients.tobytes(), len(self._rows))
        if row == len(self._rows):
            self._rows.append((row, (), len(self._exponents) + np.arange(len(exponents)), np.ones(len(exponents))))
            self._exponents = np.concatenate([self._exponents, exponents])
            self._coefficients = np.concatenate([self._coefficients, coefficients])
        return row

    def derivative(self, row: int, axis: int) -> int:
        """The row of a partial derivative of another row."""
        root, axes, terms, factors = self._rows[row]
        key = (root, tuple(sorted((*axes, axis))))
        if key not in self._found:
            factors = factors * (self._exponents[terms, axis] - axes.count(axis))
            self._found[key] = len(self._rows) if factors.any() else ZERO
            if factors.any():
                self._rows.append((*key, terms[factors != 0], factors[factors != 0]))
        return self._found[key]

    def exponents(self, row: int) -> Ints:
        _, axes, terms, _ = self._rows[row]
        return self._exponents[terms] - np.bincount(np.array(axes, np.int64), minlength=self._exponents.shape[1])

    def table(self) -> Table:
        _, axes, terms, factors = zip(*self._rows)
        degree, (term, axis) = int(self._exponents.max()), np.nonzero(self._exponents)
        return Table(
            degree,
            self._scales,
            self._coefficients,
            np.searchsorted(term, np.arange(len(self._exponents) + 1)),
            axis * (degree + 1) + self._exponents[term, axis],
            np.cumsum([0, *map(len, terms)]),
            np.concatenate(terms),
            np.concatenate(factors),
            np.cumsum([0, *map(len, axes)]),
            np.array([axis for row in axes for axis in row], np.int64),
        )


@part
def room_for(table: Table, coordinates: int) -> tuple[Any, Any, Any]:
    """Zeroed complex lanes for the powers, the terms and the rows."""
    sizes = coordinates * (table.degree + 1), len(table.coefficients), len(table.row_starts) - 1
    return _zeros(sizes[0]), _zeros(sizes[1]), _zeros(sizes[2])


@part
def _zeros(count: int) -> Any:
    return complex_lanes(aligned((count, 2, DOUBLES)))


@part
def evaluate(table: Table, x: Any, powers: Any, terms: Any, values: Any) -> None:
    """Fill `values` with the rows at x. All four are complex lanes."""
    degree, scales, coefficients, term_starts, term_powers, row_starts, row_terms, row_factors, axis_starts, axes = (
        table
    )
    zero = values[ZERO]
    for i in range(len(x)):
        first = i * (degree + 1)
        powers[first], powers[first + 1] = 1 / x[i], x[i] * scales[i]  # the zeroth power is never needed
        for power in range(first + 2, first + degree + 1):
            powers[power] = powers[power - 1] * powers[first + 1]
    for term in range(len(coefficients)):
        value = zero + coefficients[term]
        for entry in range(term_starts[term], term_starts[term + 1]):
            value *= powers[term_powers[entry]]
        terms[term] = value
    for row in range(1, len(values)):
        value = zero
        for entry in range(row_starts[row], row_starts[row + 1]):
            value += terms[np.uint64(row_terms[np.uint64(entry)])] * row_factors[np.uint64(entry)]
        for entry in range(axis_starts[row], axis_starts[row + 1]):
            value *= powers[axes[entry] * (degree + 1)]
        values[row] = value
