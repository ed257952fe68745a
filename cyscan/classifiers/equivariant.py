"""A model that no permutation, change of basis or rescaling can affect, for matrices of any size.

An action is free when no element of prime order p has a fixed point. For each such element the model passes messages on
a graph with a node for each cycle of rows and of equations. It sees what the exact search starts from: each row's trace
beside the bound that its index sets, and how often an equation survives on a fixed component. It tries no component.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cyscan.arrays import Floats, Ints
from cyscan.classifiers.batches import Actions, Bytes, unpadded
from cyscan.kernels import kernel, part
from cyscan.quotients.fixed_loci import cycle_tables
from cyscan.quotients.groups import abelian_group
from cyscan.quotients.indices import trace_bounds

FEATURES = 10  # of a node; the first is 1, or 0 for padding
RELATIONS = 3  # an edge's degree is 1, a multiple of p, or neither


class Graphs(NamedTuple):
    rows: Tensor  # (actions, elements, row cycles, FEATURES)
    equations: Tensor  # (actions, elements, equation cycles, FEATURES)
    edges: Tensor  # (actions, elements, equation cycles, row cycles): 1 + the relation, or 0


def graphs_of(actions: Actions, device: torch.device | str = "cpu") -> Graphs:
    images, phases = actions.prime_elements()
    height, width = (int(actions.configurations.any(axis).sum(1).max()) for axis in (2, 1))
    rows, equations = (np.zeros((*images.shape[:2], count, FEATURES), np.float32) for count in (height, width))
    edges, prime = np.zeros((*images.shape[:2], width, height), np.int8), 2 + abelian_group(actions.group).m % 2
    configurations = np.ascontiguousarray(actions.configurations[:, :height, :width])
    bounds = np.array([_bounds(matrix.tobytes(), height) for matrix in configurations])
    _describe(configurations, bounds, images, phases, actions.level, prime, rows, equations, edges)
    return Graphs(*(torch.from_numpy(array).to(device) for array in (rows, equations, edges)))


@lru_cache(maxsize=4096)
def _bounds(padded: bytes, height: int) -> Ints:
    bounds = trace_bounds(unpadded(np.frombuffer(padded, np.int8).reshape(height, -1)))
    return np.pad(bounds, (0, height - len(bounds)))


@kernel
def _describe(
    configurations: Bytes,
    bounds: Ints,
    images: Bytes,
    phases: Bytes,
    level: int,
    prime: int,
    rows: Floats,
    equations: Floats,
    edges: Bytes,
) -> None:
    """The eigenvalues of a row cycle are its first times the p-th roots of unity, which `spaces` numbers."""
    for index in range(len(images)):
        matrix = min(index, len(configurations) - 1)
        padded = configurations[matrix].astype(np.int64)
        configuration = padded[: np.count_nonzero(padded.sum(1)), : np.count_nonzero(padded.sum(0))].copy()
        row_of = np.repeat(np.arange(len(configuration)), configuration.sum(1))
        count = len(row_of) + configuration.shape[1]
        for k in range(images.shape[1]):
            own_images, own_phases = (
                images[index, k, :count].astype(np.int64),
                phases[index, k, :count].astype(np.int64),
            )
            tables = cycle_tables(configuration, row_of, own_images, own_phases, level)
            of_row, of_equation, sizes, eigenvalues, degrees, holonomy, modulus = tables
            spaces, step = np.zeros((len(sizes), prime), np.int64), modulus // prime
            for c in range(len(sizes)):
                for place in range(sizes[c]):
                    spaces[c, (eigenvalues[c, place] - eigenvalues[c, 0]) // step] += 1
                for e in range(len(degrees)):
                    holonomy[e] -= degrees[e, c] * eigenvalues[c, 0]
                    if degrees[e, c]:
                        edges[index, k, e, c] = 1 if degrees[e, c] == 1 else 2 if degrees[e, c] % prime == 0 else 3
            _rows(spaces, of_row, bounds[matrix], rows[index, k])
            _equations(spaces, degrees, holonomy % modulus // step, np.bincount(of_equation), equations[index, k])


@part
def _rows(spaces: Ints, of_row: Ints, bounds: Ints, features: Floats) -> None:
    prime, lengths = spaces.shape[1], np.bincount(of_row)
    for row, c in enumerate(of_row):
        least, most, total, squares = spaces[c, 0], 0, 0, 0
        for size in spaces[c]:
            least, most, total, squares = min(least, size), max(most, size), total + size, squares + size**2
        moved, bound = lengths[c] > 1, bounds[row]
        trace = 0 if moved else (prime * squares - total**2) // (prime - 1)  # its modulus squared, as p is 2 or 3
        beyond = trace > bound**2
        slack = not moved and trace < bound**2
        flags = True, moved, beyond, trace > 0 and not beyond, slack, most == 1, most > 2, most == total, least == 0
        for k, flag in enumerate(flags):
            features[c, k] = flag
        features[c, len(flags)] = min(total, 4) / 4


@part
def _equations(spaces: Ints, degrees: Ints, targets: Ints, lengths: Ints, features: Floats) -> None:
    """Equation e survives on the component with eigenvalues t if sum_c degrees[e, c] t_c = targets[e] modulo p."""
    prime, varying = spaces.shape[1], degrees % spaces.shape[1]
    for c in range(len(spaces)):
        if spaces[c, 0] == spaces[c].sum():
            varying[:, c] = 0
    odds, before = np.zeros((2, prime)), np.zeros((2, prime))  # of the sum: on any component, and on a largest one
    for e in range(len(degrees)):
        odds[:] = 0
        odds[:, 0] = 1
        for c in range(len(spaces)):
            if varying[e, c]:
                most = spaces[c].max()
                for kind in range(2):
                    for value in range(prime):
                        before[kind, value], odds[kind, value] = odds[kind, value], 0
                    for t in range(prime):
                        for value in range(prime if spaces[c, t] >= (most if kind else 1) else 0):
                            odds[kind, (value + varying[e, c] * t) % prime] += before[kind, value]
        features[e, 0], features[e, 1] = 1, lengths[e] > 1
        for kind in range(2):
            share = odds[kind, targets[e]] / odds[kind].sum()
            features[e, 2 + 3 * kind], features[e, 3 + 3 * kind] = share, odds[kind, targets[e]] == 0
            features[e, 4 + 3 * kind] = odds[kind, targets[e]] == odds[kind].sum()
        for other in range(len(degrees) if varying[e].any() else 0):  # those that survive with it, or never with it
            for factor in range(1, prime if other != e else 1):
                c = 0
                while c < len(spaces) and varying[e, c] == factor * varying[other, c] % prime:
                    c += 1
                if c == len(spaces):
                    features[e, 8 + (targets[e] != factor * targets[other] % prime)] += 0.5


class _Update(nn.Module):
    """The nodes of one kind, from the sum of their neighbours under each relation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(nn.Linear((1 + RELATIONS) * width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, own: Tensor, others: Tensor, adjacency: Tensor) -> Tensor:
        return own + self.change(torch.cat([own, (adjacency @ others).view(*own.shape[:-1], -1)], -1))


class Equivariant(nn.Module):
    """Any node can object that there is a fixed point, and the log odds of freeness are minus the loudest objection."""

    def __init__(self, group: str, width: int, depth: int) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(nn.Linear(FEATURES, width) for _ in range(2))
        self.to_equations, self.to_rows = (nn.ModuleList(_Update(width) for _ in range(depth)) for _ in range(2))
        self.objections = nn.ModuleList(nn.Linear(width, 1) for _ in range(2))

    def forward(self, graphs: Graphs) -> Tensor:
        rows, equations = (layer(nodes) for layer, nodes in zip(self.inputs, graphs))
        relations = torch.arange(1, 1 + RELATIONS, device=rows.device)[:, None]
        down, up = ((edges[..., None, :] == relations).flatten(2, 3) / 2 for edges in (graphs.edges, graphs.edges.mT))
        for to_equations, to_rows in zip(self.to_equations, self.to_rows):
            equations = to_equations(equations, rows, down)
            rows = to_rows(rows, equations, up)
        objections = [
            layer(nodes)[..., 0].float().masked_fill(features[..., 0] == 0, -torch.inf)
            for layer, nodes, features in zip(self.objections, (rows, equations), graphs)
        ]
        return -torch.cat(objections, 2).logsumexp((1, 2))

    def frozen(self) -> Callable[[Graphs], Tensor]:
        return self.eval()
