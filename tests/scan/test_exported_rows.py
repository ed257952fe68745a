"""A job whose geometries are rows of an earlier study."""

import pandas
import pytest
from scan.scanning import command, job_file, refusal, scan_here

import cyscan
from cyscan.scan.bundle import Bundle

SURVEYS = {
    "triangulations": {
        "geometries": {"kreuzer_skarke": {"h11": 3, "h21": [45, 165], "triangulations": "all"}},
        "seed": 7,
    },
    "members": {"geometries": {"list": ["tian-yau", "ks:2:7"]}, "complex_structure": {"random": 2}},
}


def exported(folder, job, *query):
    study = scan_here(job, folder / "survey")
    assert command("query", folder / "survey", *query, "--out", folder / "rows.parquet").status == 0
    return study


@pytest.mark.parametrize("survey", SURVEYS)
def test_the_rows_come_back_with_their_triangulations_equations_and_classes(tmp_path, survey):
    first = exported(tmp_path, SURVEYS[survey] | {"kahler": {"grid": 2}}, "--sort=-kahler_index").table(
        sort="-kahler_index"
    )
    job = job_file(tmp_path, geometries={"rows": "rows.parquet"})
    again = scan_here(job, tmp_path / "again").table()
    same = [name for name in first if name != "kahler_index"]
    pandas.testing.assert_frame_equal(again[same], first[same])
    assert (first.status == "ok").all()
    assert first.seed.max() > 0
    assert survey == "members" or (first.triangulation.max() > 0 and not first.favourable.all())
    assert tmp_path / "rows.parquet" in Bundle.of(job).files.values()


def test_with_classes_of_its_own_a_job_takes_each_manifold_once(tmp_path):
    first = exported(tmp_path, {"geometries": {"list": ["bicubic"]}, "kahler": {"grid": 3}}).table()
    first.to_parquet(tmp_path / "from pandas.parquet")
    job = job_file(tmp_path, geometries={"rows": "from pandas.parquet"}, kahler={"points": [[1, 2], [1, 3]]})
    assert scan_here(job, tmp_path / "again").table().kahler_moduli.tolist() == [[1, 2], [1, 3]]


@pytest.mark.parametrize(
    ("keys", "query", "cause"),
    [
        ({"geometries": {"list": ["fermat-quintic"]}}, [], "its polynomials were given"),
        ({"geometries": {"list": ["quintic"]}}, ["--columns", "id,source"], "no column 'seed'"),
        ({"geometries": {"list": ["bicubic"]}, "kahler": {"mesh": [[-1, 1, 2], [1, 1, 1]]}}, [], "has no topology"),
        ({"geometries": {"list": ["quintic"]}}, ["--where", "h11 == 2"], "nothing in the list"),
    ],
)
def test_rows_that_do_not_give_their_manifolds_are_refused(tmp_path, keys, query, cause):
    exported(tmp_path, keys, *query)
    assert cause in refusal("run", job_file(tmp_path, geometries={"rows": "rows.parquet"}), "--out", tmp_path / "again")


@pytest.mark.parametrize(("name", "cause"), [("rows.csv", "end in .parquet"), ("rows.parquet", "cannot read")])
def test_another_kind_of_file_is_refused(tmp_path, name, cause):
    (tmp_path / name).write_text("id,source\n")
    with pytest.raises(cyscan.InputError, match=cause):
        scan_here(job_file(tmp_path, geometries={"rows": name}), tmp_path / "again")
