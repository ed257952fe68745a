"""Exact verdicts against a search for fixed points in floating point, which shares no code with them."""

import contextlib
import itertools
import os
from dataclasses import replace

import numpy as np
import pytest
from quotients.test_dense import conjugated

from cyscan.errors import InputError
from cyscan.quotients.action_files import action_from_matrices
from cyscan.quotients.characters import character_index
from cyscan.quotients.enumeration import enumerate_actions
from cyscan.quotients.family import invariant_family
from cyscan.quotients.freeness import are_free, freeness

COUNT = int(os.environ.get("CYSCAN_CHECKED_ACTIONS", 60))
CASES = [
    ([[2], [2], [2], [2]], ["Z2", "Z4", "Z2xZ2"]),
    ([[1, 1]] * 5, ["Z2", "Z5", "Z2xZ2"]),
    ([[2, 2, 2, 2]], ["Z2", "Z4", "Z2xZ2"]),
    ([[0, 2], [1, 1], [1, 1], [1, 1], [1, 1]], ["Z2", "Z2xZ2"]),
    ([[0, 2], [2, 0], [2, 2]], ["Z2", "Z4", "Z2xZ2"]),
    ([[1, 0, 1]] * 3 + [[0, 1, 1]] * 3, ["Z2", "Z3", "Z4", "Z6"]),
    ([[1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 2, 0, 0], [1, 1, 1, 1, 2]], ["Z2"]),
    ([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [1, 1, 1, 1, 2, 2]], ["Z2", "Z4", "Z2xZ2"]),
    ([[1, 1, 0, 0, 0, 0], [1, 0, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1]], ["Z2"]),
    ([[0, 0, 2], [0, 0, 2], [1, 1, 1], [1, 1, 1]], ["Z2"]),
    ([[0, 0, 2], [2, 0, 0], [0, 2, 0], [1, 2, 1]], ["Z2"]),
    ([[1, 1, 1]] * 3, ["Z3", "Z3xZ3"]),
    ([[3, 0, 1], [0, 3, 1]], ["Z3"]),
    ([[0, 1, 1], [1, 1, 0], [1, 0, 1]] * 2, ["Z4"]),
]


def one_sign_away(action):
    for place in np.ndindex(action.phases.shape):
        phases = 2 * action.phases
        phases[place] += action.level
        with contextlib.suppress(InputError):  # the sign may change the group
            other = replace(action, phases=phases % (2 * action.level), level=2 * action.level).checked()
            if invariant_family(other).independent:
                yield other


