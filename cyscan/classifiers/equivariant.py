"""A model that no permutation, change of basis or rescaling can affect, for matrices of any size.

An action is free when no element of prime order p has a fixed point. For each such element the model passes messages on
a graph with a node for each cycle of rows and of equations. It sees what the exact search starts from: each row's trace
beside the bound that its index sets, and which equations vanish on all fixed components or none. Every node is also
told whether an index rules out a generator. It tries no component.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cyscan.arrays import Floats, Ints
from cyscan.classifiers.batches import Actions, Bytes, unpadded
from cyscan.classifiers.walks import Flags
from cyscan.kernels import kernel, part
from cyscan.quotients.fixed_loci import cycle_tables
from cyscan.quotients.groups import abelian_group
from cyscan.quotients.indices import trace_bounds

FEATURES = 5  # of a node; the first is 1, or 0 for padding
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
    ruled_out = _ruled_out(configurations, bounds, actions.images, actions.phases, actions.level)[:, None, None]
    for nodes in (rows, equations):
        nodes[..., -1] = nodes[..., 0] * ruled_out
    return Graphs(*(torch.from_numpy(array).to(device) for array in (rows, equations, edges)))


@lru_cache(maxsize=4096)
def _bounds(padded: bytes, height: int) -> Ints:
    bounds = trace_bounds(unpadded(np.frombuffer(padded, np.int8).reshape(height, -1)).astype(np.int64))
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


@kernel
def _ruled_out(configurations: Bytes, bounds: Ints, images: Bytes, phases: Bytes, level: int) -> Flags:
    """Whether a generator has a trace past its row's bound, or changes the holomorphic 3-form.

    It multiplies that by det g * sign(permutation of the rows) / det r. For a free action the character-valued index of
    the trivial bundle vanishes, so the factor is 1. A product has other forms; its bounds are the sizes of its rows.
    """
    found, roots = np.zeros(len(images), np.bool_), np.exp(2j * np.pi * np.arange(level) / level)
    for index in range(len(images)):
        matrix = min(index, len(configurations) - 1)
        if index == matrix:
            sizes = configurations[matrix].astype(np.int64).sum(1)
            count, product = sizes.sum(), (bounds[matrix] == sizes).all()
            starts = sizes.cumsum() - sizes
            symbols = count + np.count_nonzero(configurations[matrix].astype(np.int64).sum(0))
        for own_images, own_phases in zip(images[index], phases[index]):
            phase, inversions = 0, 0
            for i in range(symbols):
                phase += own_phases[i] if i < count else -own_phases[i]
                for j in range(i):
                    inversions += own_images[j] > own_images[i]
            for row in range(np.count_nonzero(sizes)):
                trace = 0j
                for i in range(starts[row], starts[row] + sizes[row]):
                    trace += roots[own_phases[i]] * (own_images[i] == i)
                found[index] |= abs(trace) > bounds[matrix, row] + 1e-6
                for j in range(row):
                    inversions += own_images[starts[j]] > own_images[starts[row]]
            found[index] |= (2 * phase + level * inversions) % (2 * level) != 0 and not product
    return found


@part
def _rows(spaces: Ints, of_row: Ints, bounds: Ints, features: Floats) -> None:
    """Whether the row is moved; whether its trace is past the bound; and whether its eigenspaces are all points."""
    prime, lengths = spaces.shape[1], np.bincount(of_row)
    for row, c in enumerate(of_row):
        most, total, squares = 0, 0, 0
        for size in spaces[c]:
            most, total, squares = max(most, size), total + size, squares + size**2
        trace = (prime * squares - total**2) // (prime - 1)  # its modulus squared, as p is 2 or 3
        for k, flag in enumerate((True, lengths[c] > 1, lengths[c] == 1 and trace > bounds[row] ** 2, most == 1)):
            features[c, k] = flag


@part
def _equations(spaces: Ints, degrees: Ints, targets: Ints, lengths: Ints, features: Floats) -> None:
    """Whether the equation is moved; whether it vanishes on every fixed component; and whether it does on none.

    It survives on the component with eigenvalues t if sum_c degrees[e, c] t_c = targets[e] modulo p.
    """
    prime = spaces.shape[1]
    for e in range(len(degrees)):
        sums = 1  # a bit for each value that the sum can have
        for c in range(len(spaces)):
            shifted = 0
            for t in range(prime):
                shifted |= sums << (degrees[e, c] * t % prime) if spaces[c, t] else 0
            sums = (shifted | shifted >> prime) % (1 << prime)
        for k, flag in enumerate((True, lengths[e] > 1, (sums >> targets[e]) % 2 == 0, sums == 1 << targets[e])):
            features[e, k] = flag


class _Update(nn.Module):
    """The nodes of one kind, from the mean of their neighbours under each relation."""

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
        links = ((edges[..., None, :] == relations).flatten(2, 3) for edges in (graphs.edges, graphs.edges.mT))
        down, up = (own / own.sum(3, keepdim=True).clamp(min=1) for own in links)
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
