"""Splits and contractions: the moves between configuration matrices, and the representations of one CICY.

A split by P^n writes a column as c_0 + ... + c_n, and puts these n + 1 columns in its place, under a new row of ones.
The contraction undoes it: the equations are linear in the new coordinates, and their determinant replaces them. The
determinantal threefold has a node wherever the rank drops by two. Without nodes, the two matrices give one manifold.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import sub
from typing import Any, Literal

import numpy as np

from cyscan.arrays import Ints
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.canonical import Matrix, as_matrix, canonical_form
from cyscan.geometry.intersections import projective_form
from cyscan.geometry.toric import MAX_PROJECTIVE_COORDINATES

MAX_DEPTH = 20

Kind = Literal["ineffective", "effective", "trivial"]
Column = tuple[int, ...]
Parts = tuple[Column, ...]


@dataclass(frozen=True)
class Move:
    """A split or a contraction.

    It is effective if it has nodes: then it changes the manifold, and a split raises the Euler number by 2 * nodes.
    Otherwise it is trivial if some c_k is zero, so that an equation only cuts the new P^n down to a hyperplane.
    """

    configuration: Matrix  # the result
    kind: Kind
    nodes: int


@dataclass(frozen=True)
class Representation:
    configuration: Matrix
    depth: int  # the least number of moves that reaches it


def threefold_configuration(geometry: Any) -> Ints:
    """The matrix of a CICY threefold, given as a `CalabiYau` or by its rows."""
    if isinstance(geometry, CalabiYau):
        if geometry.configuration is None:
            raise OutOfScope("the manifold is not given as a complete intersection in projective spaces")
        matrix = geometry.configuration
    elif isinstance(geometry, str | os.PathLike):
        raise InputError(f"expected a matrix or a manifold, such as load_geometry({os.fspath(geometry)[:60]!r})")
    else:
        try:
            matrix = np.asarray(geometry)
        except ValueError:
            matrix = np.empty(0, np.int64)
        if matrix.ndim != 2 or matrix.dtype.kind not in "iu" or not matrix.size or matrix.min() < 0:
            raise InputError("a configuration matrix needs rows of one length, of whole numbers that are not negative")
    rows = matrix.tolist()
    sizes = list(map(sum, rows))
    if min(sizes) < 2 or not all(map(any, zip(*rows))):
        raise InputError("each row of a configuration matrix must add up to at least 2, and no column may be zero")
    if sum(sizes) > MAX_PROJECTIVE_COORDINATES:
        raise OutOfScope(f"the ambient space has more than the limit of {MAX_PROJECTIVE_COORDINATES} coordinates")
    if (dimension := sum(sizes) - sum(matrix.shape)) != 3:
        raise OutOfScope(f"the manifold has dimension {dimension}, and only threefolds are covered")
    return np.ascontiguousarray(matrix, dtype=np.int64)


def splits(geometry: Any, dimension: int = 1) -> Iterator[Move]:
    """Every split by P^dimension, of each distinct column. The new row comes first.

    >>> [(move.kind, move.nodes) for move in splits([[5]])]
    [('trivial', 0), ('effective', 16), ('effective', 36)]
    """
    configuration = as_matrix(threefold_configuration(geometry))
    moves = _splits(configuration, _checked([dimension]))
    return (fourfold.move(fourfold.split(parts), parts) for fourfold, parts in moves)


def contractions(geometry: Any) -> Iterator[Move]:
    """The contraction of each row that has only zeros and ones. The merged column comes last."""
    moves = _contractions(as_matrix(threefold_configuration(geometry)))
    return (fourfold.move(fourfold.contracted(), parts) for fourfold, parts in moves)


def representations(geometry: Any, depth: int, dimensions: Sequence[int] = (1, 2)) -> Iterator[Representation]:
    """The matrix as given, then those within `depth` ineffective moves: nearest first, once each, in canonical form.

    Splits are by P^n for n in `dimensions`. Matrices past the limit on coordinates are left out.
    """
    if depth not in range(MAX_DEPTH + 1):
        raise InputError(f"the depth must be a whole number from 0 to {MAX_DEPTH}, not {depth}")
    return _breadth_first(as_matrix(threefold_configuration(geometry)), depth, _checked(dimensions))


def _checked(dimensions: Sequence[int]) -> Sequence[int]:
    for dimension in dimensions:
        if dimension not in range(1, MAX_PROJECTIVE_COORDINATES):
            raise InputError(f"a split needs a P^n with n from 1 to {MAX_PROJECTIVE_COORDINATES - 1}, not {dimension}")
    return dimensions


def _breadth_first(start: Matrix, depth: int, dimensions: Sequence[int]) -> Iterator[Representation]:
    yield Representation(start, 0)
    layer = [canonical_form(start)] if depth else []
    seen = set(layer)
    for distance in range(1, depth + 1):
        parents, layer = layer, []
        for parent in parents:
            for form in map(canonical_form, _neighbours(parent, dimensions)):
                if form not in seen:
                    seen.add(form)
                    layer.append(form)
                    yield Representation(form, distance)


def _neighbours(configuration: Matrix, dimensions: Sequence[int]) -> Iterator[Matrix]:
    """The results of the ineffective moves."""
    room = MAX_PROJECTIVE_COORDINATES - sum(map(sum, configuration))
    for fourfold, parts in _contractions(configuration):
        if fourfold.is_ineffective(parts):
            yield fourfold.contracted()
    for fourfold, parts in _splits(configuration, [n for n in dimensions if n < room]):
        if fourfold.is_ineffective(parts):
            yield fourfold.split(parts)


class _Fourfold:
    """The zero locus of the equations that a move leaves alone, and the column that the move splits or merges.

    Parts are given by their degrees in `rows`, where that column is not zero.
    """

    def __init__(self, factors: list[int], others: Sequence[Column], column: Column) -> None:
        self.factors, self.others, self.column, self.rows = factors, others, column, _support(column)

    def contracted(self) -> Matrix:
        return tuple(zip(*self.others, self.column))

    def split(self, parts: Parts) -> Matrix:
        degrees, zeros = dict(zip(self.rows, zip(*parts))), (0,) * len(parts)
        rows = (row[:-1] + degrees.get(index, zeros) for index, row in enumerate(self.contracted()))
        return (0,) * len(self.others) + (1,) * len(parts), *rows

    def move(self, result: Matrix, parts: Parts) -> Move:
        """Porteous's formula counts the nodes: e2^2 - e1 e3, in the elementary symmetric functions of the parts."""
        e = [np.ones((), np.int64), *(np.zeros((len(self.rows),) * k, np.int64) for k in (1, 2, 3))]
        for part in parts:
            for k in (3, 2, 1):
                e[k] += np.multiply.outer(e[k - 1], part)
        nodes = int(np.vdot(self._numbers, np.multiply.outer(e[2], e[2]) - np.multiply.outer(e[1], e[3])))
        return Move(result, "effective" if nodes else "ineffective" if all(map(any, parts)) else "trivial", nodes)

    def is_ineffective(self, parts: Parts) -> bool:
        """Without counting. Porteous's class is a positive sum of all products of four parts, none more than twice.

        One of them is non-zero exactly when its factors and the other equations can each have a dimension to itself.
        """
        if not all(map(any, parts)):
            return False
        taken, supports = list(self._taken), [tuple(itertools.compress(self.rows, part)) for part in parts]
        return sum(self._match(support, taken, set()) for support in supports * 2) < 4

    @cached_property
    def _numbers(self) -> Ints:
        """The intersection numbers of the hyperplanes of `rows`."""
        numbers = np.zeros((len(self.rows),) * 4, np.int64)
        place = {row: index for index, row in enumerate(self.rows)}
        for key, value in projective_form(self.factors, np.transpose(self.others)).numbers.items():
            if all(row in place for row in key):
                for order in itertools.permutations(map(place.__getitem__, key)):
                    numbers[order] = value
        return numbers

    @cached_property
    def _taken(self) -> list[tuple[Column, ...]]:
        """For each factor, the supports of the equations that have one of its dimensions."""
        taken: list[tuple[Column, ...]] = [()] * len(self.factors)
        for column in self.others:
            self._match(_support(column), taken, set())
        return taken

    def _match(self, support: Column, taken: list[tuple[Column, ...]], tried: set[int]) -> bool:
        """Give one more equation a dimension, moving others aside."""
        for row in support:
            if len(taken[row]) < self.factors[row]:
                taken[row] += (support,)
                return True
        for row in support:
            if row not in tried:
                tried.add(row)
                for k, other in enumerate(taken[row]):
                    if self._match(other, taken, tried):
                        taken[row] = (*taken[row][:k], support, *taken[row][k + 1 :])
                        return True
        return False


