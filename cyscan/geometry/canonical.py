"""Configuration matrices up to the order of their rows and columns, through the BLISS graph algorithm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cyscan.arrays import Ints

Matrix = tuple[tuple[int, ...], ...]


def as_matrix(configuration: Any) -> Matrix:
    return tuple(map(tuple, configuration.tolist() if isinstance(configuration, np.ndarray) else configuration))


def canonical_order(configuration: Any) -> tuple[list[int], list[int]]:
    """The rows and the columns in an order that gives one matrix for all relabellings."""
    matrix = as_matrix(configuration)
    graph, colours = _graph(matrix)
    order = graph.canonical_permutation(color=colours)  # the old number of each new vertex
    rows = sorted((v for v in order if v < len(matrix)), key=lambda row: sum(matrix[row]))
    columns = list(zip(*map(matrix.__getitem__, rows)))
    return rows, sorted(range(len(columns)), key=columns.__getitem__, reverse=True)


def canonical_form(configuration: Any) -> Matrix:
    """One matrix for all orders of the rows and columns. Which one it is may change with the version of igraph.

    >>> canonical_form([[0, 3], [1, 1], [3, 0]]) == canonical_form([[1, 1], [3, 0], [0, 3]])
    True
    """
    matrix = as_matrix(configuration)
    rows, _ = canonical_order(matrix)
    return tuple(zip(*sorted(zip(*map(matrix.__getitem__, rows)), reverse=True)))


def row_symmetries(configuration: Ints) -> list[Sequence[int]]:
    """Generators of the row permutations that some permutation of the columns undoes."""
    graph, colours = _graph(as_matrix(configuration))
    return [generator[: len(configuration)] for generator in graph.automorphism_group(color=colours)]


def _graph(matrix: Matrix) -> tuple[Any, list[int]]:
    """A vertex per row and per column. An entry of 1 is an edge; a larger one is a coloured vertex between the two."""
    from igraph import GraphBase

    rows, columns = len(matrix), len(matrix[0])
    colours = [0] * rows + [1] * columns
    edges: list[tuple[int, int]] = []
    for row, degrees in enumerate(matrix):
        for column, degree in enumerate(degrees, start=rows):
            if degree == 1:
                edges.append((row, column))
            elif degree:
                edges += [(row, len(colours)), (len(colours), column)]
                colours.append(degree)
    return GraphBase(len(colours), edges), colours
