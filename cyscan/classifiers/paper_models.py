"""The paper's perceptron and attention model. Each takes an `Encoded`, and gives the log odds that it is free."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, linear

from cyscan.classifiers.encoding import COLUMNS, DEGREES, ROWS, SLOTS, Encoded, code_values
from cyscan.quotients.groups import abelian_group

DROPOUT = 0.05
HEADS = 4
HEAD_WIDTH = 128
LEAST_SCORE = -80  # below the highest; its exponential is still a normal float32


def _slots(group: str) -> int:
    return len(abelian_group(group).generators) * SLOTS


class _Model(nn.Module):
    def frozen(self) -> Callable[[Encoded], Tensor]:
        """The function of the present weights, for inference."""
        return self.eval()


class Perceptron(_Model):
    """Blocks of Linear, ReLU, BatchNorm and dropout, each half as wide as the last, and a softmax over two classes."""

    values: Tensor

    def __init__(self, group: str, width: int, depth: int) -> None:
        super().__init__()
        widths = [max(8, width >> k) for k in range(depth)]
        self.register_buffer("values", code_values(group).clone(), persistent=False)
        self.first = nn.Linear(ROWS * COLUMNS + _slots(group) * self.values.shape[1], widths[0])
        self.rest = nn.Sequential()
        for size, following in itertools.pairwise([*widths, 2]):
            self.rest.extend([nn.ReLU(), nn.BatchNorm1d(size), nn.Dropout(DROPOUT), nn.Linear(size, following)])

    def forward(self, encoded: Encoded) -> Tensor:
        """The first layer is a sum over the two parts, so actions that share a matrix share its term."""
        on_degrees, on_actions = self.first.weight.tensor_split([ROWS * COLUMNS], 1)
        values = embedding(encoded.codes.flatten(-2), self.values).flatten(-2)
        hidden = linear(values, on_actions) + linear(encoded.degrees.flatten(-2).float(), on_degrees, self.first.bias)
        return self.rest(hidden.flatten(0, -2)).diff().view(hidden.shape[:-1])


class Attention(_Model):
    """A token (value, row, column) for each entry, a CLS token, self-attention, and a perceptron on the CLS token."""

    tokens: Tensor  # every token that can occur
    starts: Tensor  # the first of those, for each entry

    def __init__(self, group: str, width: int, depth: int) -> None:
        super().__init__()
        below = code_values(group).expand(_slots(group), -1, -1)
        above = torch.zeros(ROWS * COLUMNS, DEGREES, below.shape[2])
        above[..., 0] = torch.arange(DEGREES)
        counts = torch.tensor([DEGREES] * len(above) + [below.shape[1]] * len(below))
        entries = torch.repeat_interleave(counts)
        places = torch.stack([entries // COLUMNS, entries % COLUMNS], 1)
        values = torch.cat([above.flatten(0, 1), below.flatten(0, 1)])
        self.register_buffer("tokens", torch.cat([values, places], 1), persistent=False)
        self.register_buffer("starts", counts.cumsum(0) - counts, persistent=False)
        self.embedding = nn.Sequential(
            nn.Linear(self.tokens.shape[1], width), nn.GELU(), nn.Linear(width, width), nn.LayerNorm(width)
        )
        self.cls = nn.Parameter(torch.randn(width))
        self.layers: Any = nn.ModuleList(nn.MultiheadAttention(width, HEADS, batch_first=True) for _ in range(depth))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth - 1))
        self.head = nn.Sequential(
            nn.Linear(width, HEAD_WIDTH), nn.GELU(), nn.Linear(HEAD_WIDTH, width), nn.GELU(), nn.Linear(width, 2)
        )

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
            return super().frozen()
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
        above, below = (embedding_bag(p.flatten(0, -2), table, mode="sum").unflatten(0, p.shape[:-1]) for p in parts)
        sums = (below + (above + table[0])).unflatten(-1, (HEADS, -1))
        return self.head(self.layers[0].out_proj((sums[..., :-1] / sums[..., -1:]).flatten(-2))).diff()[..., 0]
