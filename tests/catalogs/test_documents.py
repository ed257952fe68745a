"""Job files, geometry files and options, as people save and type them."""

import json
import re

import pytest
from scan.scanning import ODD_NAME, command, refusal

from cyscan import InputError, load_geometry
from cyscan.catalogs.documents import read_document
from cyscan.cli.options import assignments, count, numbers
from cyscan.scan.plan import Plan

JOB = """name: survey
geometries:
  list: [bicubic, "weights:1,1,1,6,9"]
kahler:
  line: {from: [1, 0.5], to: [2, 1], count: 10}
stages:
  topology: {bundles: [[1, -1]]}
  sample: {points: 100000}
  metric: {preset: paper-toric, optimiser: adam, symmetry: false}
"""


def summary(path):
    plan = Plan.of(path)
    return plan.name, plan.description, plan.extent.keys


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    (path := tmp_path_factory.mktemp("clean") / "job.yaml").write_text(JOB)
    return summary(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("\n", "\r\n"), ("\n", "\r"), ("\n", "  \n\n"), (": ", ":\t"), ("name", "# é\n---\nname")],
        *[("100000", "1e5"), ("100000", "10^5"), ("100000", "100_000"), ("100000", "'100000'"), ("10}", "010}")],
        *[("0.5", "1/2"), ("0.5", "5*^-1"), ("-1", "−1"), ("[[1, -1]]", "{{1, -1}}"), ("false", "no")],
        *[("kahler", "Kähler"), ("metric", "Metric"), ("preset: paper-toric", "PRESET: Paper_Toric"), ("adam", "Adam")],
        *[("  sample", "  <<: {sample: {points: 1}}\n  sample"), ("\n  top", "\n  Top")],
    ],
    ids=ascii,
)
def test_a_job_however_it_is_typed(tmp_path, clean, old, new):
    (tmp_path / "job.yml").write_bytes(JOB.replace(old, new).encode())
    assert summary(tmp_path / "job.yml") == clean


def test_a_dot_that_may_separate_thousands_is_refused_in_a_count_only(tmp_path, clean):
    (path := tmp_path / "job.yaml").write_text(JOB.replace("[2, 1]", "[2.000, 1]"))
    assert summary(path) == clean
    path.write_text(JOB.replace("count: 10", "count: 10.000"))
    with pytest.raises(InputError, match="may mean 10 or 10000"):
        summary(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_job_from_windows(tmp_path, clean, encoding):
    (folder := tmp_path / ODD_NAME).mkdir()
    (folder / "job.yaml").write_bytes(JOB.encode(encoding))
    (folder / "JOB.JSON").write_bytes(json.dumps(read_document(folder / "job.yaml")).encode(encoding))
    assert summary(folder / "job.yaml") == summary(folder / "JOB.JSON") == clean


def test_lists_with_a_space_after_the_colon():
    keys = {"geometries": {"list": [{"weights": [1, 1, 1, 6, 9]}]}, "stages": ["topology", {"sample": {"points": 9}}]}
    plan = Plan.of(keys)
    assert (plan.extent.sample[0].members()[0][0]().h21, plan.options["sample"]["points"]) == (272, 9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("100000", "100,000", "line 8: 000 stands where a key should; a comma ends a value"),
        ("100000", "100 000", "write it without separators"),
        ("100000", "1.5", "fractional part"),
        ("100000", "0x10", "expected a number"),
        ("[1, -1]", "[1 -1]", "a list has commas"),
        ("0.5", ".nan", "expected a number"),
        ("0.5", "1e999", "finite"),
        ("0.5", "2i", "expected a real number"),
        ("points: ", "points:", "put a space after the colon"),
        ("name", "My survey\nname", "a title needs a #"),
        ("name: survey", "name: a\nName: b", "'name' is given twice"),
        ("  sample", "  Topology:\n  sample", "'topology' is given twice"),
        ("kahler", "---\nkahler", "line 4: a second document"),
        ("survey", '"\\psi"', "single quotes"),
        ("survey", "*survey", "quote text that starts with *"),
        ("survey", "\udce9", "save the file as UTF-8"),
        ('"', "", 'quote "weights:1,1,1,6,9"'),
        ("from", "form", "kahler.line: unknown key 'form'; did you mean 'from'?"),
        ("points", "were", "did you mean 'where'?"),
        ("adam", "adamw", "optimiser: unknown value 'adamw'; did you mean 'adam'?"),
        ("symmetry: false", "weights: {rici: 1}", "weights.rici: unknown value 'rici'; did you mean 'ricci'?"),
        ("symmetry: false", "start: {kahler: {gird: 1}}", "start.kahler: unknown key 'gird'; did you mean 'grid'?"),
        ("weights", "wieghts", "did you mean 'weights'?"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, old, new, message):
    (tmp_path / "job.yaml").write_bytes(JOB.replace(old, new).encode(errors="surrogateescape"))
    with pytest.raises(InputError, match=re.escape(message)):
        Plan.of(tmp_path / "job.yaml")


@pytest.mark.parametrize(
    "text",
    ["{{3,0,1},{0,3,1}}", "[[3 0 1]\n [0. 3. 1.]]", "((3,0,1),(0,3,1),)", "[3\x1d0 1; 0 3 1]", "[P3|3 0 1; P3|0 3 1]"],
)
def test_a_matrix_in_any_brackets(tmp_path, text):
    assert load_geometry(text).key == load_geometry("Tian Yau").key


@pytest.mark.parametrize(
    ("text", "message"),
    [("[3,3]", "rows of"), ("[[3],[3.5]]", "rows of"), ("[[2,3],[2,3]]", "first column"), ("[3|5]", "needs 4")],
)
def test_an_unclear_matrix(text, message):
    assert message in refusal("describe", text)


def test_a_file_of_mathematicas_lists(tmp_path):
    (tmp_path / "a.m").write_text("{{3, 0, 1},\n {0, 3, 1}}")
    (tmp_path / "b.yaml").write_text("Ambient: {3, 3}\nconfiguration: {{3,0,1},{0,3,1}}\nKahler-Moduli: {1, 1}")
    assert {load_geometry(tmp_path / name).key for name in ("a.m", "b.yaml")} == {load_geometry("tian-yau").key}


@pytest.mark.parametrize("text", ["1,-2", "1 -2", "[1, −2]", "{2/2, -2e0}", "O(1,-2)", "(1 -2)", "(1),(-sqrt(4))"])
def test_lists_on_the_command_line(text):
    assert numbers(text, "--hym") == [1, -2]


@pytest.mark.parametrize("text", ["", "1,,2", "1,2,", "1;2", "1, 2 3", "1, 2 -3", "[1, 2", "inf", "1,2i"])
def test_unclear_lists_on_the_command_line(text):
    with pytest.raises(InputError, match="--kahler: expected"):
        numbers(text, "--kahler")


def test_counts_and_parameters_on_the_command_line():
    assert set(map(count, ["100000", "1e5", "10^5", "10**5", "100_000", "1*^5"])) == {100_000}
    assert assignments(["a = 1/2 - 2 I", "b=(1+sqrt(4))"]) == {"a": 0.5 - 2j, "b": 3}
    for text in ("1.5", "nan", "1e999", "50,000", "50.000"):
        assert "expected a whole number" in command("sample", "quintic", "--points", text).err
    assert "expected a number" in refusal("describe", "dwork-quintic", "--set", "psi=1 2")
    assert "given twice" in refusal("describe", "dwork-quintic", "--set", "psi=1", "--set", "psi=2")
