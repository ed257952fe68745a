"""The candidate actions on one matrix, in bulk: all of them, a uniform sample, or the neighbours of the free ones.

They are those of `enumerate_actions(..., distinct=False)`, with the matrices as `Lifts.lift` makes them. So the free
ones have the same normal form as the others, and nothing but the action itself tells them apart.
"""

import itertools
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.classifiers.batches import Actions, group_name
from cyscan.classifiers.walks import Flags, Tree, descend, walk, workspace
from cyscan.geometry.splitting import threefold_configuration
from cyscan.identity import stream
from cyscan.quotients.blocks import Counts, Representations
from cyscan.quotients.budget import UNLIMITED, Undecided
from cyscan.quotients.fixed_loci import met_components
from cyscan.quotients.freeness import freeness
from cyscan.quotients.groups import AbelianGroup, abelian_group, is_prime
from cyscan.quotients.indices import index_divisor, trace_bounds
from cyscan.quotients.lifts import Lifts
from cyscan.quotients.permutations import row_actions

BATCH = 8192
PILOT_DRAWS = 32  # per branch, to share out the others
POOL = 4096  # weighted draws, at least, from which a sample is taken


def exactly_free(actions: Actions) -> Flags:
    """The exact verdicts on actions that share a matrix. Hall's condition goes first, for the whole batch."""
    images, phases = (part.astype(np.int64) for part in actions.prime_elements())
    configuration, free = actions.configurations[0].astype(np.int64), np.ones(len(actions), bool)
    for element in range(images.shape[1]):
        free[free] = (
            met_components(configuration, images[free, element], phases[free, element], actions.level)[:, 0] < 0
        )
    for index in () if is_prime(abelian_group(actions.group).order) else np.flatnonzero(free):
        if (verdict := freeness(actions.action(index).reduced())).free is None:
            raise Undecided(verdict.rests_on)
        free[index] = verdict.free
    return free


class Candidates:
    """With `indices`, leave out those that an index or a bound on a trace shows not to be free."""

    def __init__(self, geometry: Any, group: str, indices: bool = False) -> None:
        configuration, abstract = threefold_configuration(geometry), abelian_group(group_name(group))
        bounds, self.indices = trace_bounds(configuration), indices
        self.branches: list[_Branch] = []
        if not (indices and index_divisor(configuration) % abstract.order):
            balanced: Any = np.equal(bounds, 0) & indices
            for row_action in row_actions(configuration, abstract, balanced, UNLIMITED):
                lifts = Lifts(configuration, row_action, abstract.m**2)
                classes = lifts.cocycle_classes(bounds if indices else None, UNLIMITED)
                self.branches += [_Branch(lifts, chosen, bounds) for chosen in classes]

    def __iter__(self) -> Iterator[Actions]:
        for branch in self.branches:
            yield from map(branch.actions, branch.leaves(self.indices))

    def estimate(self) -> float:
        """Roughly how many there are, in milliseconds however many that is."""
        return float(self._sizes(stream("estimate")).sum())

    def sample(self, count: int, rng: np.random.Generator) -> tuple[list[Actions], float]:
        """A uniform sample with repeats, and an estimate of how many candidates there are. Neither lists them."""
        sizes = self._sizes(rng)
        shares = sizes / (sizes.sum() or 1) * max(POOL, 16 * count)
        pools = [b.draws(PILOT_DRAWS + int(share), self.indices, rng) for b, share in zip(self.branches, shares)]
        totals = np.array([weights.mean() for _, weights in pools])
        if not totals.any():
            return [], 0.0
        drawn = []
        for branch, (leaves, weights), own in zip(self.branches, pools, rng.multinomial(count, totals / totals.sum())):
            if own:  # evenly spaced marks, so that no draw is taken twice unless its weight calls for it
                marks = (rng.random() + np.arange(own)) / own * weights.sum()
                drawn.append(branch.actions(leaves[np.searchsorted(weights.cumsum(), marks)]))
        return drawn, float(totals.sum())

    def free_and_near(self) -> Iterator[tuple[Actions, Actions]]:
        """The free actions, each batch with those that differ from one of them in one character, and are not free."""
        for branch in self.branches:
            for leaves in branch.leaves(True):
                if len(free := leaves[exactly_free(branch.actions(leaves))]):
                    near = branch.actions(branch.neighbours(free))
                    yield branch.actions(free), near[~exactly_free(near)]

    def _sizes(self, rng: np.random.Generator) -> Floats:
        return np.array([branch.draws(PILOT_DRAWS, self.indices, rng)[1].mean() for branch in self.branches])