@pytest.fixture(scope="module")
def pools(request):
    """Actions that pass the screen, their neighbours by one sign, and any others. A long run takes the whole list."""
    pairs = [(matrix, group) for matrix, groups in CASES for group in groups]
    others = [action for pair in pairs[::3] for action in itertools.islice(enumerate_actions(*pair), COUNT // 20)]
    if COUNT > 100:
        pairs = itertools.product(request.getfixturevalue("cicys").values(), ["Z2", "Z3", "Z4", "Z5", "Z2xZ2", "Z3xZ3"])
    screened = [action for pair in pairs for action in enumerate_actions(*pair, screened=True)]
    return screened, [other for action in screened[::3] for other in one_sign_away(action)], others


def shuffled(action, rng):
    return action.permuted(*map(rng.permutation, action.configuration.shape))


def projectors(g, blocks):
    """For each fixed component of g, a matrix whose image is a slice through it."""
    choices, done = [], set()
    for first, block in enumerate(blocks):
        if first in done:
            continue
        powers = [np.eye(len(g))[:, block]]
        while not abs((step := g @ powers[-1])[block]).sum() > 0.5:
            powers.append(step)
        done.update(k for k, other in enumerate(blocks) if abs(sum(powers)[other]).sum() > 0.5)
        values, vectors = np.linalg.eig(step[block])
        spaces = [vectors[:, abs(values - value) < 1e-6] for value in set(values.round(7).tolist())]
        choices.append([sum(powers) @ space @ np.linalg.pinv(space) @ powers[0].T for space in spaces])
    return np.array([sum(choice) for choice in itertools.product(*choices)])


def has_fixed_point(action, seed):
    """Gauss-Newton from random starts on every fixed component of every element, for a random invariant member."""
    rng, polynomials = np.random.default_rng(seed), invariant_family(action).random_polynomials(seed)
    blocks = np.split(np.arange(action.configuration.sum()), action.configuration.sum(1).cumsum()[:-1])
    in_block = np.array([np.isin(np.arange(action.configuration.sum()), block) for block in blocks], float)
    generators, _ = action.matrices()
    exponents = itertools.product(range(action.order), repeat=len(generators))
    slices = {}
    for powers in exponents:
        g = np.linalg.multi_dot([*map(np.linalg.matrix_power, generators, powers), np.eye(len(generators[0]))])
        if not all(np.allclose(g[block][:, block], g[block[0], block[0]] * np.eye(len(block))) for block in blocks) or (
            abs(g.diagonal()).min() < 0.5
        ):
            slices.update({(np.round(p, 6) + 0).tobytes(): p for p in projectors(g, blocks)})
    slices = np.repeat(list(slices.values()), 4, axis=0)
    x = np.einsum("sij,sj->si", slices, rng.normal(size=(*slices.shape[:2], 2)) @ [1, 1j])
    for _ in range(40):
        x = x / np.sqrt(abs(x) ** 2 @ in_block.T @ in_block)
        safe = np.where(abs(x) < 1e-100, 1e-100, x)
        terms = [np.exp(np.log(safe) @ p.exponents.T) * p.coefficients for p in polynomials]
        values = np.stack([t.sum(1) for t in terms], axis=1)
        if abs(values).max(1).min() < 1e-10:
            return True
        jacobian = np.stack([t @ p.exponents / safe for t, p in zip(terms, polynomials)], axis=1)
        system = np.concatenate([jacobian, x.conj()[:, None] * in_block], axis=1) @ slices  # steps keep the norms
        adjoint = system.conj().swapaxes(1, 2)
        step = np.linalg.solve(
            adjoint @ system + 1e-9 * np.eye(x.shape[1]), adjoint[..., : len(terms)] @ values[..., None]
        )
        x = (slices @ (x[..., None] - step))[..., 0]
        x = np.einsum("sij,sj->si", slices, x)
    return False


def test_verdicts_agree_with_solving_for_fixed_points(pools):
    rng, tally = np.random.default_rng(0), np.zeros((3, 2), int)
    unused = [list(rng.permutation(len(pool))) for pool in pools]
    for seed in range(COUNT):
        kind = (0, 0, 0, 1, 1, 1, 1, 1, 2, 2)[seed % 10]
        action = pools[kind][unused[kind].pop()]
        free, relabelled = freeness(action).free, shuffled(action, rng)
        assert freeness(relabelled).free is free
        assert has_fixed_point(relabelled, seed) is not free, relabelled.to_json()
        tally[kind, int(free)] += 1
    print(f"pools of {list(map(len, pools))}; with fixed points and free, from each: {tally.tolist()}")
    assert tally.sum(0).min() > COUNT // 8


def test_a_member_can_have_fixed_points_that_no_single_element_forces(pools):
    hard = [action for action in pools[0] if not freeness(action).free]
    assert hard
    for action in hard:
        assert freeness(action).rests_on.startswith("evidence")
        assert has_fixed_point(action, 0)
    assert freeness(conjugated(hard[0])).rests_on.startswith("evidence")


def test_batches_give_the_single_verdicts(pools):
    rng = np.random.default_rng(1)
    actions = [action for pool in pools for action in pool if action.order in (2, 3, 5)]
    expected = [freeness(action).free for action in actions]
    assert are_free(actions).tolist() == are_free([shuffled(action, rng) for action in actions]).tolist() == expected
    with pytest.raises(InputError, match="prime order"):
        are_free([next(action for action in pools[0] if action.order == 4)])


def test_the_witness_is_the_line_that_an_involution_of_the_quintic_contains():
    witness = freeness(action_from_matrices([[5]], "Z2", [np.diag([1, 1, -1, -1, -1])], [[[-1]]])).witness
    assert (witness.word, witness.eigenvalues, witness.dimensions) == ((0,), (1,), (1,))


def test_the_character_valued_index_vanishes_on_free_actions(pools):
    for action in pools[0]:
        if freeness(action).free:
            for element, degree in itertools.product(range(1, action.order), (-1, 2)):
                assert character_index(action, element, [degree] * len(action.configuration))[0] == []


def test_the_character_valued_index_is_the_trace_on_sections():
    action = action_from_matrices([[5]], "Z2", [np.diag([1, 1, 1, 1, -1])], [[[1]]])
    assert character_index(action, 0, [5])[0] == [125]
    assert character_index(action, 1, [1])[0] == [4 - 1]
    assert character_index(action, 1, [0])[0] == [2]  # a reflection turns the sign of the three-form
    swap = np.roll(np.eye(6), 3, axis=0)
    exchange = action_from_matrices([[3], [3]], "Z2", [swap], [[[1]]])
    assert character_index(exchange, 1, [1, 1])[0] == [6 - 3]
    with pytest.raises(InputError, match="equal on rows"):
        character_index(exchange, 1, [1, 0])
