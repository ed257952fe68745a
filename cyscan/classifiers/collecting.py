"""Build a data set: find the CICYs that have a free action, and label actions on their matrices."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cyscan.catalogs.cicy_lists import read_cicy_list
from cyscan.catalogs.public import find_list
from cyscan.classifiers.batches import Actions, joined
from cyscan.classifiers.candidates import Candidates, exactly_free
from cyscan.classifiers.dataset import FREE, NEAR, TRAINED_DEPTH, UNIFORM, Dataset, Part
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.canonical import Matrix, as_matrix, canonical_form
from cyscan.geometry.splitting import representations, splits
from cyscan.identity import stream
from cyscan.quotients.enumeration import enumerate_actions
from cyscan.quotients.freeness import freeness
from cyscan.quotients.indices import euler_allows

SOURCES = ("list", "favourable", "generated")
DRAWS = 256  # uniform ones per matrix; near misses are cut to as many
TRIED_SPLITS, KEPT_SPLITS = 12, 2  # of a matrix, for the next depth
DEEPEST = 3
MOST_SURVIVORS = 24  # of Hall's test on a split; a very symmetric one has thousands of copies of a few classes
SPLIT_DIMENSIONS = (1, 2, 3)
ROOTS: list[Matrix] = [((5,),), ((4, 2),), ((3, 3),), ((3, 2, 2),), ((2, 2, 2, 2),), ((3,), (3,)), ((2,),) * 4]
GENERATED_MATRICES = 2000  # looked at, at most
GENERATED_CICYS = {"Z2": 60, "Z3": 60, "Z4": 12, "Z2xZ2": 24}  # by default; for order 4, more are slow to come


class Cicy(NamedTuple):
    number: int
    matrices: list[Matrix]


def installed_source() -> str:
    """The fullest source that this machine has."""
    for name, lesser in (("cicy", "generated"), ("favourable-cicy", "list")):
        try:
            find_list(name)
        except InputError:
            return lesser
    return "favourable"


def cicys_of(source: str, group: str, limit: int | None) -> Iterator[Cicy]:
    """Those that may have a free action, small ones first. `favourable` adds that list's matrices to the original's."""
    if source == "generated":
        matrices = itertools.islice(_generated(group), limit or GENERATED_CICYS[group])
        return (Cicy(number, [matrix]) for number, matrix in enumerate(matrices, 1))
    found: dict[int, list[Matrix]] = {}
    for path in [find_list(name) for name in ("cicy", "favourable-cicy")[: 1 + (source == "favourable")]]:
        for record in read_cicy_list(path):
            if record.problem or record.number is None:
                raise InputError(f"{path}: {record.place}: {record.problem}")
            if not record.product and euler_allows(record.euler, [group]):
                found.setdefault(record.number, []).append(record.configuration)
    return _once_each(sorted(found.items(), reverse=True))


def _once_each(listed: Iterable[tuple[int, list[Matrix]]]) -> Iterator[Cicy]:
    """Several numbers can share one favourable matrix."""
    seen: set[Matrix] = set()
    for number, matrices in listed:
        forms = [form for form in dict.fromkeys(map(canonical_form, matrices)) if form not in seen]
        seen.update(forms)
        yield Cicy(number, forms)


def _generated(group: str) -> Iterator[Matrix]:
    """Effective splits of the simplest CICYs. Those closest to a matrix with a free action are split first."""
    queue = [(0, 0, root) for root in sorted(map(canonical_form, ROOTS))]
    seen = {root for *_, root in queue}
    for _ in range(GENERATED_MATRICES):
        misses, _, matrix = heapq.heappop(queue)
        if has_free_action(matrix, group, MOST_SURVIVORS) and not CalabiYau.from_configuration(matrix).product:
            misses = 0
            yield matrix
        if len(queue) < GENERATED_MATRICES or not misses:
            for move in itertools.chain.from_iterable(splits(matrix, n) for n in SPLIT_DIMENSIONS):
                if move.kind == "effective" and (form := canonical_form(move.configuration)) not in seen:
                    seen.add(form)
                    heapq.heappush(queue, (misses + 1, sum(map(sum, form)), form))


def has_free_action(matrix: Matrix, group: str, most: int | None = None) -> bool:
    """With `most`, False as well if more actions than that pass Hall's test."""
    actions: Iterable[Any] = enumerate_actions(matrix, group, screened=True, distinct=False)
    if most and len(actions := list(itertools.islice(actions, most + 1))) > most:
        return False
    return any(freeness(action).free for action in actions)


