"""A model with its group and encoding, and its votes on actions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Floats, Ints
from cyscan.classifiers.batches import Actions
from cyscan.classifiers.encoding import (
    COLUMNS,
    ROOTS,
    ROWS,
    Encoded,
    encode,
    extended,
    permuted,
    random_places,
    read_words,
)
from cyscan.classifiers.equivariant import FEATURES, Equivariant, graphs_of
from cyscan.classifiers.paper_models import Attention, Perceptron
from cyscan.classifiers.settings import THRESHOLD, VOTES, Settings
from cyscan.classifiers.walks import Flags
from cyscan.errors import InputError
from cyscan.identity import digest

NETWORKS = {"mlp": Perceptron, "mha": Attention, "equivariant": Equivariant}
ROUND = 10  # votes between two looks at the count, once it could be decided
SAMPLES = {"cpu": 2048, "cuda": 2**17}  # in one pass: what stays in the cache, and what fills a GPU


class Votes(NamedTuple):
    """A prediction, and never a verdict."""

    kept: Flags
    scores: Floats  # the share of the votes cast that say free; for the invariant model, its probability
    cast: Ints


@dataclass(eq=False)
class Classifier:
    settings: Settings
    network: Any
    report: dict[str, Any]

    @classmethod
    def untrained(cls, settings: Settings) -> "Classifier":
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(int(digest("weights", settings.seed)[:15], 16))
            return cls(settings, NETWORKS[settings.model](settings.group, settings.width, settings.depth), {})

    @property
    def invariant(self) -> bool:
        return self.settings.model == "equivariant"

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def encoding(self) -> dict[str, Any]:
        """What a stored model must agree with this code on."""
        if self.invariant:
            return {"name": "cycle graphs", "features": FEATURES}
        group = self.settings.group
        sizes = {"rows": ROWS, "columns": COLUMNS, "roots": ROOTS[group], "elements": len(read_words(group))}
        return {"name": "compressed matrix with flags", **sizes}

    def on(self, device: torch.device | str) -> "Classifier":
        return replace(self, network=self.network.to(device))

    def arrays(self) -> dict[str, Any]:
        return {name: value.numpy(force=True).copy() for name, value in self.network.state_dict().items()}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        state = self.network.state_dict()
        self.network.load_state_dict({name: torch.tensor(arrays[name]).view(v.shape) for name, v in state.items()})

    def inputs(self, actions: Actions) -> Any:
        """For the paper's models, each action under a random permutation of its own."""
        if self.invariant:
            return graphs_of(actions, self.device)
        encoded = encode(extended(actions), self.device)
        return permuted(encoded, random_places((len(encoded.degrees), 1), self.device))

    @torch.no_grad()
    def vote(self, actions: Actions, votes: int = VOTES, threshold: float = THRESHOLD, early: bool = True) -> Votes:
        """Keep the actions, all on one matrix, that more than `threshold` of the votes call free.

        The permutations depend on the matrix alone, so an action's votes do not depend on its batch or on the device.
        With `early`, voting on an action stops once the rest could not change the outcome.
        """
        if actions.group != self.settings.group:
            raise InputError(f"the classifier was trained for {self.settings.group}, not for {actions.group}")
        if self.invariant:
            size = SAMPLES[self.device.type] // 8
            parts = (graphs_of(actions[k : k + size], self.device) for k in range(0, len(actions), size))
            scores = torch.cat([self._function(part) for part in parts]).double().sigmoid().numpy(force=True)
            return Votes(scores > threshold, scores, np.ones(len(actions), np.int64))
        degrees, codes = encode(extended(actions), self.device)
        seeded = torch.Generator().manual_seed(int(digest(degrees[0].cpu().numpy())[:15], 16))
        places = random_places((1, votes), "cpu", seeded).to(self.device)
        needed = math.floor(threshold * votes + 1e-9) + 1
        (ayes, cast), waiting = np.zeros((2, len(actions)), np.int64), np.arange(len(actions))
        start, stop = 0, min(needed, votes - needed + 1) if early else votes
        while len(waiting):
            own = Encoded(degrees, codes[torch.from_numpy(waiting)])
            ayes[waiting] += self._ayes(own, places[:, start:stop]).numpy(force=True)
            cast[waiting], start, stop = stop, stop, min(votes, stop + ROUND)
            waiting = waiting[(ayes[waiting] < needed) & (ayes[waiting] + votes - start >= needed)]
        return Votes(ayes >= needed, ayes / cast, cast)

    def _ayes(self, encoded: Encoded, places: Tensor) -> Tensor:
        samples = SAMPLES[self.device.type] // (32 if self.settings.model == "mha" and self.settings.depth > 1 else 1)
        parts = (encoded._replace(codes=codes) for codes in encoded.codes.split(max(1, samples // places.shape[1])))
        return torch.cat([(self._function(permuted(part, places)) > 0).sum(1) for part in parts])

    @cached_property
    def _function(self) -> Callable[[Any], Tensor]:
        return self.network.frozen()
