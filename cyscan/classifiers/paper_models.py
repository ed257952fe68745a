"""The paper's perceptron and attention model. Each takes an `Encoded`, and gives the log odds that it is free."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, linear, one_hot, pad

from cyscan.classifiers.encoding import (
    COLUMNS,
    COORDINATES,
    DEGREES,
    ROOTS,
    ROWS,
    SLOTS,
    Encoded,
    entry_features,
    read_words,
)

DROPOUT = 0.3
SHARED_SCALE, OWN_SCALE = 0.3, 0.1  # of the first layer's initial shared weights, and of the steps of its own ones
HEADS = 4
LEAST_SCORE = -80  # below the highest; its exponential is still a normal float32


def _entries(group: str) -> tuple[Tensor, Tensor]:
    """For each entry below the configuration, the features of each code, and the list that the entry is in."""
    features = entry_features(group).repeat(len(read_words(group)), 1, 1)
    slots = torch.arange(len(features))
    return features, 2 * (slots // SLOTS) + (slots % SLOTS >= COORDINATES)


class Perceptron(nn.Module):
    """Blocks of Linear, ReLU, BatchNorm and dropout, each half as wide as the last, and a softmax over two classes.

    In the first layer, an entry has its own weights, and shares those for its flags with the rest of its list. So
    counts of entries, which no permutation changes, are learnt first. A degree's flag says which degree it is.
    """

    features: Tensor  # (entries, codes, features)
    lists: Tensor

    def __init__(self, group: str, width: int, depth: int) -> None:
        super().__init__()
        widths, (features, lists) = [max(8, width >> k) for k in range(depth)], _entries(group)
        self.register_buffer("features", features, persistent=False)
        self.register_buffer("lists", lists, persistent=False)
        self.own = nn.Parameter(torch.zeros(len(lists), features.shape[2], widths[0]))
        self.shared = nn.Parameter(SHARED_SCALE * torch.randn(int(lists[-1]) + 1, 2 * ROOTS[group], widths[0]))
        self.own_degrees = nn.Linear(ROWS * COLUMNS, widths[0])
        self.shared_degrees = nn.Parameter(SHARED_SCALE * torch.randn(DEGREES - 1, widths[0]))
        self.rest = nn.Sequential(nn.BatchNorm1d(widths[0]))  # counts are far from centred
        for size, following in itertools.pairwise([*widths, 2]):
            self.rest.extend([nn.ReLU(), nn.BatchNorm1d(size), nn.Dropout(DROPOUT), nn.Linear(size, following)])

    def forward(self, encoded: Encoded) -> Tensor:
        features = embedding(self._numbered(encoded), self.features.flatten(0, 1))
        return self._odds(encoded, features.flatten(-2) @ self._weights().flatten(0, 1))

    def frozen(self) -> Callable[[Encoded], Tensor]:
        """The function of the present weights, for inference. Each code's term in the first layer is looked up."""
        table = (self.eval().features @ self._weights()).flatten(0, 1).detach()
        return partial(self._looked_up, table)

    def _looked_up(self, table: Tensor, encoded: Encoded) -> Tensor:
        return self._odds(encoded, _summed(self._numbered(encoded), table))

    def _weights(self) -> Tensor:
        planes = self.own.shape[1] - self.shared.shape[1]
        return OWN_SCALE * self.own + pad(self.shared, (0, 0, planes, 0))[self.lists]

    def _numbered(self, encoded: Encoded) -> Tensor:
        entries, codes, _ = self.features.shape
        return encoded.codes.flatten(-2) + codes * torch.arange(entries, dtype=torch.int32, device=self.features.device)

    def _odds(self, encoded: Encoded, terms: Tensor) -> Tensor:
        """Actions that share a matrix share its term."""
        degrees = encoded.degrees.flatten(-2)
        flags = degrees[..., None, :] == torch.arange(1, DEGREES).to(degrees)[:, None]
        counts = flags.view(torch.uint8).sum(-1, dtype=torch.uint8).float()  # at most COORDINATES
        hidden = terms + (OWN_SCALE / DEGREES * self.own_degrees(degrees.float()) + counts @ self.shared_degrees)
        return self.rest(hidden.flatten(0, -2)).diff().view(hidden.shape[:-1])


def _summed(rows: Tensor, table: Tensor) -> Tensor:
    """The sum of the table's rows over the last axis of `rows`."""
    return embedding_bag(rows.flatten(0, -2), table, mode="sum").unflatten(0, rows.shape[:-1])


