"""The encoding, the three models and their votes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cyscan.classifiers.batches import Actions, joined
from cyscan.classifiers.candidates import Candidates, exactly_free
from cyscan.classifiers.classifier import Classifier
from cyscan.classifiers.encoding import (
    ROOTS,
    ROWS,
    SLOTS,
    as_matrices,
    decode,
    encode,
    entry_features,
    extended,
    permuted,
    random_places,
)
from cyscan.classifiers.equivariant import graphs_of
from cyscan.classifiers.settings import Settings
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.quotients.actions import GroupAction

MATRICES = {
    "Z2": [[[2], [2], [2], [2]], [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 2, 0, 0], [1, 1, 1, 1, 2]]],
    "Z3": [[[1, 1, 1], [1, 1, 1], [1, 1, 1]], [[3, 0, 1], [0, 3, 1]]],
    "Z4": [[[2], [2], [2], [2]], [[2, 0, 0], [0, 1, 1], [0, 1, 1], [2, 1, 1]]],
    "Z2xZ2": [[[2], [2], [2], [2]], [[2, 0, 0], [0, 1, 1], [0, 1, 1], [2, 1, 1]]],
}
# A chain of 17 lines, closed by a P5.
CHAIN = np.eye(18, 19, dtype=int) + np.eye(18, 19, 1, dtype=int)
CHAIN[-1, [0, -1]] += 1
CHAIN[-1, 1] = 2


def stacked(actions):
    arrays = ([getattr(action, name)[None] for action in actions] for name in ("configuration", "images", "phases"))
    return Actions(actions[0].group, *map(joined, arrays))


def drawn(group, matrices=None, count=16):
    rng = np.random.default_rng(0)
    batches = [b for matrix in matrices or MATRICES[group] for b in Candidates(matrix, group).sample(count, rng)[0]]
    return stacked([batch.action(k) for batch in batches for k in range(len(batch))])


def untrained(group, model, **options):
    return Classifier.untrained(Settings.of(group, model, **options))


def assert_same(one, two):
    for name in ("configurations", "images", "phases"):
        np.testing.assert_array_equal(getattr(one, name), getattr(two, name))


@pytest.fixture(scope="module", params=MATRICES)
def actions(request):
    return drawn(request.param)


def test_the_matrix_is_the_papers():
    """Swap the two planes of the bicubic with a sign on one coordinate of each, and negate the equation."""
    images, phases = np.array([[3, 4, 5, 0, 1, 2, 6]]), np.array([[0, 0, 2, 0, 0, 2, 2]])
    expected = np.zeros((1, 1, 18, 18))
    expected[..., :2, 0], expected[..., 15, :6], expected[..., 17, 0] = 3, [4, 5, -6, 1, 2, -3], -1
    action = GroupAction(np.array([[3], [3]]), "Z2", images, phases, 4)
    np.testing.assert_array_equal(as_matrices(encode(stacked([action])), "Z2"), expected)


def test_the_encoding_is_lossless(actions):
    assert_same(decode(as_matrices(encode(actions), actions.group), actions.group), actions)


def test_a_permutation_carries_the_action_along(actions):
    places = random_places((len(actions), 2), "cpu", torch.Generator().manual_seed(0))
    matrices, expected = as_matrices(permuted(encode(actions), places), actions.group), []
    for index, own in enumerate(places.numpy()):
        action = actions.action(index)
        rows, columns = action.configuration.shape
        expected += [action.permuted(one[:rows].argsort(), one[ROWS : ROWS + columns].argsort()) for one in own]
    assert_same(decode(matrices.flatten(0, 1), actions.group), stacked(expected))


@pytest.mark.parametrize("group", ["Z4", "Z2xZ2"])
def test_the_models_also_read_the_square_or_the_product_of_the_generators(group):
    actions = drawn(group)
    read = decode(as_matrices(encode(extended(actions)), group), group)
    for action in map(read.action, range(len(read))):
        identity, roots = np.eye(action.images.shape[1]), np.exp(2j * np.pi * action.phases / action.level)
        *generators, last = (identity[images] * own[:, None] for images, own in zip(action.images, roots))
        np.testing.assert_allclose(last, generators[0] @ generators[-1], atol=1e-12)
    assert_same(replace(read, images=read.images[:, :-1], phases=read.phases[:, :-1]), actions)


def test_merged_attention_is_plain_attention(actions):
    classifier = untrained(actions.group, "mha", width=16)
    network, inputs = classifier.network.eval(), classifier.inputs(actions[::4])
    with torch.no_grad():
        network.layers[0].in_proj_weight *= 3  # so that the attention is far from uniform
        network.layers[0].in_proj_bias.normal_()
    plain, merged = network.plain(inputs), network(inputs)
    torch.testing.assert_close(merged, plain)
    weights = list(network.parameters())
    gradients = (torch.autograd.grad(odds.sum(), weights) for odds in (merged, plain))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(network.frozen()(inputs), plain)
    assert plain.std() > 1e-4


def test_the_frozen_perceptron_is_the_trained_one(actions):
    classifier = untrained(actions.group, "mlp")
    network, inputs = classifier.network.eval(), classifier.inputs(actions)
    with torch.no_grad():
        network.own.normal_()
    torch.testing.assert_close(network.frozen()(inputs), network(inputs))


def test_the_flags_say_which_symbols_stay_and_with_what_phase(actions):
    places, roots = random_places((len(actions), 1), "cpu"), ROOTS[actions.group]
    flags = entry_features(actions.group)[
        range(SLOTS), permuted(encode(actions), places).codes[:, 0].long(), -2 * roots :
    ]
    for counts, action in zip(flags.sum(2), map(actions.action, range(len(actions)))):
        kinds = action.phases * roots // action.level + roots * (action.images != range(action.images.shape[1]))
        assert counts.tolist() == [np.bincount(own, minlength=2 * roots).tolist() for own in kinds]


@pytest.mark.parametrize(
    ("group", "matrix"),
    [
        *((group, matrices[0]) for group, matrices in MATRICES.items()),
        ("Z2", [[1, 1], [1, 1], [1, 1], [1, 1], [1, 1]]),  # two lines can be swapped
        (
            "Z2",
            [[2, 0, 0], [2, 0, 0], [2, 0, 0], [0, 2, 2]],
        ),  # Enriques' involution of a K3 negates the form
    ],
)
def test_the_indices_of_the_generators_rule_out_most_actions_and_no_free_one(group, matrix):
    batches = list(Candidates(matrix, group))
    ruled_out = np.concatenate([graphs_of(batch).rows[:, 0, 0, -1] for batch in batches])
    free = np.concatenate(list(map(exactly_free, batches)))
    assert free.any()
    assert not ruled_out[free].any()
    assert ruled_out.mean() > 0.8 or CalabiYau.from_configuration(matrix).product


def test_an_involution_keeps_the_three_form_if_it_fixes_a_curve_and_not_if_a_surface():
    images = np.array([[3, 4, 5, 0, 1, 2, 6]])  # the planes of the bicubic are swapped, which fixes a diagonal plane
    swaps = [GroupAction(np.array([[3], [3]]), "Z2", images, np.array([[0] * 6 + [sign]]), 4) for sign in (0, 2)]
    assert graphs_of(stacked(swaps)).rows[:, 0, 0, -1].tolist() == [0, 1]  # a cubic curve in it, or all of it


def test_no_relabelling_change_of_basis_or_padding_affects_the_invariant_model(actions):
    classifier, rng, changed = untrained(actions.group, "equivariant"), np.random.default_rng(1), []
    for action in map(actions.action, range(len(actions))):
        action = action.permuted(*map(rng.permutation, action.configuration.shape))
        count, symbols = len(action.row_of), action.images.shape[1]
        old = np.append(np.lexsort([rng.random(count), action.row_of]), range(count, symbols))
        basis = rng.integers(action.level, size=symbols)
        scales = rng.integers(action.level, size=(len(action.images), len(action.configuration))) @ action.weights
        phases = (action.phases + basis - basis[action.images] + scales) % action.level
        changed.append(replace(action, images=old.argsort()[action.images[:, old]][::-1], phases=phases[::-1, old]))
    odds = classifier.network(classifier.inputs(actions))
    alone = torch.cat([classifier.network(classifier.inputs(stacked([action]))) for action in changed])
    torch.testing.assert_close(alone, odds)
    assert len(odds.round(decimals=4).unique()) > len(odds) / 4


@pytest.mark.parametrize("model", ["mlp", "mha"])
@pytest.mark.parametrize(("votes", "threshold"), [(41, 0.5), (40, 0.5), (41, 0.2), (1, 0.5)])
def test_stopping_early_changes_no_outcome(model, votes, threshold):
    classifier, actions = untrained("Z2", model, width=16), drawn("Z2", MATRICES["Z2"][1:], 64)
    last = [layer for layer in classifier.network.modules() if isinstance(layer, torch.nn.Linear)][-1]
    with torch.no_grad():  # so that the votes are divided
        last.bias[1] -= classifier.network.eval()(classifier.inputs(actions)).quantile(1 - threshold)
    actions = replace(actions, configurations=actions.configurations[:1])
    early, full = (classifier.vote(actions, votes, threshold, early) for early in (True, False))
    np.testing.assert_array_equal(full.kept, full.scores > threshold)
    np.testing.assert_array_equal(early.kept, full.kept)
    assert (full.cast == votes).all()
    assert votes == 1 or early.cast.min() < votes
    np.testing.assert_array_equal(classifier.vote(actions[5:9], votes, threshold).scores, early.scores[5:9])


def test_only_the_invariant_model_takes_a_large_matrix():
    large = drawn("Z2", [CHAIN], 1)
    assert 0 < untrained("Z2", "equivariant").vote(large).scores[0] < 1
    with pytest.raises(OutOfScope, match="the matrix is 18 x 19.*up to 15 x 18"):
        untrained("Z2", "mlp").vote(large)
    with pytest.raises(InputError, match="trained for Z3, not for Z2"):
        untrained("Z3", "equivariant").vote(large)
