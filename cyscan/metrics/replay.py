"""The points that a fit trains on: a stream of new ones, each used a few times, and those that nearly went wrong."""

from collections.abc import Iterator

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.inputs import Inputs, steepness
from cyscan.metrics.team import ALONE, Team
from cyscan.sampling.points import Points
from cyscan.sampling.sample import batches

REFILL = 1024
CAPACITY = 16 * REFILL
REUSE = 3  # how often a point is trained on, on average: more would overfit, and fewer spend the time on sampling
CHEAP_REUSE = 2  # where a new point costs less than a step on it
LIGHT = 0.3  # a point of less weight still comes up this often, for the sake of positivity
STEEPEST = 8  # the most by which fast-varying inputs make it come up more often
HARD_CAPACITY = 1024
HARD_SHARE = 8  # at most one in so many points of a batch is a hard one

Source = Iterator[tuple[Complexes, Floats]]


class Replay:
    """Two rings of points with their input jets. The second holds hard ones, which count for positivity only.

    The fit's error is mostly the gradients' noise. So a point comes up at even intervals, at a rate that follows its
    weight in the sample and the steepness of its inputs. Its `weight` in the loss is that in the sample over the rate.
    eta = exp(`log_eta`) of the reference metric is scaled to a mean of about 1.
    """

    def __init__(
        self, inputs: Inputs, source: Source, rng: np.random.Generator, team: Team = ALONE, reuse: int = REUSE
    ) -> None:
        self.inputs, self.rng, self.team, self.reuse = inputs, rng, team, reuse
        self._blocks = in_blocks(source, REFILL)
        self.jets = inputs.room(CAPACITY + HARD_CAPACITY, np.float32)
        self.log_eta, self.weight = np.zeros((2, len(self.jets)), np.float32)
        self._kept = np.zeros(len(self.jets), bool)
        self._units: Floats | None = None
        self._rates, self._credits = np.zeros(CAPACITY), np.arange(CAPACITY) * (5**0.5 / 2) % 1
        self._due = np.zeros(0, np.int64)
        self.added = self.hard = 0
        for _ in range(3):
            self._refill()

    def _refill(self) -> None:
        place = slice(self.added % CAPACITY, self.added % CAPACITY + REFILL)
        weight, self.log_eta[place] = self.fill(place)
        steep = steepness(self.jets[place])
        self._rates[place] = np.maximum(weight, LIGHT) * np.fmin(np.fmax(steep / np.median(steep), 1), STEEPEST)
        self.weight[place] = weight / self._rates[place]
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
        hard = CAPACITY + self.rng.integers(
            min(self.hard, HARD_CAPACITY), size=min(count // HARD_SHARE, self.hard // 4)
        )
        while len(self._due) < (others := count - len(hard)):
            self._refill()
            self._credits, turns = np.modf(self._credits + self._rates * (self.reuse * REFILL / self._rates.sum()))
            self._due = np.r_[self._due, self.rng.permutation(np.repeat(np.arange(CAPACITY), turns.astype(int)))]
        batch, self._due = np.concatenate([hard, self._due[:others]]), self._due[others:]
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