class Attention(nn.Module):
    """A token (value, row, column) for each entry, a CLS token, self-attention, and a perceptron on the CLS token."""

    tokens: Tensor  # every token that can occur
    starts: Tensor  # the first of those, for each entry

    def __init__(self, group: str, width: int, depth: int) -> None:
        super().__init__()
        below, lists = _entries(group)
        above = torch.zeros(ROWS * COLUMNS, DEGREES, below.shape[2])
        above[..., 0] = torch.arange(DEGREES)
        counts = torch.tensor([DEGREES] * len(above) + [below.shape[1]] * len(below))
        entries = torch.repeat_interleave(counts)
        places = torch.stack([entries // COLUMNS, entries % COLUMNS], 1) / COORDINATES
        parts = one_hot(pad(lists + 1, (len(above), 0)))[entries]
        values = torch.cat([above.flatten(0, 1), below.flatten(0, 1)])
        self.register_buffer("tokens", torch.cat([values, places, parts], 1), persistent=False)
        self.register_buffer("starts", counts.cumsum(0) - counts, persistent=False)
        self.embedding = nn.Sequential(
            nn.Linear(self.tokens.shape[1], width), nn.GELU(), nn.Linear(width, width), nn.LayerNorm(width)
        )
        self.cls = nn.Parameter(torch.randn(width))
        self.layers: Any = nn.ModuleList(nn.MultiheadAttention(width, HEADS, batch_first=True) for _ in range(depth))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth - 1))
        self.head = nn.Sequential(nn.BatchNorm1d(width, eps=1e-8))  # one token moves a mean very little
        for size, following in itertools.pairwise([width, 2 * width, width]):
            self.head.extend([nn.Linear(size, following), nn.ReLU()])
        self.head.append(nn.Linear(width, 2))

    def plain(self, encoded: Encoded) -> Tensor:
        """The definition: each layer is `nn.MultiheadAttention` over all entries of the padded matrix."""
        above, below = self._numbered(encoded)
        tokens = torch.cat([above.expand(*below.shape[:-1], -1), below], -1).flatten(0, -2)
        x = torch.cat([self.cls.expand(len(tokens), 1, -1), self.embedding(self.tokens[tokens])], 1)
        for layer, norm in zip(self.layers, self.norms):
            x = norm(x + layer(x, x, x, need_weights=False)[0])
        return self.head(self.layers[-1](x, x, x, need_weights=False)[0][:, 0]).diff().view(below.shape[:-1])

    def forward(self, encoded: Encoded) -> Tensor:
        """With one layer, each distinct token of the batch is embedded once."""
        if len(self.layers) > 1:
            return self.plain(encoded)
        parts, present = self._numbered(encoded), torch.zeros_like(self.tokens[:, 0], dtype=torch.bool)
        for part in parts:
            present[part] = True
        places = present.cumsum(0)  # in the table, whose first row is the CLS token's
        return self._pooled(self._table(self.tokens[present]), *(places[part] for part in parts))

    def frozen(self) -> Callable[[Encoded], Tensor]:
        if len(self.layers) > 1:
            return self.eval()
        return partial(self._looked_up, self.eval()._table(self.tokens).detach())

    def _looked_up(self, table: Tensor, encoded: Encoded) -> Tensor:
        return self._pooled(table, *(part + 1 for part in self._numbered(encoded)))

    def _numbered(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        above, below = self.starts.tensor_split([ROWS * COLUMNS])
        return encoded.degrees.flatten(-2) + above, encoded.codes.flatten(-2) + below

    def _table(self, tokens: Tensor) -> Tensor:
        """Only the CLS token's output is used, and its query is a constant. So a token's share of the softmax's
        numerator and denominator depends on that token alone: (1 + tokens, heads * (size of a head + 1)).
        """
        layer, x = self.layers[0], torch.cat([self.cls[None], self.embedding(tokens)])
        weights, biases = (part.chunk(3) for part in (layer.in_proj_weight, layer.in_proj_bias))
        query = linear(self.cls, weights[0], biases[0]).view(HEADS, 1, -1)
        directions = (query @ weights[1].unflatten(0, (HEADS, -1)))[:, 0]  # the keys' bias cancels in the softmax
        scores = linear(x, directions).float() / query.shape[2] ** 0.5
        shares = (scores - scores.detach().amax(0)).clamp(min=LEAST_SCORE).exp()[..., None]
        values = linear(x, weights[2], biases[2]).unflatten(1, (HEADS, -1))
        return torch.cat([shares * values, shares], 2).flatten(1)

    def _pooled(self, table: Tensor, *parts: Tensor) -> Tensor:
        above, below = (_summed(part, table) for part in parts)
        sums = (below + (above + table[0])).unflatten(-1, (HEADS, -1))
        means = (sums[..., :-1] / sums[..., -1:]).flatten(-2).flatten(0, -2)
        return self.head(self.layers[0].out_proj(means)).diff().view(below.shape[:-1])