def _splits(configuration: Matrix, dimensions: Sequence[int]) -> Iterator[tuple[_Fourfold, Parts]]:
    factors, columns = [sum(row) - 1 for row in configuration], list(zip(*configuration))
    for column in dict.fromkeys(columns):
        place, degrees = columns.index(column), tuple(filter(None, column))
        fourfold = _Fourfold(factors, columns[:place] + columns[place + 1 :], column)
        for dimension in dimensions:
            yield from ((fourfold, parts) for parts in _partitions(degrees, dimension + 1, degrees))


def _contractions(configuration: Matrix) -> Iterator[tuple[_Fourfold, Parts]]:
    for index, row in enumerate(configuration):
        if max(row) == 1 and (rest := configuration[:index] + configuration[index + 1 :]):
            columns = list(zip(*rest))
            merged, others = ([column for column, entry in zip(columns, row) if entry == kind] for kind in (1, 0))
            if any(total := tuple(map(sum, zip(*merged)))):
                parts = tuple(tuple(itertools.compress(part, total)) for part in merged)
                yield _Fourfold([sum(other) - 1 for other in rest], others, total), parts


@lru_cache(maxsize=4096)
def _support(column: Column) -> Column:
    return tuple(row for row, degree in enumerate(column) if degree)


def _partitions(column: Column, count: int, largest: Column) -> Iterator[Parts]:
    """The ways to write a column as a sum of two or more, in descending lexicographic order from `largest`."""
    for part in itertools.product(*(range(degree, -1, -1) for degree in column)):
        if part <= largest:
            rest = tuple(map(sub, column, part))
            if count > 2:
                yield from ((part, *others) for others in _partitions(rest, count - 1, part))
            elif rest <= part:
                yield part, rest
