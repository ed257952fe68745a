"""A larger job in the same study computes only what is new, and gives the tables that it would give afresh."""

import itertools
import json

import pytest
from scan.scanning import assert_same_tables, interrupt_after, job_file, refusal

import cyscan
from cyscan.scan import plan, revision

FIRST, BOTH = ["probes:first"], ["probes:first", "probes:second"]
TWO = {"list": ["bicubic", "[[2],[4]]"]}
BASE = {"geometries": TWO, "kahler": {"grid": 3}, "stages": FIRST}
CICYS = {
    "1": {"matrix": [[5]]},
    "2": {"matrix": [[3], [3, 1]]},
    "3": {"matrix": [[2], [4]]},
    "4": {"matrix": [[3], [3]]},
}


def polytopes(**keys):
    return {"geometries": {"kreuzer_skarke": {"h11": 3, "h21": 69, **keys}}, "kahler": "tip"}


def cicys(**keys):
    return {"geometries": {"cicy": {"file": "cicys.json", **keys}}, "kahler": "tip"}


def line(count):
    return {"kahler": {"line": {"from": [1, 0.7], "to": [2.3, 1], "count": count}}}


def second_where(condition):
    return {"stages": {"probes:first": {}, "probes:second": {"where": condition}}}


@pytest.fixture(autouse=True)
def small_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "SHARD_ROWS", 4)
    (tmp_path / "cicys.json").write_text(json.dumps(CICYS))


GROWTH = {
    "stage": ({}, {"stages": BOTH}),
    "stage in front": ({}, {"stages": ["topology", *FIRST]}),
    "geometries, in another order": ({}, {"geometries": {"list": ["[[2],[4]]", "quintic", "bicubic"]}}),
    "members": ({}, {"complex_structure": {"random": 2}}),
    "grid": ({}, {"kahler": {"grid": 9}}),
    "tip to grid": ({"kahler": {}}, {}),
    "line": (line(4), line(10)),
    "mesh": ({"kahler": {"mesh": [[-1, 2, 2], [1, 2, 2]]}}, {"kahler": {"mesh": [[-1, 2, 4], [1, 2, 3]]}}),
    "slopes": ({"kahler": {"slope_zero": [[1, 1]]}}, {"kahler": {"slope_zero": [[1, -2], [1, 1]]}}),
    "limit": (polytopes(limit=3), polytopes(limit=6)),
    "triangulations": (polytopes(), polytopes(triangulations="all")),
    "representations": (cicys(), cicys(representations={"depth": 1})),
    "groups": (cicys(allowing="Z5"), cicys(allowing="any")),
    "where": (second_where("h21 == 83"), second_where("h21 > 0")),
    "everything": ({}, {"geometries": {"list": ["schoen", *TWO["list"]]}, "kahler": {"grid": 5}, "stages": BOTH}),
}


@pytest.mark.parametrize(("small", "large"), GROWTH.values(), ids=GROWTH)
def test_a_larger_job_computes_only_what_is_new(scan, calls, small, large):
    def ran():
        return [(stage, row) for stage in ("first", "second") for row in calls(stage)]

    scan(BASE | small)
    before, extended = ran(), scan(BASE | large)
    added, afresh = ran(), scan(BASE | large, "afresh")
    assert_same_tables(extended, afresh)
    assert sorted(before + added) == sorted(ran())
    assert not (extended.store.folder / "earlier").exists()


def test_rows_that_stay_the_same_need_no_manifold_and_whole_shards_stay_in_place(scan, monkeypatch):
    path = scan(BASE | polytopes(limit=6)).store.shard_path(0)
    written, built, triangulate = path.stat().st_mtime_ns, [], cyscan.CalabiYau.from_polytope
    monkeypatch.setattr(cyscan.CalabiYau, "from_polytope", lambda *given: built.append(1) or triangulate(*given))
    assert len(scan(BASE | polytopes(limit=7)).table()) == 7
    assert (len(built), path.stat().st_mtime_ns) == (1, written)


