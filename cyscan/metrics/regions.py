"""One network over a region of moduli space. Some of its inputs are coordinates on the region."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.polynomial import Polynomial
from cyscan.identity import digest, stream
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.replay import CAPACITY, HARD_CAPACITY, REFILL, Replay, Source, drawn, in_blocks

MIN_CLASSES, MAX_NODES = 32, 256
MAX_DIMENSION = 12
SPREAD = 0.5  # of the widest coordinate over the nodes
VISIT = 128  # points drawn at one node before the next

Node = tuple[CalabiYau, Floats]


class Placement(NamedTuple):
    """Coordinates on a region: the principal components of the log sizes of the class, and of the coefficients."""

    support: Ints  # (terms, 1 + coordinates): an equation and exponents
    centre: Floats
    axes: Floats

    def of(self, manifold: CalabiYau, t: Floats) -> Floats:
        return self.axes @ (_position(self.support, manifold, t) - self.centre)


@dataclass(frozen=True, eq=False)
class Region:
    """The `nodes` are where the network is trained. The `manifold` and `t` are a generic point among them."""

    manifold: CalabiYau
    t: Floats
    nodes: Sequence[Node]
    placement: Placement

    @classmethod
    def spanned(cls, members: Sequence[CalabiYau], kahler_moduli: Any) -> Self:
        """A few classes are filled in with random points between them."""
        if not members or not all(same_family(members[0], member) for member in members):
            raise InputError("a region needs one or more members of one family, in the same ambient space")
        first, rng = members[0], stream("region")
        listed = (
            isinstance(kahler_moduli, list | tuple | np.ndarray) and len(kahler_moduli) and np.ndim(kahler_moduli[0])
        )
        classes = [first.kahler_class(t) for t in (kahler_moduli if listed else [kahler_moduli])]
        classes = [t / first.volume(t) ** (1 / first.dimension) for t in classes]
        if 1 < len(classes) < MIN_CLASSES:
            classes += list(rng.dirichlet(np.full(len(classes), 1 / len(classes) ** 0.5), MIN_CLASSES) @ classes)
        count = len(members) * len(classes)
        chosen = range(count) if count <= MAX_NODES else sorted(rng.choice(count, MAX_NODES, replace=False))
        nodes = [(members[k // len(classes)], classes[k % len(classes)]) for k in chosen]
        support = np.unique(np.vstack([_terms(member) for member, _ in nodes]), axis=0)
        manifold, t = _mixture([member for member, _ in nodes], support, rng), np.mean(classes, axis=0)
        centre = _position(support, manifold, t)
        _, sizes, axes = np.linalg.svd([_position(support, *node) - centre for node in nodes], full_matrices=False)
        kept = sizes[:MAX_DIMENSION] > max(1e-3 * sizes[0], 1e-9)
        axes = (
            axes[:MAX_DIMENSION][kept] * SPREAD * np.sqrt(len(nodes) / (sizes[0] * sizes[:MAX_DIMENSION][kept, None]))
        )
        return cls(manifold, t, nodes, Placement(support, centre, axes))

    @property
    def dimension(self) -> int:
        return len(self.placement.axes)


def same_family(one: CalabiYau, other: CalabiYau) -> bool:
    return len({digest(manifold.ambient.to_json(), manifold.degrees) for manifold in (one, other)}) == 1


def _terms(manifold: CalabiYau) -> Ints:
    return np.vstack([np.insert(p.exponents, 0, j, axis=1) for j, p in enumerate(manifold.polynomials)])


def _coefficients(support: Ints, manifold: CalabiYau) -> Complexes:
    given = dict(
        zip(map(tuple, _terms(manifold).tolist()), np.concatenate([p.coefficients for p in manifold.polynomials]))
    )
    return np.array([given.get(tuple(term), 0j) for term in support.tolist()])


def _position(support: Ints, manifold: CalabiYau, t: Floats) -> Floats:
    coefficients = _coefficients(support, manifold)
    coefficients /= max(float(np.linalg.norm(coefficients)), 1e-300)
    return np.r_[np.log(Quotient(manifold, t).level_set.typical), coefficients.real, coefficients.imag]


def _mixture(members: Sequence[CalabiYau], support: Ints, rng: np.random.Generator) -> CalabiYau:
    """A random mean of the members, which has the symmetries that they share and no others."""
    if len({member.key for member in members}) == 1:
        return members[0]
    mean = rng.dirichlet(np.full(len(members), 4)) @ [_coefficients(support, member) for member in members]
    parts = (support[:, 0] == j for j in range(len(members[0].degrees)))
    count = members[0].ambient.coordinates
    return members[0].with_polynomials([Polynomial.from_terms(support[k, 1:].tolist(), mean[k], count) for k in parts])


class RegionReplay(Replay):
    """Its points come from all the nodes in turn.

    The mean of eta is the same for every class on one manifold, but differs between members of a family. So each member
    has an offset to log eta, which follows the residuals.
    """

    def __init__(self, inputs: Inputs, region: Region, seed: int, purpose: str, rng: np.random.Generator) -> None:
        anchor, members = inputs.functions.quotient, {member.key: member for member, _ in region.nodes}
        self._sources: list[Source] = [in_blocks(drawn(member, seed, purpose), VISIT) for member in members.values()]
        nodes = [
            (list(members).index(node[0].key), inputs.carried(anchor.carried(*node), region.placement.of(*node)))
            for node in region.nodes
        ]
        self._visits = (nodes[k] for _ in itertools.count() for k in rng.permutation(len(nodes)))
        self._means: dict[int, float] = {}  # of each member's weights
        self._offsets, self._counts = np.zeros(len(members)), np.zeros(len(members))
        self._member = np.zeros(CAPACITY + HARD_CAPACITY, np.int64)
        self._plain = np.zeros(CAPACITY + HARD_CAPACITY)  # log eta, with no offset
        super().__init__(inputs, iter(()), rng)

    def fill(self, place: slice) -> tuple[Floats, Floats]:
        weights = []
        for start, (member, inputs) in zip(range(place.start, place.start + REFILL, VISIT), self._visits):
            (z, weight), rows = next(self._sources[member]), slice(start, start + VISIT)
            self._member[rows], self._plain[rows] = member, inputs.evaluate(z, self.jets[rows]).log_eta
            if member not in self._means:
                self._means[member] = weight.mean()
                self._offsets[member] = -np.logaddexp.reduce(self._plain[rows] + np.log(weight / weight.sum()))
            weights.append(weight / self._means[member])
        return np.concatenate(weights), self._plain[place] + self._offsets[self._member[place]]

    def draw(self, count: int) -> Ints:
        batch = super().draw(count)
        fresh = batch[batch < CAPACITY]
        self.log_eta[fresh] = self._plain[fresh] + self._offsets[self._member[fresh]]
        return batch

    def review(self, batch: Ints, residuals: Floats, shortfalls: Floats) -> None:
        super().review(batch, residuals, shortfalls)
        weight, member, size = self.weight[batch], self._member[batch], len(self._offsets)
        self._counts += np.bincount(member, weight, size)
        memory = np.clip(self._counts / 8, 256, 4096)  # in points
        self._offsets -= np.bincount(member, weight * residuals.clip(-1, 1), size) / memory
