"""Stages that run on some rows only."""

import pytest
from scan.scanning import job_file, refusal

from cyscan.scan.plan import Plan

THREE = {"geometries": {"list": ["quintic", "bicubic", "tetraquadric"]}}


def test_a_stage_runs_where_its_condition_holds_and_so_does_what_only_it_needs(scan, calls):
    table = scan(THREE | {"stages": {"probes:second": {"where": "h11 == 2 or volume < 1"}}}).table()
    assert list(table.status) == ["ok"] * 3
    assert calls("first") == calls("second") == list(table.id[:2])
    assert list(table.total.fillna(0)) == pytest.approx([5 / 6 + 1, 3 + 2, 0])


def test_a_stage_does_not_run_where_one_that_it_needs_has_not(scan):
    table = scan(THREE | {"stages": {"probes:first": {"where": "h11 == 4"}, "probes:second": {}}}).table()
    assert list(table.total.notna()) == [False, False, True]


def test_a_condition_puts_the_stage_after_those_whose_columns_it_reads_and_fails_on_empty_ones(scan):
    stages = {"probes:kept": {"where": "size > 1"}, "probes:first": {"where": "h11 < 4"}}
    assert list(scan(THREE | {"stages": stages}).table().kept.notna()) == [False, True, False]


def test_a_condition_that_cannot_be_computed_fails_its_row(scan):
    table = scan(THREE | {"stages": {"probes:first": {"where": "h11 * 4611686018427387904 > 0"}}}).table()
    assert list(table.status) == ["ok", "failed", "failed"]
    assert "probes:first: where: cannot compute" in table.reason[1]


@pytest.mark.parametrize(
    ("stages", "gated"),
    [
        ({"metric": {"where": "h11==2"}}, ["sample", "metric"]),
        ({"metric": {"where": "h11 == 2"}, "sample": {}}, ["metric"]),
        ({"metric": {"where": "not nearly_singular"}}, ["metric"]),
        ({"spectrum": {"where": "sigma < 0.1"}}, ["spectrum"]),
        ({"metric": {"where": "verdict == 'free'"}, "quotients": {}}, ["sample", "metric"]),
    ],
)
def test_which_built_in_stages_get_a_condition(stages, gated):
    assert list(Plan.of(THREE | {"stages": stages}).gates) == gated


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("h11 == ", "is not an expression"),
        ("h12 == 2", "there is no column 'h12'"),
        ("h11", "is not a condition"),
        ("Sigma < 1", "sigma is not known before this stage"),
        ("status == 'ok'", "status is not known before this stage"),
        ("len(spectrum) > 1", "needs itself, through spectrum"),
        ("open('x')", "cannot use"),
        (True, "expected a condition"),
    ],
)
def test_a_bad_condition_is_refused(tmp_path, where, message):
    job = job_file(tmp_path, **THREE, stages={"metric": {"where": where}, "spectrum": {}})
    assert message in refusal("run", job, "--out", tmp_path / "study")


def test_a_survey_with_a_condition_has_short_shards_first_and_few_in_all():
    job = {"geometries": {"list": "bicubic"}, "kahler": {"grid": 10**6}, "stages": {"metric": {"where": "volume > 1"}}}
    sizes = [shard.size for shard in Plan.of(job).shards()]
    assert (sizes[0], sum(sizes)) == (1, 10**6)
    assert len(sizes) < 4000
