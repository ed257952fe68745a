"""The rows that jobs give, from a worker in this process."""

import json

import numpy as np
import pandas
import pytest
from scan.scanning import job_file, scan_here

import cyscan
from cyscan.scan import plan

BICUBIC = {"list": "bicubic"}
CICYS = {
    "1": {"matrix": [[5]], "h11": 1, "h21": 101},
    "2": {"matrix": [[3], [3, 1]]},
    "3": {"matrix": [[3], [3]], "h11": 2, "h21": 84},
    "4": {"matrix": [[2], [4]], "h11": 2, "h21": 86},
    "5": {"matrix": [[1], [5]]},
}


@pytest.fixture
def rows(tmp_path_factory):
    def table(**keys):
        folder = tmp_path_factory.mktemp("scan")
        return scan_here(job_file(folder, **keys), folder / "study").table()

    return table


@pytest.fixture
def cicys(tmp_path):
    (tmp_path / "cicys.json").write_text(json.dumps(CICYS))
    return str(tmp_path / "cicys.json")


def test_mesh_points_outside_the_cone_are_skipped(rows):
    table = rows(geometries=BICUBIC, kahler={"mesh": [[-1, 2, 4], [1, 2, 2]]})
    assert list(table.kahler_moduli) == [[a, b] for a in (-1, 0, 1, 2) for b in (1, 2)]
    assert list(table.status) == ["skipped"] * 4 + ["ok"] * 4
    assert table.reason[:4].str.contains("outside the ambient Kahler cone").all()
    assert table.volume[:4].isna().all()
    assert list(table.volume[4:]) == pytest.approx([1.5 * a * b * (a + b) for a, b in table.kahler_moduli[4:]])


@pytest.mark.parametrize("kind", ["grid", "random"])
def test_grids_keep_the_volume_and_the_margin_and_nest(rows, kind):
    large, small = (rows(geometries=BICUBIC, kahler={kind: count, "margin": 0.5}) for count in (9, 4))
    assert large.id.nunique() == 9
    assert list(large.volume) == pytest.approx([3] * 9)
    assert np.min(list(large.curve_volumes)) >= 0.5
    pandas.testing.assert_frame_equal(large[:4], small)


def test_a_row_has_one_id_however_its_class_was_named(rows):
    line = rows(geometries=BICUBIC, kahler={"line": {"from": [1, 1], "to": [1, 3], "count": 3}})
    listed = rows(geometries=BICUBIC, kahler={"points": [[1, 3], [1, 2]]})
    assert list(line.kahler_moduli) == [[1, 1], [1, 2], [1, 3]]
    assert list(line.id) == [rows(geometries=BICUBIC).id[0], listed.id[1], listed.id[0]]


def test_rows_do_not_depend_on_the_size_of_shards(rows, monkeypatch):
    job = {"geometries": {"list": ["quintic", "bicubic", "ks:3:5"]}, "kahler": {"random": 7}}
    whole = rows(**job)
    monkeypatch.setattr(plan, "SHARD_ROWS", 3)
    assert len(whole) == 1 + 7 + 7
    pandas.testing.assert_frame_equal(rows(**job), whole, check_exact=True)


def test_a_geometry_brings_its_own_class_unless_the_job_names_one(rows):
    geometries = {"list": [{"configuration": [[3], [3]], "kahler_moduli": [1, 2]}]}
    assert rows(geometries=geometries).kahler_moduli[0] == [1, 2]
    assert rows(geometries=geometries, kahler="tip").kahler_moduli[0] == [1, 1]


def test_triangulations(rows):
    first, two, every = (
        rows(geometries={"kreuzer_skarke": {"h11": 3, "h21": [69, 75], "triangulations": which}})
        for which in ("first", 2, "all")
    )
    assert first.source.is_unique
    assert every.id.is_unique
    assert len(every) > len(first)
    assert set(every.status) == {"ok"}
    assert list(every.id[every.triangulation < 1]) == list(first.id)
    assert list(every.id[every.triangulation < 2]) == list(two.id)


def test_triangulations_share_a_sample_and_each_gets_it_back_on_its_own_fan(rows, tmp_path):
    geometries = {"kreuzer_skarke": {"h11": 3, "h21": [69, 75], "triangulations": "all"}}
    source = rows(geometries=geometries).query("triangulation == 1").source.iloc[0]
    (tmp_path / "one.json").write_text(json.dumps([{"vertices": cyscan.load_geometry(source).ambient.rays.tolist()}]))
    geometries = {"kreuzer_skarke": {"file": "one.json", "triangulations": 2}}
    study = scan_here(job_file(tmp_path, geometries=geometries, stages={"sample": {"points": 500}}), tmp_path / "study")
    table = study.table()
    assert (len(table), table.points_key.nunique()) == (2, 1)
    assert [study.points(row).manifold.ambient.cones.tolist() for row in table.id] == [sorted(c) for c in table.cones]


def test_random_complex_structures(rows):
    table = rows(geometries={"list": "quintic"}, seed=5, complex_structure={"random": 3})
    assert (list(table.seed), table.id.nunique()) == ([5, 6, 7], 3)
    assert rows(geometries={"list": "quintic"}, seed=6).id[0] == table.id[1]


def test_a_manifold_given_as_an_object_keeps_its_coefficients(rows, tmp_path):
    table = scan_here({"geometries": {"list": [cyscan.load_geometry("quintic", seed=7)]}}, tmp_path).table()
    assert (table.seed[0], table.id[0]) == (7, rows(geometries={"list": "quintic"}, seed=7).id[0])