def test_later_stages_get_the_points_and_the_metric_of_earlier_jobs(scan):
    def job(*names):
        stages = {"sample": {"points": 2000}, "metric": {"steps": 20}, "probes:weights": {}}
        return {"geometries": {"list": "quintic"}, "stages": {name: stages[name] for name in names}}

    sampled, fitted = (scan(job(*names)).table() for names in (["sample"], ["sample", "metric"]))
    study = scan(job("sample", "metric", "probes:weights"))
    (row,) = study.table().itertuples()
    assert (row.sample_cpu_seconds, row.fit_cpu_seconds) == (sampled.sample_cpu_seconds[0], fitted.fit_cpu_seconds[0])
    assert row.weights == [study.points(row.id).weight.sum(), row.sigma]
    assert row.volume_ratio != sampled.volume_ratio[0]
    assert scan(job("sample"), replace=True).table().equals(sampled)


def test_an_interrupted_extension_can_be_extended_and_the_rows_from_before_can_be_read(scan, calls, tmp_path):
    opened = scan(BASE)
    before, lazy = opened.table(), opened.dask()
    with pytest.raises(KeyboardInterrupt):
        scan(BASE | {"stages": BOTH}, watch=interrupt_after(8))
    assert str(earlier := tmp_path / "study/earlier/1") in cyscan.open_study(tmp_path / "study").store.unfinished()
    assert cyscan.open_study(earlier).table().equals(before)
    largest = BASE | {"stages": BOTH, "kahler": {"grid": 6}}
    extended = scan(largest)
    assert len(ran := calls("first")) == len(set(ran)) == 12
    assert_same_tables(extended, scan(largest, "afresh"))
    with pytest.raises(cyscan.CyscanError, match="open it again"):
        lazy.compute()


def test_a_run_that_is_cut_off_while_it_sets_shards_aside_loses_nothing(scan, calls, monkeypatch):
    larger, remove = BASE | {"stages": BOTH}, revision.remove_file
    afresh = scan(larger, "afresh")
    for steps in itertools.count():
        scan(BASE, f"study-{steps}")
        calls("first")
        cut = interrupt_after(steps)
        with monkeypatch.context() as patch:
            patch.setattr(revision, "remove_file", lambda file, cut=cut: (cut(file), remove(file)))
            try:
                scan(larger, f"study-{steps}")
                break
            except KeyboardInterrupt:
                pass
        assert_same_tables(scan(larger, f"study-{steps}"), afresh)
        assert not calls("first")
    assert steps >= 4


CONTRADICTIONS = [
    ({}, {"seed": 1}, "seed was 0 and is now 1"),
    ({}, {"kahler": {"grid": 2}}, "kahler was {grid: 3} and is now {grid: 2}, which lacks point 2 of the grid"),
    ({}, {"kahler": {"grid": 4, "margin": 0.5}}, "lacks point 1 of the grid with margin 0.33"),
    (line(3), line(4), "which lacks the point [1.65, 0.85]"),
    ({"kahler": {}, "geometries": {"list": [{"ambient": 4, "kahler_moduli": 2}]}}, {"kahler": "tip"}, "own class"),
    ({"stages": BOTH}, {"stages": FIRST}, "stages.probes:second is in the study and not in the job"),
    ({}, {"stages": {"probes:first": {"factor": 2}}}, "stages.probes:first.factor was not given and is now 2"),
    ({"stages": ["probes:regional"]}, {"kahler": {"grid": 4}}, "stages.probes:regional.depends was 3 and is now 4"),
    ({}, {"geometries": {"list": ["bicubic", "quintic"]}}, "the job lacks the study's [[2],[4]] with seed 0"),
    (polytopes(limit=2, triangulations=2), polytopes(limit=3), "triangulations was 2 and is now 1"),
    (cicys(), cicys(allowing="Z2"), "allowing was unrestricted and is now ['Z2']"),
    ({"stages": BOTH}, second_where("h21 == 83"), "has run on [[2],[4]], which `where: h21 == 83` leaves out"),
]


@pytest.mark.parametrize(("old", "change", "message"), CONTRADICTIONS)
def test_a_contradiction_is_refused_unless_it_is_to_replace_the_study(scan, tmp_path, old, change, message):
    before, job = scan(BASE | old).table(), BASE | old | change
    assert message in refusal("run", job_file(tmp_path, **job), "--out", tmp_path / "study")
    assert cyscan.open_study(tmp_path / "study").table().equals(before)
    assert_same_tables(scan(job, replace=True), scan(job, "afresh"))


