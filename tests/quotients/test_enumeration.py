import contextlib
import itertools

import numpy as np
import pytest

from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.splitting import representations
from cyscan.quotients.actions import GroupAction
from cyscan.quotients.budget import Undecided
from cyscan.quotients.enumeration import enumerate_actions, equivalent
from cyscan.quotients.family import invariant_family
from cyscan.quotients.freeness import freeness
from cyscan.quotients.indices import allowed_orders, allows, euler_allows, index_divisor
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


@pytest.mark.parametrize(("matrix", "group"), [(TETRAQUADRIC, "Z2"), (TETRAQUADRIC, "Z4"), ([[2], [4]], "Z2xZ2")])
def test_any_monomial_action_is_in_exactly_one_class(matrix, group):
    configuration, rng = np.array(matrix), np.random.default_rng(0)
    classes = [(action, invariant_family(action).dimension) for action in enumerate_actions(configuration, group)]

    def random_generator():
        if len(matrix) == 2:
            return [*rng.permutation(2), *2 + (np.arange(4) ^ rng.integers(4)), 6]
        return [*np.concatenate([2 * row + rng.permutation(2) for row in rng.permutation(4)]), 8]

    checked = 0
    while checked < 8:
        images = np.array([random_generator() for _ in range(group.count("Z"))])
        with contextlib.suppress(InputError):
            action = GroupAction(configuration, group, images, rng.integers(2, size=images.shape), 2).checked()
            if (family := invariant_family(action)).independent:
                action = action.permuted(rng.permutation(len(matrix)), [0])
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


def test_the_classes_do_not_depend_on_the_order_of_rows_and_columns():
    configuration, rng = np.array([[1, 0, 1]] * 3 + [[0, 1, 1]] * 3), np.random.default_rng(0)
    for group in ("Z2", "Z4", "Z6"):
        first = free_actions(configuration, group)
        second = free_actions(rng.permutation(rng.permutation(configuration), axis=1), group)
        matches = [(a, b) for a in first for b in second if equivalent(a.action, b.action)]
        assert 0 < len(first) == len(second) == len(matches)
        assert all((a.smooth, a.h11, a.h21) == (b.smooth, b.h11, b.h21) for a, b in matches)


def test_without_distinct_the_same_classes_come_with_repeats():
    classes, repeated = (list(enumerate_actions([[3], [3]], "Z2", distinct=flag)) for flag in (True, False))
    matches = np.array([[equivalent(action, other) for other in classes] for action in repeated])
    assert len(repeated) > len(classes)
    assert (matches.sum(1) == 1).all()
    assert matches.any(0).all()


def test_orders_that_the_indices_allow():
    assert allowed_orders([[3], [3]]) == [3, 9]
    assert index_divisor([[2, 2, 2, 2]]) == 64  # half the Euler number; chi(N) = 4 chi(O(2)) is 128
    assert index_divisor(TETRAQUADRIC) % 16 == 0


def test_the_indices_change_with_the_representation(cicys):
    """CICY 384 has a free Z2 one split away from a matrix whose indices forbid it."""
    assert not allows(cicys[384], ["Z2"])
    assert euler_allows(-16, ["Z2"])
    assert not euler_allows(-16, ["Z3", "Z4xZ4"])
    assert any(
        next(enumerate_actions(r.configuration, "Z2", screened=True), None) for r in representations(cicys[384], 1)
    )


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