def test_the_dwork_family(rows):
    dwork = {"list": "dwork-quintic"}
    values = rows(geometries=dwork, complex_structure={"parameter": "psi", "values": [0, [0.25, 0.5]]})
    line = {"from": [0, 0], "to": [0.5, 1], "count": 3}
    along = rows(geometries=dwork, complex_structure={"parameter": "psi", "line": line})
    assert list(zip(along.parameter_re, along.parameter_im)) == [(0, 0), (0.25, 0.5), (0.5, 1)]
    assert along.id.is_unique
    assert list(along.id[:2]) == list(values.id)
    assert values.id[0] == rows(geometries={"list": "fermat-quintic"}).id[0]


def test_a_bad_cicy_costs_its_own_row(rows, cicys):
    table = rows(geometries={"cicy": {"file": cicys}})
    assert list(zip(table.cicy, table.status)) == [(1, "ok"), (2, "failed"), (3, "failed"), (4, "ok"), (5, "failed")]
    assert table.reason[2] == "the list has h21 = 84, but the matrix gives 83"
    assert list(rows(geometries={"cicy": {"file": cicys, "numbers": [4, 1]}}).euler) == [-200, -168]
    with pytest.raises(cyscan.InputError, match="no CICY numbered 9"):
        rows(geometries={"cicy": {"file": cicys, "numbers": [1, 9]}})


def test_representations_are_the_same_manifold(rows, cicys):
    table = rows(geometries={"cicy": {"file": cicys, "numbers": [2, 4, 5], "representations": {"depth": 1}}})
    assert list(table.cicy[table.status != "ok"]) == [2, 5]
    forms = table[table.cicy == 4]
    assert list(forms.depth) == [0] + [1] * (len(forms) - 1)
    assert len(forms) == forms.id.nunique() > 1
    assert set(zip(forms.h11, forms.h21)) == {(2, 86)}


def test_the_public_cicy_lists(rows, shared, monkeypatch):
    monkeypatch.setenv("CYSCAN_DATA", str(shared / "data"))
    for which, source in (("original", "cicy:7862"), ("favourable", "favourable-cicy:7862")):
        table = rows(geometries={"cicy": {"numbers": [7862, 7884], "list": which}})
        assert (table.source[0], list(table.euler)) == (source, [-128, -162])
    assert rows(geometries={"list": "cicy:7890"}).cicy[0] == 7890


def test_a_bad_polytope_costs_its_own_row_once(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "SHARD_ROWS", 2)
    (tmp_path / "weights.txt").write_text("18 1 1 1 6 9\n7 1 1 1 1 1\n8 1 1 2 2 2\n")
    table = rows(geometries={"kreuzer_skarke": {"file": str(tmp_path / "weights.txt")}}, kahler={"grid": 3})
    assert list(table.status) == ["ok"] * 3 + ["failed"] + ["ok"] * 3
    assert table.source[3] == "weights.txt line 2"


def test_a_custom_stage_adds_columns_and_tables(tmp_path):
    job = job_file(tmp_path, geometries=BICUBIC, kahler={"points": [[2, 3]]}, stages={"probes:curves": {"power": 2}})
    study = scan_here(job, tmp_path / "study")
    main, curves = study.table(), study.table("curves")
    assert main.smallest[0] == 4
    assert set(zip(curves.id, curves.source)) == {(main.id[0], "bicubic")}
    np.testing.assert_array_equal(curves.volume, [4, 9, np.nan])  # not the main table's column of that name


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"number": 2.5}, "the column number holds int, not 2.5"),
        ({"other": 1}, "the column 'other' is not declared"),
        (None, "a stage returns a dictionary"),
    ],
)
def test_a_stage_must_return_what_it_declares(rows, result, reason):
    table = rows(geometries=BICUBIC, stages={"probes:echo": {"result": result}})
    assert table.status[0] == "failed"
    assert reason in table.reason[0]


def test_a_stage_cannot_change_earlier_columns(rows):
    table = rows(geometries=BICUBIC, stages=["probes:overwrite"])
    assert (table.status[0], table.volume[0]) == ("failed", 3)


def test_a_disk_that_stays_full_stops_the_scan_and_fails_no_row(tmp_path):
    job = job_file(tmp_path, geometries=BICUBIC, stages=["probes:full_disk"], patience=0)
    with pytest.raises(cyscan.CyscanError, match="gave up on the store.*No space"):
        scan_here(job, tmp_path / "study")
    assert cyscan.open_study(tmp_path / "study").counts()["rows"] == 0


def test_a_bundle_with_no_point_of_slope_zero_says_so(rows):
    table = rows(geometries=BICUBIC, kahler={"slope_zero": [[1, 1], [1, -1], [2, 1]]})
    assert (list(table.status), table.id.nunique()) == (["skipped", "ok", "skipped"], 3)
    assert "slope" in table.reason[0]
    assert table.kahler_moduli[0] is None


def test_only_matrices_whose_indices_allow_a_group_are_kept(rows, cicys):
    table = rows(geometries={"cicy": {"file": cicys, "numbers": [1, 2, 4], "allowing": ["z5"]}})
    assert list(zip(table.cicy, table.status)) == [(1, "ok"), (2, "failed")]
    with pytest.raises(cyscan.InputError, match="allowing"):
        rows(geometries={"cicy": {"file": cicys, "allowing": ["Y5"]}})
