"""What is past a limit is refused quickly, what users bring is not, and no file runs code."""

import json
import subprocess
import sys
from unittest import mock

import pytest
from catalogs import past_limits

import cyscan
from cyscan.catalogs.cicy_lists import read_cicy_list
from cyscan.catalogs.kreuzer_skarke import read_polytopes, shipped_polytopes
from cyscan.catalogs.named_code import named_object
from cyscan.geometry import polytopes

CPU_SECONDS = 20  # for any one refusal; most take a hundredth of a second


def test_each_limit_under_a_cap_on_memory_and_time(tmp_path):
    done = subprocess.run([sys.executable, past_limits.__file__], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    outcomes = json.loads(done.stdout)
    for name, (_, expected) in past_limits.CASES.items():
        message, seconds = outcomes[name]
        assert message.startswith("refused: "), name
        assert expected in message, name
        assert len(message) < 300, name
        assert seconds < CPU_SECONDS, name


def test_too_many_triangulations_are_refused_before_they_are_made(monkeypatch):
    polytope = list(shipped_polytopes(5))[2000].polytope()  # it has two classes, and no symmetry
    monkeypatch.setattr(polytopes, "MAX_TRIANGULATIONS", 1)
    monkeypatch.setattr(polytope, "_triangulated", made := mock.Mock(wraps=polytope._triangulated))
    with pytest.raises(cyscan.OutOfScope, match="ask for a count"):
        polytope.varieties("all")
    assert made.call_count == 1


def test_the_largest_of_each_kind_is_within_the_limits():
    """The weights with the largest degree, and with the most monomials."""
    for weights, hodge in {"41,42,498,1162,1743": (491, 11), "1,1,12,28,42": (11, 491)}.items():
        manifold = cyscan.load_geometry(f"weights:{weights}")
        again = cyscan.load_geometry(manifold.to_json())
        assert (manifold.h11, manifold.h21) == (again.h11, again.h21) == hodge


def test_the_largest_entries_of_the_public_lists_are_within_the_limits(shared):
    *_, polytope = read_polytopes(str(shared / "data/ks/samples_h11_6_to_491.txt"))
    assert polytope.manifolds()[0].h11 == 491
    cicy = max(read_cicy_list(shared / "data/cicy/cicy3f.json.gz"), key=lambda r: sum(map(sum, r.configuration)))
    assert cicy.checked_manifold().ambient.coordinates == 36


@pytest.mark.parametrize(
    "name", ["os:getpid", "cyscan.scan.plan:os.getpid", "cyscan.scan.plan:Path", "cyscan.errors:located.__globals__"]
)
def test_a_job_cannot_name_pythons_own_functions(name):
    with pytest.raises(ImportError, match="standard library|private to Python"):
        named_object(name)


def test_a_network_from_the_standard_library_is_not_called():
    with pytest.raises(cyscan.InputError, match="standard library"):
        cyscan.fit_metric("quintic", network="operator:add", steps=1)


def test_a_location_cannot_be_a_chain_of_file_systems(tmp_path):
    with pytest.raises(cyscan.InputError, match="chain"):
        list(read_polytopes(f"reference://list::file://{tmp_path}/references.json"))