@dataclass(frozen=True)
class Labeller:
    """From a CICY to its parts of a data set. The result depends on nothing else, so any process can make it."""

    group: str

    def __call__(self, cicy: Cicy) -> list[Part]:
        listed = [matrix for matrix in cicy.matrices if has_free_action(matrix, self.group)]
        if not listed or (manifold := CalabiYau.from_configuration(listed[0])).h21 is None:
            return []
        found = [(matrix, 0) for matrix in listed]
        for matrix in listed:
            layer = list(itertools.islice(self._splits(matrix), KEPT_SPLITS))
            found += [(split, TRAINED_DEPTH) for split in layer]
        for depth in range(TRAINED_DEPTH + 1, DEEPEST + 1):  # from the favourable matrix, which is the larger
            layer = [split for parent in layer[:1] for split in itertools.islice(self._splits(parent), 1)]
            found += [(split, depth) for split in layer]
        return [self._part(matrix, cicy.number, depth, (manifold.h11, manifold.h21)) for matrix, depth in found]

    def _splits(self, matrix: Matrix) -> Iterator[Matrix]:
        """Ineffective ones that have a free action, in a random order."""
        forms = [form.configuration for form in representations(matrix, 1, SPLIT_DIMENSIONS)]
        larger = [form for form in forms if len(form) > len(matrix)]
        order = stream("splits", matrix).permutation(len(larger))[:TRIED_SPLITS]
        return (larger[k] for k in order if has_free_action(larger[k], self.group, MOST_SURVIVORS))

    def _part(self, matrix: Matrix, number: int, depth: int, hodge: Any) -> Part:
        candidates, rng = Candidates(matrix, self.group), stream("actions", self.group, matrix)
        free, near = (_together(batches) for batches in zip(*candidates.free_and_near()))
        drawn, count = candidates.sample(DRAWS, rng)
        uniform = _together(drawn)[rng.permutation(DRAWS)]
        kinds = {FREE: free, UNIFORM: uniform[~exactly_free(uniform)], NEAR: near[rng.permutation(len(near))[:DRAWS]]}
        labels = np.repeat(np.array(list(kinds), np.int8), list(map(len, kinds.values())))
        actions = _together(kinds.values())
        return Part(actions.configurations[0], number, depth, hodge, count, labels, actions.images, actions.phases)


def _together(batches: Iterable[Actions]) -> Actions:
    first, *_ = batches = list(batches)
    images, phases = joined([batch.images for batch in batches]), joined([batch.phases for batch in batches])
    return Actions(first.group, first.configurations, images, phases)


Mapper = Callable[[Labeller, Iterator[Cicy]], Iterator[list[Part]]]


def collect(group: str, source: str, limit: int | None = None, mapper: Mapper = map) -> Dataset:
    """The data on the first `limit` CICYs that have a free action. No matrix is in it twice."""
    labelled = filter(None, mapper(Labeller(group), cicys_of(source, group, limit)))
    parts: dict[Matrix, Part] = {}
    for part in sorted(itertools.chain(*itertools.islice(labelled, limit)), key=lambda part: part.depth):
        parts.setdefault(as_matrix(part.configuration), part)
    if not parts:
        raise InputError(f"no CICY of the source {source!r} has a free action of {group}")
    return Dataset.of(group, {"source": source, "limit": limit}, list(parts.values()))
