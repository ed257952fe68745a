"""How good a classifier is on CICYs that it has not seen. Intervals are at 95%, and treat a CICY as one unit."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtrit

from cyscan.arrays import Floats, Ints
from cyscan.classifiers.batches import Actions, unpadded
from cyscan.classifiers.classifier import Classifier
from cyscan.classifiers.dataset import FREE, NEAR, SIDES, TRAINED_DEPTH, Dataset
from cyscan.classifiers.encoding import fits

Rate = tuple[float, float, float]  # a value and its interval


def rate(values: Floats, weights: Floats, clusters: Ints) -> Rate:
    """A weighted mean of numbers in [0, 1], with Korn and Graubard's interval.

    That is Clopper and Pearson's, for the sample size that the scatter between clusters implies. The size is at most
    the effective number of values, and shrinks by Student's t when few clusters measure the scatter. Where nothing
    scatters, as with no error at all, it is the number of clusters.
    """
    weights, clusters = weights / weights.sum(), np.unique(clusters, return_inverse=True)[1]
    mean, count = float(np.clip(weights @ values, 0, 1)), clusters.max() + 1
    size, most = float(count), 1 / np.square(weights).sum()
    if np.ptp(values) and count > 1:
        variance = np.square(np.bincount(clusters, weights * (values - mean))).sum() * count / (count - 1)
        student = stdtrit(len(values) - 1, 0.975) / stdtrit(count - 1, 0.975)
        size = min(mean * (1 - mean) / max(variance, 1e-300), most) * student**2
    mean, size = mean if np.ptp(values) else float(values[0]), max(1, min(size, most))
    hits, misses = size * mean, size * (1 - mean)
    low = betaincinv(hits, misses + 1, 0.025) if hits else 0
    return mean, float(low), float(betaincinv(hits + 1, misses, 0.975) if misses else 1)


def evaluate(classifier: Classifier, data: Dataset, side: str = "test") -> dict[str, Any]:
    """The figures that docs/classifiers.md defines. One that has no actions to rest on is left out."""
    chosen = data.sides(classifier.settings.split) == SIDES.index(side)
    chosen &= classifier.invariant | fits(data.configurations)
    listed, deeper = chosen & (data.depth == 0), chosen & (data.depth > TRAINED_DEPTH)
    free, owner = data.kinds == FREE, data.cicy[data.matrix]
    balanced, matched = data.balanced(listed, pooled=True), data.balanced(listed, pooled=False)
    kept = _votes(classifier, data, np.flatnonzero((listed | deeper)[data.matrix]), early=True)[0]
    single = kept if classifier.invariant else _votes(classifier, data, np.union1d(balanced, matched), early=False)[1]
    rates: dict[str, Rate] = {}

    def add(name: str, values: Any, among: Any, weights: Any = 1.0) -> None:
        if len(own := np.arange(len(free))[among]):
            rates[name] = rate(values[own], np.broadcast_to(weights, free.shape)[own], owner[own])

    for prefix, among in (("", balanced), ("matched_", matched)):
        add(f"{prefix}test_accuracy", np.where(free, single, 1 - single), among)
        add(f"{prefix}voting_accuracy", np.where(free, kept, 1 - kept), among)
    add("near_misses_discarded", 1 - kept, listed[data.matrix] & (data.kinds == NEAR))
    numbers: dict[str, Any] = {}
    counted = data.represented()
    shares = counted / np.bincount(data.matrix, counted)[data.matrix]
    for prefix, matrices, weights in (("", listed, shares), ("pooled_", listed, counted), ("deeper_", deeper, shares)):
        own = matrices[data.matrix] & (data.kinds != NEAR)
        add(f"{prefix}recall", kept, own & free)
        add(f"{prefix}discarded", 1 - kept, own, weights)
        if (own & ~free).any():
            share = numbers[f"{prefix}free_share"] = float(weights[own & free].sum() / weights[own].sum())
            found = share * np.average(kept[own & free], weights=weights[own & free])
            false, low, high = rate(kept[own & ~free], weights[own & ~free], owner[own & ~free])
            one, two, three = (found / (found + (1 - share) * x) if found else 0.0 for x in (false, high, low))
            rates[f"{prefix}precision"] = one, two, three
    rates.pop("pooled_recall")
    for name, (value, *interval) in rates.items():
        numbers |= {name: float(value), f"{name}_interval": list(map(float, interval))}
    counts = {"test_cicys": len(set(owner[balanced].tolist())), "test_actions": len(balanced)}
    counts["deeper_free_actions"] = int((deeper[data.matrix] & free).sum())
    confusions = {"confusion": single[balanced], "voting_confusion": kept[balanced]}
    return numbers | counts | {name: _confusion(free[balanced], said) for name, said in confusions.items()}


def _votes(classifier: Classifier, data: Dataset, chosen: Ints, early: bool) -> Floats:
    """Whether each chosen action is kept, and its score: (2, all actions)."""
    results = np.zeros((2, len(data.kinds)))
    for own in np.split(chosen, np.flatnonzero(np.diff(data.matrix[chosen])) + 1):
        matrix = unpadded(data.configurations[data.matrix[own[0]]])[None]
        actions = Actions(data.group, matrix, data.images[own], data.phases[own])
        results[:, own] = classifier.vote(actions, early=early)[:2]
    return results


def _confusion(free: Any, said: Floats) -> list[list[float]]:
    """[[true negatives, false positives], [false negatives, true positives]], in actions; a vote is a part of one."""
    return [[float((1 - said[own]).sum()), float(said[own].sum())] for own in (~free, free)]