class _Branch:
    """The candidates with one permutation of the rows and one class of cocycles. A leaf is an option per orbit."""

    def __init__(self, lifts: Lifts, classes: tuple[int, ...], bounds: list[int]) -> None:
        group, orbits, kinds, rows = lifts.group, lifts.orbits, lifts.kinds(classes), len(lifts.first_rows)
        self.group, self.configurations = group, lifts.configuration.astype(np.int8)[None]
        sizes = [orbit.symbols.shape[1] for orbit in orbits]
        limits = [bounds[row] for row in lifts.first_rows] + sizes[rows:]
        options, *tables = zip(*(_options(group, *key) for key in zip(kinds, sizes, limits)))
        lengths = np.array(list(map(len, options)))
        self.offered = np.arange(lengths.max()) < lengths[:, None]
        contents, moves, self.bounded = (self._padded(table) for table in tables)
        labels = ((classes, tuple(own[k % len(own)] for own in options)) for k in range(lengths.max()))
        images, phases = np.stack([lifts.lift(label) for label in labels], axis=1)  # (options, order, symbols)
        self.images, self.phases = (part[:, group.generators].astype(np.int8) for part in (images, phases))
        self.orbit_of = np.zeros(images.shape[2], np.int64)
        duals = np.zeros((len(orbits), group.order, group.order), complex)
        twists = np.reshape(lifts.twists, (-1, len(orbits), 1, group.order))
        central = np.zeros((len(orbits), 1, group.order), bool)
        for index, (orbit, kind) in enumerate(zip(orbits, kinds)):
            self.orbit_of[orbit.symbols], central[index, 0, kind.centre] = index, True
            roots = np.exp(-2j * np.pi * kind.central / lifts.modulus)
            duals[index][: len(roots), kind.centre] = roots / (len(kind.centre) * kind.dimension)
        count = len(lifts.row_of)
        starts = np.searchsorted(lifts.row_of, lifts.row_of)
        scalar = (images[..., :count] == np.arange(count)) & (phases[..., :count] == phases[..., starts])
        bits = 1 << np.arange(group.order - 1)
        self.tree = Tree(
            contents,
            moves,
            ((twists == _characters(group)) | ~central).all(3).argmax(2),
            group.table,
            group.table.argmin(1),
            np.array([scalar[:, 1:, self.orbit_of[:count] == index].all(2) @ bits for index in range(rows)]),
            _traces(lifts, images, phases),
            duals[rows:].copy(),
        )

    def leaves(self, bounded: bool) -> Iterator[Ints]:
        offered, picks, count = self.bounded if bounded else self.offered, np.full(len(self.offered), -1), BATCH
        work = workspace(self.tree, offered)
        while count == BATCH:
            leaves = np.empty((BATCH, len(picks)), np.int64)
            if count := walk(self.tree, offered, work, picks, leaves):
                yield leaves[:count]

    def draws(self, count: int, bounded: bool, rng: np.random.Generator) -> tuple[Ints, Floats]:
        offered, leaves = self.bounded if bounded else self.offered, np.full((count, len(self.offered)), -1)
        return leaves, descend(self.tree, offered, workspace(self.tree, offered), leaves, rng.random(leaves.shape))

    def neighbours(self, leaves: Ints) -> Ints:
        """One irreducible summand is changed: for Z2, one sign."""
        own = self.tree.contents[np.arange(leaves.shape[1]), leaves]
        index, orbit, option = np.nonzero((np.abs(own[:, :, None] - self.tree.contents).sum(3) == 2) & self.offered)
        near = leaves[index]
        near[np.arange(len(near)), orbit] = option
        weights = descend(self.tree, self.offered, workspace(self.tree, self.offered), near, np.zeros(near.shape))
        return np.unique(near[weights > 0], axis=0)

    def actions(self, leaves: Ints) -> Actions:
        places = leaves[:, None, self.orbit_of] * self.images[0].size
        places = places + np.arange(self.images[0].size).reshape(self.images[0].shape)
        return Actions(self.group.name, self.configurations, self.images.take(places), self.phases.take(places))

    def _padded(self, tables: tuple[Any, ...]) -> Any:
        whole = np.zeros((*self.offered.shape, *tables[0].shape[1:]), tables[0].dtype)
        whole[self.offered] = np.concatenate(tables)
        return whole


@cache
def _characters(group: AbelianGroup) -> Ints:
    """Phases (characters, elements), numbered so that they add by the group's own table."""
    i, j = np.divmod(np.arange(group.order), group.n)
    return (np.outer(i, i) * group.m + np.outer(j, j) * (group.m**2 // group.n)) % group.m**2


@lru_cache(maxsize=1024)
def _options(
    group: AbelianGroup, kind: Representations, size: int, bound: int
) -> tuple[list[Counts], Ints, Ints, Flags]:
    """An orbit's representations; their contents; what each character makes of them; and those within the bound."""
    options, bounded = list(kind.sums(size, size)), set(kind.sums(size, bound))
    place = {counts: index for index, counts in enumerate(options)}
    moves = [[place[kind.twisted(counts, character)] for character in _characters(group)] for counts in options]
    contents = np.pad(options, ((0, 0), (0, group.order - len(options[0]))))
    return options, contents, np.array(moves), np.array([counts in bounded for counts in options])


def _traces(lifts: Lifts, images: Ints, phases: Ints) -> Any:
    """The polynomials of one degree are a tensor product over the orbits of rows, so their traces multiply."""
    rows, roots = len(lifts.first_rows), np.exp(2j * np.pi * np.arange(lifts.modulus) / lifts.modulus)
    traces = np.ones((rows, len(images), len(lifts.orbits) - rows, lifts.group.order), complex)
    for index, first in enumerate(lifts.first_rows):
        members = np.unique(lifts.action.rows[:, first])
        blocks, known = [np.flatnonzero(lifts.row_of == row).tolist() for row in members], {}
        for column, degrees in enumerate(map(tuple, lifts.degrees[rows:, members].tolist())):
            if any(degrees):
                if degrees not in known:
                    factors = map(itertools.combinations_with_replacement, blocks, degrees)
                    monomials = np.array([sum(parts, ()) for parts in itertools.product(*factors)])
                    fixed = (np.sort(images[..., monomials]) == monomials).all(3)
                    known[degrees] = (fixed * roots[phases[..., monomials].sum(3) % lifts.modulus]).sum(2)
                traces[index, :, column] = known[degrees]
    return traces
