import csv
import io
import json
import math
import shutil

import pandas
import pyarrow.parquet as pq
import pytest
from scan.scanning import ODD_NAME, command, flip_bit, job_file, refusal, scan_here

import cyscan

TEXTS = ["=1+1", "-2", "@x", "007", 'a,"b"\nc\rd', "é\x1b[31m"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A mesh of 60 rows in 30 shards. Its first six points are outside the cone."""
    folder = tmp_path_factory.mktemp("queries") / ODD_NAME
    stages = {"probes:curves": {}, "probes:label": {"texts": TEXTS * 10}}
    job = job_file(folder, geometries={"list": "bicubic"}, kahler={"mesh": [[0, 9, 10], [1, 6, 6]]}, stages=stages)
    return scan_here(job, folder / "study")


@pytest.fixture(scope="module")
def rows(study):
    return json.loads(command("query", study.store.folder, "--json").out)


def test_all_rows_come_in_the_order_of_the_job(study, rows):
    assert len(study.store.finished_shards()) == 30
    assert [row["kahler_index"] for row in rows] == list(range(60))
    assert study.counts() == {"rows": 60, "ok": 54, "skipped": 6, "failed": 0}


@pytest.mark.parametrize(
    "condition",
    [
        "volume > 100 and not kahler_index >= 50",
        "10 < volume <= 45 or kahler_index == 59",
        "kahler_moduli[0] / 2 == kahler_moduli[1]",
        "kahler_index / 4 == 2.5",
        "(7 - kahler_index) % 4 == 1",
        "abs(-volume) ** 2 < 1e3",
        "sqrt(volume) + log(volume) * log10(volume) < 9",
        "kahler_index in [7, 8.0, 9.5]",
        "text not in ('007', '@x')",
        "'b' in text",
        "intersection_numbers[0][3] == 3 and len(c2) == 2 and favourable and volume < 5",
    ],
)
def test_conditions_mean_what_they_do_in_python(study, rows, condition):
    expected = [row["id"] for row in rows if row["status"] == "ok" and eval(condition, vars(math) | row)]
    assert 0 < len(expected) < 54
    assert list(study.table(where=f"status == 'ok' and ({condition})").id) == expected


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        *[("volume == none", 6), ("reason is not None", 6), ("volume != 3", 53), ("volume not in [3]", 53)],
        *[("kahler_moduli[5] > 0", 0), ("c2[0] > 0", 54), ("true", 60), ("h11 in []", 0), ("volume / 0 > 1", 54)],
    ],
)
def test_empty_values_meet_no_comparison(study, condition, count):
    assert len(study.table(where=condition, columns="id")) == count


@pytest.mark.parametrize("limit", [None, 0, 5, 57, 1000])
def test_sort_and_limit(study, rows, limit):
    def ids(**options):
        return list(study.table(columns=["id"], limit=limit, **options).id)

    ok, empty = rows[6:], rows[:6]
    assert ids() == [row["id"] for row in rows][:limit]
    assert ids(sort="-volume") == [row["id"] for row in sorted(ok, key=lambda r: -r["volume"]) + empty][:limit]
    by_two = sorted(rows, key=lambda row: (-row["kahler_moduli"][1], -row["kahler_index"]))
    assert ids(sort=["-kahler_moduli[1]", "-kahler_index"]) == [row["id"] for row in by_two][:limit]
    assert ids(sort="-text", where="volume > 0")[:1] == [rows[11]["id"]][:limit]


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--columns", "id,volum", "there is no column 'volum'; did you mean 'volume'?"),
        ("--where", "volum > 1", "where: there is no column 'volum'"),
        ("--where", "status == ok", "text goes in quotes"),
        ("--where", "h11 = 2", "compare with =="),
        ("--where", "h11 == 'two'", "different kinds"),
        ("--where", "h11 + 1", "is not a condition"),
        ("--where", "(h11 == 2) & (h21 == 83)", "and, or, not"),
        ("--where", "h11 * 9223372036854775807 > 0", "overflow"),
        ("--where", "h11 == 1j", "different kinds"),
        ("--where", "-" * 50_000 + "h11 > 0", "nested too deeply"),
        ("--sort", "volum", "sort: there is no column 'volum'"),
        ("--sort", "kahler_moduli", "such as kahler_moduli[0]"),
        ("--table", "curve", "did you mean 'curves'?"),
        ("--limit", "-1", "cannot be negative"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_queries(study, option, value, message):
    assert message in refusal("query", study.store.folder, f"{option}={value}")


@pytest.mark.parametrize("form", ["{}", "h11 in [{}]", "{} in text", "[{} for x in c2]", "(lambda: {})()", "f'{{{}}}'"])
def test_expressions_cannot_run_code(study, tmp_path, form):
    expression = form.format(f'open("{tmp_path}/ran", "w").close()')
    for option in ("--where", "--sort"):
        refusal("query", study.store.folder, option, expression)
    assert not list(tmp_path.iterdir())


def test_csv_keeps_text_as_text_and_numbers_exact(study, rows):
    found = list(csv.DictReader(io.StringIO(command("query", study.store.folder, "--format", "csv").out, newline="")))
    assert [row["text"] for row in found[6:12]] == ["'=1+1", "'-2", "'@x", *TEXTS[3:]]
    assert [float(row["volume"]) for row in found[6:]] == [row["volume"] for row in rows[6:]]
    assert (found[0]["volume"], found[0]["euler"], json.loads(found[0]["kahler_moduli"])) == ("", "-162", [0, 1])


def test_parquet_to_a_file_or_a_pipe(study, rows, tmp_path):
    arguments = ("query", study.store.folder, "--format", "parquet")
    assert command(*arguments, "--out", tmp_path / "all.parquet").status == 0
    assert "already exists" in refusal(*arguments, "--out", tmp_path / "all.parquet")
    for source in (tmp_path / "all.parquet", io.BytesIO(command(*arguments).data)):
        assert pq.read_table(source).to_pylist() == rows


def test_the_table_for_a_terminal_has_a_line_per_row_and_no_control_characters(study):
    printed = command("query", study.store.folder).out
    assert len(printed.splitlines()) == 61
    assert "\x1b" not in printed
    assert len(command("query", study.store.folder, "--table", "curves", "--limit", "1e1").out.splitlines()) == 11


def test_an_empty_answer_keeps_its_shape(study):
    arguments = ("query", study.store.folder, "--where", "h11 > 9", "--columns", "id, h11", "--sort", "h21")
    assert json.loads(command(*arguments, "--format", "json").out) == []
    assert command(*arguments, "--format", "csv").out == "id,h11\n"


def test_dask_gives_the_same_table(study):
    lazy, table = study.dask(), study.table()
    assert lazy.npartitions == 30
    pandas.testing.assert_frame_equal(lazy.compute().reset_index(drop=True), table)
    assert lazy.volume.sum().compute() == pytest.approx(table.volume.sum())
    assert lazy.groupby("status").kahler_index.max().compute().to_dict() == {"ok": 59, "skipped": 5}
    assert len(study.dask("curves", where="curve == 0")) == 54


def test_a_missing_shard_is_a_warning_and_a_damaged_one_an_error(study, tmp_path):
    copy = cyscan.open_study(shutil.copytree(study.store.folder, tmp_path / "copy"))
    copy.store.shard_path(3).unlink()
    assert not copy.complete
    assert "29 of 30 shards" in command("query", copy.store.folder).err
    for read in (copy.table, copy.dask):
        with pytest.warns(UserWarning, match="29 of 30 shards"):
            assert len(read()) == 58
    flip_bit(copy.store.shard_path(29))
    result = command("query", copy.store.folder, "--format", "csv", "--out", tmp_path / "all.csv")
    assert result.status == 1
    assert "000000029.parquet is damaged" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]
