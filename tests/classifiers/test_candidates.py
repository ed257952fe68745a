"""The bulk enumeration against the plain one of `cyscan.quotients`."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from cyscan.classifiers import candidates as module
from cyscan.classifiers.candidates import Candidates, exactly_free
from cyscan.quotients.enumeration import enumerate_actions
from cyscan.quotients.freeness import freeness

TETRAQUADRIC = [[2], [2], [2], [2]]
CASES = [
    ("Z2", TETRAQUADRIC),
    ("Z2", [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 2, 0, 0], [1, 1, 1, 1, 2]]),
    ("Z3", [[1, 1, 1], [1, 1, 1], [1, 1, 1]]),
    ("Z4", [[2, 2, 2, 2]]),
    ("Z4", TETRAQUADRIC),
    ("Z2xZ2", TETRAQUADRIC),
    ("Z2xZ2", [[2, 0], [2, 0], [2, 2]]),
]


def key(action):
    action = action.reduced()
    return action.level, action.images.tobytes(), action.phases.tobytes()


def keys(batches):
    return [key(batch.action(k)) for batch in batches for k in range(len(batch))]


@pytest.mark.parametrize(("group", "matrix"), CASES)
def test_the_stream_is_the_plain_enumeration(group, matrix, monkeypatch):
    monkeypatch.setattr(module, "BATCH", 7)
    assert keys(Candidates(matrix, group)) == list(map(key, enumerate_actions(matrix, group, distinct=False)))


@pytest.mark.parametrize(("group", "matrix"), CASES)
def test_the_indices_lose_no_free_action(group, matrix):
    screened = enumerate_actions(matrix, group, screened=True, distinct=False)
    free = [key(action) for action in screened if freeness(action).free]
    assert keys(batch[exactly_free(batch)] for batch in Candidates(matrix, group)) == free
    assert keys(batch[exactly_free(batch)] for batch in Candidates(matrix, group, indices=True)) == free
    assert keys(batch for batch, _ in Candidates(matrix, group).free_and_near()) == free


@pytest.mark.parametrize(("group", "matrix"), [CASES[1], CASES[5]])
def test_samples_are_uniform_and_estimate_the_count(group, matrix):
    candidates = Candidates(matrix, group)
    every = keys(candidates)
    drawn, count = candidates.sample(5 * len(every), np.random.default_rng(0))
    tally = Counter(keys(drawn))
    assert set(tally) <= set(every)
    assert chisquare([tally[one] for one in every]).pvalue > 0.001
    assert count == pytest.approx(len(every), rel=0.05)


def test_near_misses_of_the_tetraquadric():
    """The free action has diag(1, -1) on each line and an even equation. Flip the sign of either."""
    candidates = Candidates(TETRAQUADRIC, "Z2")
    ((free, near),) = candidates.free_and_near()
    assert len(free) == 1
    assert set(keys([near])) <= set(keys(candidates))
    unmoved = Counter((near.phases[:, 0, 0:8:2] == near.phases[:, 0, 1:8:2]).sum(1).tolist())
    assert unmoved == {0: 1, 1: 4}
