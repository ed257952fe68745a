import json
import subprocess
import sys

import numpy as np
import pytest
from scan.scanning import scan_here

from cyscan.cli.quotients import quotients
from cyscan.errors import InputError


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "cyscan", "quotients", *map(str, arguments)], capture_output=True, text=True
    )


def test_the_command_finds_the_quintics_quotients_and_checks_its_own_output(tmp_path):
    found = command("quintic", "--json").stdout
    assert [(q["group"], q["smooth"], q["h11"], q["h21"]) for q in json.loads(found)] == [
        ("Z5", True, 1, 21),
        ("Z5xZ5", True, 1, 5),
    ]
    (tmp_path / "actions.json").write_text(found)
    assert [q["h21"] for q in json.loads(command("--check", tmp_path / "actions.json", "--json").stdout)] == [21, 5]


def test_the_command_checks_a_mathematica_list_and_says_what_it_could_not_read(tmp_path, capsys):
    g = json.dumps(np.kron(np.eye(4, dtype=int), [[1, 1], [1, -1]]).tolist()).replace("[", "{").replace("]", "}")
    entries = ",".join(f'{{{{2, 1}}, "Z2", {{{g}}}, {{{{{{{r}}}}}}}}}' for r in ("Sqrt[2]^8", 1))
    (tmp_path / "list.m").write_text("{{Num -> 9, Conf -> {{2},{2},{2},{2}}, Symmetries -> {" + entries + "}}}")
    with pytest.raises(InputError, match="1 of 2 entries .* symmetry 2: generator 1"):
        quotients(check=tmp_path / "list.m", as_json=True)
    assert [(q["cicy"], q["free"], q["h21"]) for q in json.loads(capsys.readouterr().out)] == [(9, True, 36)]


def test_the_command_never_passes_off_a_part_as_the_whole():
    cut = command("tetraquadric", "--seconds", "1e-6")
    assert (cut.returncode, cut.stdout) == (1, "")
    assert "incomplete" in cut.stderr
    assert command("quintic", "--group", "Q8").returncode == 2


def test_a_scan_lists_each_rows_actions_and_skips_what_is_no_cicy(tmp_path):
    job = {
        "geometries": {"list": ["bicubic", "[[2],[4]]", "ks:2:7"]},
        "kahler": {"grid": 2},
        "stages": {"quotients": {"groups": ["z3", "Z3 x Z3"]}},
    }
    study = scan_here(job, tmp_path / "study")
    rows, actions = study.table(), study.table("quotients")
    assert rows.status.tolist() == ["ok"] * 4 + ["skipped"] * 2
    assert rows.verdict.tolist()[:4] == ["free", "free", "none", "none"]
    assert list(zip(actions.group, actions.h21)) == [("Z3", 29), ("Z3xZ3", 11), ("Z3xZ3", 11)] * 2
    assert set(actions.id) == set(rows.id[:2])


def test_a_matrix_that_takes_too_long_is_undecided(tmp_path):
    job = {"geometries": {"list": ["tetraquadric"]}, "stages": {"quotients": {"seconds": 1e-6}}}
    (row,) = scan_here(job, tmp_path / "study").table().itertuples()
    assert (row.status, row.verdict) == ("ok", "undecided")
    assert "limit" in row.undecided


def test_the_command_says_that_it_did_not_use_given_equations(capsys):
    for geometry, noted in (("quintic", False), ("fermat-quintic", True)):
        quotients(geometry, "Z5")
        assert ("need not preserve" in capsys.readouterr().err) == noted
