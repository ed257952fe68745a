"""The points that a fit trains on: a stream of new ones, each used a few times, and those that nearly went wrong."""

from collections.abc import Iterator

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.team import ALONE, Team
from cyscan.sampling.points import Points
from cyscan.sampling.sample import batches

REFILL = 1024
CAPACITY = 16 * REFILL
REUSE = 3  # how often a point is trained on, on average: more would overfit, and fewer spend the time on sampling
HARD_CAPACITY = 1024
HARD_SHARE = 8  # at most one in so many points of a batch is a hard one

Source = Iterator[tuple[Complexes, Floats]]


class Replay:
    """Two rings of points with their input jets. The second holds hard ones, which count for positivity only.

    `weight` and eta = exp(`log_eta`) of the reference metric are both scaled to a mean of about 1.
    """

    def __init__(self, inputs: Inputs, source: Source, rng: np.random.Generator, team: Team = ALONE) -> None:
        self.inputs, self.rng, self.team, self._blocks = inputs, rng, team, in_blocks(source, REFILL)
        self.jets = inputs.room(CAPACITY + HARD_CAPACITY, np.float32)
        self.log_eta, self.weight = np.zeros((2, len(self.jets)), np.float32)
        self._kept = np.zeros(len(self.jets), bool)
        self._units: Floats | None = None
        self.added = self.hard = self.used = 0
        for _ in range(4):
            self._refill()

    def _refill(self) -> None:
        place = slice(self.added % CAPACITY, self.added % CAPACITY + REFILL)
        self.weight[place], self.log_eta[place] = self.fill(place)
        self._kept[place] = False
        self.added += REFILL

    def fill(self, place: slice) -> tuple[Floats, Floats]:
        return self.prepare(*next(self._blocks), self.jets[place])

    def prepare(self, z: Complexes, weight: Floats, jets: Floats) -> tuple[Floats, Floats]:
        """Fill in the jets of new points, and return their scaled weights and log eta."""
        log_eta = self.inputs.evaluate(z, jets).log_eta
        if self._units is None:
            self._units = self.team.mean([weight.mean(), np.logaddexp.reduce(log_eta + np.log(weight / weight.sum()))])
        return weight / self._units[0], log_eta - self._units[1]

    def draw(self, count: int) -> Ints:
        """The places of a batch."""
        self.used += count
        while self.used > REUSE * self.added:
            self._refill()
        batch = self.rng.integers(min(self.added, CAPACITY), size=count)
        if hard := min(count // HARD_SHARE, self.hard // 4):
            batch[:hard] = CAPACITY + self.rng.integers(min(self.hard, HARD_CAPACITY), size=hard)
        return batch

    def review(self, batch: Ints, residuals: Floats, shortfalls: Floats) -> None:
        """Copy the point that falls furthest short of positivity, if any does, to the second ring."""
        shortfalls = np.where(self._kept[batch], 0, shortfalls)
        if shortfalls.max() > 0:
            point, place = batch[shortfalls.argmax()], CAPACITY + self.hard % HARD_CAPACITY
            self.jets[place], self.log_eta[place] = self.jets[point], self.log_eta[point]
            self._kept[[place, point]] = True
            self.hard += 1


def in_blocks(source: Source, size: int) -> Source:
    """The same points, `size` at a time."""
    z, weight = next(source)
    while True:
        while len(z) < size:
            more = next(source)
            z, weight = np.concatenate([z, more[0]]), np.concatenate([weight, more[1]])
        yield z[:size], weight[:size]
        z, weight = z[size:], weight[size:]


def drawn(manifold: CalabiYau, seed: int, purpose: str) -> Source:
    """New points without end."""
    return (batch[:2] for batch in batches(manifold, seed, purpose))


def cycled(points: Points, rng: np.random.Generator) -> Source:
    """The same points again and again, each time in a new order."""
    while True:
        for part in np.array_split(rng.permutation(len(points)), -(-len(points) // REFILL)):
            yield points.z[part], points.weight[part]
