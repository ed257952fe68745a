import json
import subprocess
import sys

import cyscan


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
    study = cyscan.run(job, tmp_path / "study", workers=1)
    rows, actions = study.table(), study.table("quotients")
    assert rows.status.tolist() == ["ok"] * 4 + ["skipped"] * 2
    assert rows.verdict.tolist()[:4] == ["free", "free", "none", "none"]
    assert list(zip(actions.group, actions.h21)) == [("Z3", 29), ("Z3xZ3", 11), ("Z3xZ3", 11)] * 2
    assert set(actions.id) == set(rows.id[:2])


def test_a_matrix_that_takes_too_long_is_undecided(tmp_path):
    job = {"geometries": {"list": ["tetraquadric"]}, "stages": {"quotients": {"seconds": 1e-6}}}
    (row,) = cyscan.run(job, tmp_path / "study", workers=1).table().itertuples()
    assert (row.status, row.verdict) == ("ok", "undecided")
    assert "limit" in row.undecided