def test_replacing_takes_back_an_extension_and_redoes_what_needs_a_changed_stage(scan, calls):
    scan(BASE)
    with pytest.raises(KeyboardInterrupt):
        scan(BASE | {"stages": BOTH}, watch=interrupt_after(8))
    assert scan(BASE, replace=True).counts()["ok"] == len(calls("first")) == 6
    scan(BASE | {"stages": BOTH})
    changed = BASE | {"stages": {"probes:first": {"factor": 2}, "probes:second": {}}}
    assert_same_tables(scan(changed, replace=True), scan(changed, "afresh"))


def test_a_catalogue_is_read_again_only_if_it_has_changed(scan, tmp_path, monkeypatch):
    job = BASE | {"geometries": {"kreuzer_skarke": {"file": "weights.txt", "h11": 1}}, "kahler": "tip"}
    (tmp_path / "weights.txt").write_text("5 1 1 1 1 1\n18 1 1 1 6 9\n")
    store = scan(job).store
    with monkeypatch.context() as patch:
        patch.setattr(plan.Plan, "shards", lambda _: pytest.fail("the catalogue was read"))
        assert revision.revise(plan.Plan.of(job_file(tmp_path, **job)), store, "changed") == {0}
    (tmp_path / "weights.txt").write_text("6 1 1 1 1 2\n5 1 1 1 1 1\n18 1 1 1 6 9\n")
    assert_same_tables(scan(job), scan(job, "afresh"))
    job["geometries"]["kreuzer_skarke"]["h11"] = [1, 2]
    assert list(scan(job).table().status) == ["ok"] * 3
    (tmp_path / "weights.txt").write_text("5 1 1 1 1 1\n18 1 1 1 6 9\n")
    with pytest.raises(cyscan.InputError, match="lacks the study's weights.txt line 1"):
        scan(job)


def test_a_catalogue_that_changes_during_a_scan_is_not_taken_for_done(scan, tmp_path):
    with pytest.raises(cyscan.CyscanError, match="the catalogue changed"):
        scan(BASE | cicys(), watch=lambda _: (tmp_path / "cicys.json").write_text(json.dumps(CICYS, indent=1)))


def test_a_new_stage_that_fails_costs_no_stored_result_of_a_later_one(scan, monkeypatch):
    before, larger = scan(BASE).table(), BASE | {"stages": ["probes:kept", *FIRST]}
    monkeypatch.setenv("PROBE_FAILS", "kept bicubic")
    extended = scan(larger)
    assert (extended.counts()["failed"], list(extended.table()["size"])) == (3, list(before["size"]))
    assert_same_tables(extended, scan(larger, "afresh"))


def test_a_fault_before_the_points_of_a_later_shard_is_a_row_that_can_be_retried(scan, monkeypatch):
    job, classes = BASE | {"kahler": {"grid": 6}}, plan.Job.model_fields["kahler"].annotation.classes
    with monkeypatch.context() as patch:
        patch.setattr("cyscan.scan.job.Kahler.classes", lambda *given: 1 / 0 if given[2].start else classes(*given))
        assert list(scan(job).table().query("status == 'failed'").kahler_index) == [4, 4]
    assert_same_tables(scan(job, retry_failed=True), scan(job, "afresh"))


def test_a_study_on_s3_is_extended_in_the_same_way(scan, calls, s3):
    small, large = BASE | {"stages": ["probes:kept"]}, BASE | {"stages": ["probes:kept", *BOTH], "kahler": {"grid": 4}}
    scan(small, "s3://bucket/a b/study")
    extended = scan(large, "s3://bucket/a b/study")
    assert (len(calls("kept")), len(calls("make"))) == (8, 2)
    assert_same_tables(extended, scan(large, "afresh"))
    names = {found["path"].split("/")[2] for page in s3.list() for found in page}
    assert names == {"study.json", "study.spare.json", "checked.json", "tables", "numbers"}
