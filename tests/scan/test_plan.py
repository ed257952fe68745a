"""Jobs that are refused, and how the others are cut."""

import pytest
from scan.scanning import command, job_file

from cyscan.scan.plan import Plan

QUINTIC = "geometries: {list: quintic}\n"
FERMAT = "x0^4 + x1^4 + x2^4 + x3^4 + x4^4"
DOUBLED = [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 2, 0], [0, 0, 0, 2], [-2, -2, -2, -2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUINTIC + "kaehler: tip", "unknown key 'kaehler'; did you mean 'kahler'?"),
        ("geometries: {kreuzer_skarke: {h11: 2, limt: 3}}", "geometries.kreuzer_skarke: unknown key 'limt'"),
        (QUINTIC + "stages: {metric: {step: 5}}", "stages: metric: unknown key 'step'; did you mean 'steps'?"),
        (QUINTIC + "stages: [metrik]", "stages: unknown stage 'metrik'; did you mean 'metric'?"),
        (QUINTIC + "stages: {metric: {}, sample: {points: 10}}", "stages: sample: checking a metric takes"),
        (QUINTIC + "seed: 1\nseed: 2", "line 3: the key 'seed' is given twice"),
        (QUINTIC + "kahler:\n\tgrid: 3", "not tabs"),
        (QUINTIC + "kahler: {grid: 0}", "kahler.grid: should be greater than or equal to 1"),
        (QUINTIC + "kahler: {grid: 2, random: 2}", "not grid and random"),
        (QUINTIC + "kahler: {mesh: [[1, 2, 100000], [1, 2, 100000]]}", "more than the limit"),
        (QUINTIC + "kahler: {points: [1, -1]}", "kahler.points[1]: quintic: the Kahler class [-1.0] is outside"),
        (QUINTIC + "kahler: {points: [[1, 1]]}", "kahler.points[0]: quintic: the Kahler class needs 1 number"),
        (QUINTIC + "complex_structure: {parameter: psi, values: 1}", "no polynomial has the parameter 'psi'"),
        ("geometries: {list: fermat-quintic}\ncomplex_structure: {random: 2}", "its polynomials are given"),
        ("geometries: {list: [quintic, quintik]}", "geometries: list[1]: quintik: neither a file nor a built-in"),
        (
            f"geometries: {{list: [{{polytope: {{vertices: {DOUBLED}, lattice: N}}}}]}}",
            "list[0]: polytope: the polytope is not reflexive",
        ),
        (f"geometries: {{list: [{{ambient: 4, polynomials: '{FERMAT}'}}]}}", "the Calabi-Yau condition needs 5"),
        ("geometries: {kreuzer_skarke: {h11: 6}}", "give h11 from 1 to 5"),
        ("geometries: {kreuzer_skarke: {h11: 1, h21: 2}}", "nothing in the list matches"),
        ("geometries: {kreuzer_skarke: {file: absent.txt}}", "absent.txt: no such file"),
        ("", "the file is empty"),
        ("quintic", "expected keys and values"),
        (QUINTIC + "stages: ['this:s']", "standard library"),
        (QUINTIC + "stages: ['pytest.__main__:stage']", "importing would start"),
        ("!!python/object/apply:os.getcwd []", "are not read"),
        (QUINTIC + "stages: ['probes:absent']", "cannot load the stage 'probes:absent'"),
        (QUINTIC + "stages: ['broken:stage']", "NameError"),
        (QUINTIC + "stages: ['probes:np']", "is not a cyscan.Stage"),
        (QUINTIC + "stages: ['__main__:stage']", "move it into a module"),
        (QUINTIC + "stages: ['probes:clash']", "already a column 'volume'"),
        (QUINTIC + "stages: ['probes:circle']", "needs itself"),
        (QUINTIC + "stages: {'probes:curves': {powder: 2}}", "unknown key 'powder'; did you mean 'power'?"),
        (QUINTIC + "stages: {'probes:curves': {power: 1e999}}", "probes:curves: Out of range float"),
    ],
)
def test_a_bad_job_gets_one_line_before_anything_starts(tmp_path, text, message):
    job = job_file(tmp_path).with_suffix(".yaml")
    job.write_text(text)
    (tmp_path / "broken.py").write_text("print('loading')\nundefined_name\n" * ("broken" in text))
    result = command("run", job, "--out", tmp_path / "study", "--json")
    assert (result.status, result.out) == (2, "")
    (line,) = result.err.removeprefix("loading\n").splitlines()
    assert line.startswith(f"error: {job}: ")
    assert message in line
    assert not (tmp_path / "study").exists()


def test_each_job_gets_the_module_beside_it(tmp_path):
    for column in ("first", "second"):
        job = job_file(tmp_path / column, geometries={"list": "quintic"}, stages=["mine:stage"])
        source = f"import cyscan\nstage = cyscan.Stage(lambda row: {{}}, {{{column!r}: int}})"
        job.with_name("mine.py").write_text(source)
        assert column in Plan.of(job).tables["main"]


@pytest.mark.parametrize(("h11", "geometries", "points"), [(4, 1197, 1), (3, 244, 100), (1, 5, 20_000)])
def test_shards_hold_every_row_once(h11, geometries, points):
    plan = Plan.of({"geometries": {"kreuzer_skarke": {"h11": h11}}, "kahler": {"grid": points}})
    shards = list(plan.shards())
    rows = [(entry.source, index) for shard in shards for entry in shard.entries for index in shard.kahler]
    assert len(rows) == len(set(rows)) == geometries * points == plan.extent.rows
    assert [shard.index for shard in shards] == list(range(plan.extent.shards))
    assert plan.extent.shards > 1
