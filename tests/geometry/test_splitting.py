import numpy as np
import pytest

from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.canonical import canonical_form
from cyscan.geometry.splitting import contractions, representations, splits

SCHOEN = [[1, 1], [3, 0], [0, 3]]
MATRICES = [[[5]], SCHOEN, [[3, 0, 1], [0, 3, 1]], [[1, 0, 1]] * 3 + [[0, 1, 1]] * 3, [[1, 1, 1]] * 3]


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_each_node_raises_the_euler_number_by_two_and_the_contraction_goes_back(matrix, dimension):
    euler = CalabiYau.from_configuration(matrix).euler
    for move in splits(matrix, dimension):
        assert CalabiYau.from_configuration(move.configuration).euler == euler + 2 * move.nodes
        back = next(contractions(move.configuration))
        assert (canonical_form(back.configuration), back.kind, back.nodes) == (
            canonical_form(matrix),
            move.kind,
            move.nodes,
        )


def test_the_three_kinds_are_told_apart():
    kinds = {canonical_form(move.configuration): move.kind for move in splits(SCHOEN)}
    assert kinds[canonical_form([[0, 1, 1], [1, 0, 1], [3, 0, 0], [0, 3, 0]])] == "ineffective"
    assert kinds[canonical_form([[0, 1, 1], [1, 1, 0], [3, 0, 0], [0, 3, 0]])] == "trivial"
    assert [(move.kind, move.nodes) for move in contractions(SCHOEN)] == [("effective", 81)]  # to the bicubic


def test_representations_are_one_manifold_each_once_and_nearest_first():
    found = list(representations(SCHOEN, 2))
    assert [r.depth for r in found] == sorted(r.depth for r in found)
    assert {r.depth for r in found} == {0, 1, 2}
    assert len({canonical_form(r.configuration) for r in found}) == len(found)
    manifolds = [CalabiYau.from_configuration(r.configuration) for r in found]
    assert {(manifold.h11, manifold.h21) for manifold in manifolds} == {(19, 19)}
    farthest = {r.configuration for r in representations(found[-1].configuration, 2, dimensions=())}
    assert canonical_form(SCHOEN) in farthest
    assert len(list(representations([[5]], 3))) == 1


def test_representations_take_exactly_the_moves_in_which_porteous_counts_no_node():
    for matrix in MATRICES + [r.configuration for start in MATRICES for r in representations(start, 2)]:
        moves = [*contractions(matrix), *(move for n in (1, 2, 3) for move in splits(matrix, n))]
        expected = {canonical_form(move.configuration) for move in moves if move.kind == "ineffective"}
        assert {r.configuration for r in representations(matrix, 1, (1, 2, 3)) if r.depth} == expected


def test_representations_are_streamed():
    stream = representations(SCHOEN, 20)
    assert [next(stream).depth for _ in range(2)] == [0, 1]
    with pytest.raises(InputError, match="depth"):
        representations(SCHOEN, -1)


def test_the_canonical_form_sees_through_relabelling_and_no_further():
    rng = np.random.default_rng(0)
    for _ in range(100):
        matrix = rng.choice([0, 0, 1, 1, 2, 3], size=rng.integers(1, 8, 2))
        assert canonical_form(rng.permutation(rng.permutation(matrix), axis=1)) == canonical_form(matrix)
    hexagon = np.eye(6, dtype=int) + np.roll(np.eye(6, dtype=int), 1, axis=0)
    triangles = np.kron(np.eye(2, dtype=int), 1 - np.eye(3, dtype=int))
    assert canonical_form(hexagon) != canonical_form(triangles)
