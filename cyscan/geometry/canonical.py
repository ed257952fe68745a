"""Configuration matrices up to the order of their rows and columns, through the BLISS graph algorithm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cyscan.arrays import Ints

Matrix = tuple[tuple[int, ...], ...]


def as_matrix(configuration: Any) -> Matrix:
    return tuple(map(tuple, np.asarray(configuration).tolist()))


def canonical_order(configuration: Ints) -> tuple[list[int], list[int]]:
    """The rows and the columns in an order that gives one matrix for all relabellings."""
    rows, columns = configuration.shape
    graph, colours = _graph(configuration)
    graph.vs["old"] = range(len(colours))
    order = graph.permute_vertices(graph.canonical_permutation(color=colours)).vs["old"]
    row_order = sorted((v for v in order if v < rows), key=configuration.sum(1).tolist().__getitem__)
    return row_order, sorted(range(columns), key=configuration[row_order].T.tolist().__getitem__, reverse=True)


def canonical_form(configuration: Any) -> Matrix:
    """One matrix for all orders of the rows and columns. Which one it is may change with the version of igraph.

    >>> canonical_form([[0, 3], [1, 1], [3, 0]]) == canonical_form([[1, 1], [3, 0], [0, 3]])
    True
    """
    configuration = np.asarray(configuration, dtype=np.int64)
    return as_matrix(configuration[np.ix_(*canonical_order(configuration))])


def row_symmetries(configuration: Ints) -> list[Sequence[int]]:
    """Generators of the row permutations that some permutation of the columns undoes."""
    graph, colours = _graph(configuration)
    return [generator[: len(configuration)] for generator in graph.automorphism_group(color=colours)]


def _graph(configuration: Ints) -> tuple[Any, list[int]]:
    """A vertex per row and per column. An entry of 1 is an edge; a larger one is a coloured vertex between the two."""
    from igraph import Graph

    rows, columns = configuration.shape
    colours = [0] * rows + [1] * columns
    edges: list[tuple[int, int]] = []
    for row, degrees in enumerate(configuration.tolist()):
        for column, degree in enumerate(degrees, start=rows):
            if degree == 1:
                edges.append((row, column))
            elif degree:
                edges += [(row, len(colours)), (len(colours), column)]
                colours.append(degree)
    return Graph(len(colours), edges), colours
