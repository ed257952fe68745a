"""Splits and contractions: the moves between configuration matrices, and the representations of one CICY.

A split by P^n writes a column as c_0 + ... + c_n, and puts these n + 1 columns in its place, under a new row of ones.
The contraction undoes it: the equations are linear in the new coordinates, and their determinant replaces them. The
determinantal threefold has a node wherever the rank drops by two. Without nodes, the two matrices give one manifold.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
    configuration = threefold_configuration(geometry)
    if dimension not in range(1, MAX_PROJECTIVE_COORDINATES):
        raise InputError(f"a split needs a P^n with n from 1 to {MAX_PROJECTIVE_COORDINATES - 1}, not {dimension}")
    columns = as_matrix(configuration.T)
    for column in dict.fromkeys(columns):
        others = np.delete(configuration, columns.index(column), axis=1)
        fourfold = _Fourfold(configuration.sum(1) - 1, others, np.flatnonzero(column))
        top = [0] * others.shape[1] + [1] * (dimension + 1)
        for parts in map(np.array, _partitions(column, dimension + 1, column)):
            yield fourfold.move(np.vstack([top, np.hstack([others, parts.T])]), parts)


def contractions(geometry: Any) -> Iterator[Move]:
    """The contraction of each row that has only zeros and ones. The merged column comes last."""
    configuration = threefold_configuration(geometry)
    for index in np.flatnonzero(configuration.max(1) == 1) if len(configuration) > 1 else ():
        rest, merged = np.delete(configuration, index, axis=0), configuration[index] == 1
        column = rest[:, merged].sum(1)
        if column.any():
            fourfold = _Fourfold(rest.sum(1) - 1, rest[:, ~merged], np.flatnonzero(column))
            yield fourfold.move(np.column_stack([rest[:, ~merged], column]), rest[:, merged].T)


def representations(geometry: Any, depth: int, dimensions: Sequence[int] = (1, 2)) -> Iterator[Representation]:
    """The matrix as given, then those within `depth` ineffective moves: nearest first, once each, in canonical form.

    Splits are by P^n for n in `dimensions`. Matrices past the limit on coordinates are left out.
    """
    if depth not in range(MAX_DEPTH + 1):
        raise InputError(f"the depth must be a whole number from 0 to {MAX_DEPTH}, not {depth}")
    return _breadth_first(as_matrix(threefold_configuration(geometry)), depth, dimensions)


def _breadth_first(start: Matrix, depth: int, dimensions: Sequence[int]) -> Iterator[Representation]:
    yield Representation(start, 0)
    layer = [canonical_form(start)] if depth else []
    seen = set(layer)
    for distance in range(1, depth + 1):
        parents, layer = layer, []
        for parent in parents:
            room = MAX_PROJECTIVE_COORDINATES - sum(map(sum, parent))
            for move in itertools.chain(contractions(parent), *(splits(parent, n) for n in dimensions if n < room)):
                if move.kind == "ineffective" and (form := canonical_form(move.configuration)) not in seen:
                    seen.add(form)
                    layer.append(form)
                    yield Representation(form, distance)


class _Fourfold:
    """The zero locus of the equations that a move leaves alone, with its intersection numbers on the given rows."""

    def __init__(self, factors: Ints, equations: Ints, rows: Ints) -> None:
        self.rows = rows
        self.numbers = np.zeros((len(rows),) * 4, np.int64)
        place = {row: index for index, row in enumerate(rows.tolist())}
        for key, value in projective_form(factors.tolist(), equations).numbers.items():
            if all(row in place for row in key):
                for order in itertools.permutations(map(place.__getitem__, key)):
                    self.numbers[order] = value

    def move(self, result: Ints, parts: Ints) -> Move:
        """Porteous's formula counts the nodes: e2^2 - e1 e3, in the elementary symmetric functions of the parts."""
        e = [np.ones((), np.int64), *(np.zeros((len(self.rows),) * k, np.int64) for k in (1, 2, 3))]
        for part in parts[:, self.rows]:
            for k in (3, 2, 1):
                e[k] += np.multiply.outer(e[k - 1], part)
        nodes = int(np.vdot(self.numbers, np.multiply.outer(e[2], e[2]) - np.multiply.outer(e[1], e[3])))
        kind: Kind = "effective" if nodes else "ineffective" if parts.any(1).all() else "trivial"
        return Move(as_matrix(result), kind, nodes)


def _partitions(column: tuple[int, ...], count: int, largest: tuple[int, ...]) -> Iterator[list[tuple[int, ...]]]:
    """The ways to write a column as a sum of `count` columns, in descending lexicographic order from `largest`."""
    if count == 1:
        if column <= largest:
            yield [column]
        return
    for part in itertools.product(*(range(degree, -1, -1) for degree in column)):
        if part <= largest:
            for rest in _partitions(tuple(a - b for a, b in zip(column, part)), count - 1, part):
                yield [part, *rest]
