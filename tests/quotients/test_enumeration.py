import contextlib
import itertools

import numpy as np
import pytest

from cyscan.errors import InputError, OutOfScope
from cyscan.quotients.actions import GroupAction
from cyscan.quotients.budget import Undecided
from cyscan.quotients.enumeration import enumerate_actions, equivalent
from cyscan.quotients.family import invariant_family
from cyscan.quotients.freeness import freeness
from cyscan.quotients.indices import allowed_orders, index_divisor
from cyscan.quotients.search import free_actions, search_free_actions

TETRAQUADRIC = [[2], [2], [2], [2]]


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_cyclic_classes_on_the_quintic_against_a_direct_count(order):
    """An action is five phases and a character of the equation, up to a common shift and a choice of generator."""
    classes = set()
    for phases in itertools.combinations_with_replacement(range(order), 5):
        if np.gcd.reduce([order, *np.diff(phases)]) == 1:
            for character in {sum(m) % order for m in itertools.combinations_with_replacement(phases, 5)}:
                moves = [(u, t) for u in range(order) for t in range(order) if np.gcd(u, order) == 1]
                images = (
                    (sorted((u * p + t) % order for p in phases), (u * character + 5 * t) % order) for u, t in moves
                )
                classes.add(str(min(images)))
    assert len(list(enumerate_actions([[5]], f"Z{order}"))) == len(classes)


@pytest.mark.parametrize(("group", "generators"), [("Z2", 1), ("Z2xZ2", 2)])
def test_any_monomial_action_is_in_exactly_one_class(group, generators):
    configuration, rng = np.array(TETRAQUADRIC), np.random.default_rng(0)
    classes = [(action, invariant_family(action).dimension) for action in enumerate_actions(configuration, group)]

    def random_generator():
        rows = np.arange(4) ^ rng.choice([0, 0, 0, 1])
        return [*np.concatenate([2 * row + rng.permutation(2) for row in rows]), 8]

    checked = 0
    while checked < 4:
        images = np.array([random_generator() for _ in range(generators)])
        with contextlib.suppress(InputError):
            action = GroupAction(configuration, group, images, rng.integers(2, size=images.shape), 2).checked()
            if (family := invariant_family(action)).independent:
                action = action.permuted(rng.permutation(4), [0])
                assert sum(equivalent(action, other) for other, size in classes if size == family.dimension) == 1
                checked += 1


@pytest.mark.parametrize(
    ("configuration", "group"),
    [
        (TETRAQUADRIC, "Z4"),
        ([[3, 3]], "Z3"),
        ([[1, 1, 0, 0], [0, 0, 0, 2], [0, 0, 2, 0], [1, 1, 2, 1]], "Z2"),
        ([[1, 1], [3, 0], [0, 3]], "Z3"),
        ([[5, 1]], "Z5"),  # the trace on the coordinates is that of the linear equation
    ],
)
def test_the_screen_loses_no_free_action(configuration, group):
    every = list(enumerate_actions(configuration, group))
    assert all(invariant_family(action.checked()).independent for action in every)
    free = [action for action in every if freeness(action).free]
    assert 0 < len(free) == sum(freeness(a).free for a in enumerate_actions(configuration, group, screened=True))


def test_orders_that_the_indices_allow():
    assert allowed_orders([[3], [3]]) == [3, 9]
    assert index_divisor([[2, 2, 2, 2]]) == 64  # half the Euler number; chi(N) = 4 chi(O(2)) is 128
    assert index_divisor(TETRAQUADRIC) % 16 == 0


def test_a_search_cut_short_says_so():
    search = search_free_actions([[2, 2, 2, 2]], "Z8xZ4", seconds=1e-6)
    assert not search.complete
    assert "Z8xZ4 is incomplete" in search.undecided
    with pytest.raises(Undecided, match="CPU seconds"):
        free_actions([[2, 2, 2, 2]], "Z8xZ4", seconds=1e-6)
    assert search_free_actions([[5]], "Z5", seconds=600).undecided is None


@pytest.mark.parametrize(
    ("geometry", "group", "error", "message"),
    [
        ([[5]], "Q8", OutOfScope, "cyclic groups and products of two"),
        ([[5]], "five", InputError, "not the name of a group"),
        ([[5]], "Z100000", InputError, "from 2 to 256"),
        ([[4]], "Z2", OutOfScope, "dimension 2"),
        ([[5], [1, 1]], "Z2", InputError, "rows of one length"),
        ([[2.5, 2.5]], "Z2", InputError, "whole numbers"),
    ],
)
def test_what_is_refused(geometry, group, error, message):
    with pytest.raises(error, match=message):
        free_actions(geometry, group)
