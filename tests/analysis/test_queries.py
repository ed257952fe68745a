import csv
import io
import itertools
import json
import math
import shutil

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scan.scanning import ODD_NAME, command, flip_bit, job_file, refusal, scan_here

import cyscan
from cyscan.analysis import export, sorting
from cyscan.analysis.groups import Grouping

TEXTS = ["=1+1", "-2", "@x", "007", 'a,"b"\nc\rd', "é\x1b[31m"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A mesh of 60 rows in 30 shards. Its first six points are outside the cone."""
    folder = tmp_path_factory.mktemp("queries") / ODD_NAME
    stages = {"probes:curves": {}, "probes:label": {"texts": TEXTS * 10}}
    job = job_file(folder, geometries={"list": "bicubic"}, kahler={"mesh": [[0, 9, 10], [1, 6, 6]]}, stages=stages)
    return scan_here(job, folder / "study")


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr("cyscan.analysis.shards.BATCH_SHARDS", 4)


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
        "kahler_moduli == [3, 2] or kahler_moduli[-1] > 5",
        "2 in kahler_moduli and kahler_index not in c2",
        "(4611686018427387904 + kahler_index) % 7 == 3",
        "kahler_index * 9007199254740993 > 2.5e17",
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
        *[("sqrt(-volume) == none", 60), ("not sqrt(-volume) > 1", 0), ("h11 % 0 == none", 60)],
        *[("volume in [3, none]", 7), ("status in ('OK')", 54), ("c2[-3] == none", 60), ("c2 != [1]", 54)],
    ],
)
def test_empty_values_meet_no_comparison(study, condition, count):
    assert len(study.table(where=condition, columns="id")) == count


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"where": "H11=2 AND NOT Volume>1E2"}, {"where": "h11 == 2 and not volume > 100"}),
        ({"where": "volume^2<1e4&&!(status<>'OK')||false"}, {"where": "volume ** 2 < 10000 and status == 'ok'"}),
        ({"where": "(volume ≥ 9) & ~(text = “007”)\n| euler > −1"}, {"where": "volume >= 9 and text != '007'"}),
        ({"where": "volume IS NOT NULL and favourable = 1"}, {"where": "volume != none"}),
        (
            {"columns": "ID, Volume", "sort": "VOLUME desc", "limit": 1e1},
            {"columns": "id,volume", "sort": "-volume", "limit": 10},
        ),
        ({"name": "Curves", "columns": "*", "limit": 10**30}, {"name": "curves"}),
        (
            {"group": "Status", "aggregate": "COUNT(*), Max(Volume)", "sort": "max(volume) DESC"},
            {"group": "status", "aggregate": "count, max(volume)", "sort": "-max_volume"},
        ),
    ],
)
def test_options_as_people_type_them(study, typed, clean):
    assert len(expected := study.query(**clean).table())
    assert study.query(**typed).table() == expected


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
        ("--columns", "id,volum", "columns: there is no column 'volum'"),
        ("--columns", "a = h11, a = h21", "two columns would be called 'a'"),
        ("--group", "kahler_moduli", "group: kahler_moduli is a list"),
        ("--aggregate", "avg(volume)", "there is no function 'avg'"),
        ("--aggregate", "volume", "such as mean(sigma)"),
        ("--aggregate", "max(volume) - min(volume)", "combine aggregates in columns"),
        ("--aggregate", "mean(status)", "is text"),
        ("--aggregate", "sum(h11 * 2305843009213693952)", "does not fit in 64 bits"),
        ("--having", "count > 1", "use where"),
        ("--out", "rows.xlsx", "names no format"),
        ("--where", "volum > 1", "where: there is no column 'volum'"),
        ("--where", "status == ok", "text goes in quotes"),
        ("--where", "status == 'faild'", "did you mean 'failed'?"),
        ("--where", "'status' == 'ok'", "compares two texts"),
        ("--where", "text == 'it''s'", "is not an expression"),
        ("--where", "h11 == 2 # and h21 == 1", "is not an expression"),
        ("--where", "h11 == 2 | 3", "take conditions"),
        ("--where", "volume > none", "by == or !="),
        ("--where", "'volume' != none", "compared with a column"),
        ("--where", "text / 2 > 1", "expected numbers"),
        ("--where", "abs(h11 - 9223372036854775807 - 3) > 0", "overflow"),
        ("--where", "h11" + " + 1" * 100 + " > 0", "the limit is 100 levels"),
        ("--columns", "id," * 40_000, "limit of 100,000 characters"),
        ("--columns", ",".join(f"h11 + {k}" for k in range(1001)), "limit of 1,000 terms"),
        ("--group", "h11=2", "compare with =="),
        ("--sort", "'volume'", "is the same in every row"),
        ("--aggregate", "count(h11 == 2)", "use sum"),
        ("--where", "h11 == 'two'", "different kinds"),
        ("--where", "h11 + 1", "is not a condition"),
        ("--where", "h11 * 9223372036854775807 > 0", "overflow"),
        ("--where", "h11 == 1j", "a real number"),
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
    for option in ("--where", "--sort", "--columns", "--group", "--aggregate"):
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
    assert (lazy.npartitions, len(lazy), len(lazy[[]].compute())) == (8, 60, 60)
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


def test_columns_can_be_computed_and_sorted_by(study, rows):
    found = study.table(where="volume > 0", columns="id, ratio = kahler_moduli[0] / volume, c2[0]", sort="-ratio")
    assert list(found) == ["id", "ratio", "c2[0]"]
    assert list(study.table(columns="one = 1", where="volume > 0").one) == [1] * 54
    assert list(found.ratio) == sorted((row["kahler_moduli"][0] / row["volume"] for row in rows[6:]), reverse=True)


def test_groups_from_the_command_line(study, rows):
    options = ("--group", "t = kahler_moduli[0], status", "--aggregate", "count, max(volume)", "--where", "h11 == 2")
    found = command("query", study.store.folder, *options, "--having", "t < 2", "--sort=-t", "--json")
    assert json.loads(found.out) == [
        {"t": 1, "status": "ok", "count": 6, "max_volume": rows[11]["volume"]},
        {"t": 0, "status": "skipped", "count": 6, "max_volume": None},
    ]
    assert command("query", study.store.folder, "--group", "status").out.split()[2:] == ["ok", "54", "skipped", "6"]
    nothing = study.query(where="h11 > 9", aggregate="count, sum(h11), median(volume), distinct(id), min(id)").table()
    assert list(nothing.to_pylist()[0].values()) == [0, None, None, 0, None]
    assert study.table(where="h11 > 9", group="status").empty


def scattered(rows, seed=0):
    """A table with ties, empty values and NaN, and the same in pieces of uneven sizes."""
    rng = np.random.default_rng(seed)

    def gaps(values):
        return pa.array(values, mask=rng.random(rows) < 0.1)

    table = pa.table(
        {"id": list(map(str, range(rows))), "k": gaps(rng.integers(0, 40, rows)), "s": gaps(rng.choice(TEXTS, rows))}
        | {"x": gaps(np.where(rng.random(rows) < 0.1, np.nan, 1e8 + rng.normal(size=rows)))}
    )
    cuts = [0, 0, *np.sort(rng.integers(0, rows, 30)).tolist(), rows]
    return table, [table.slice(a, b - a) for a, b in itertools.pairwise(cuts)]


@pytest.mark.parametrize("limit", [None, 3, 700])
@pytest.mark.parametrize("order", [[("k", "descending")], [("s", "ascending"), ("x", "descending")]])
def test_a_sort_larger_than_memory_is_the_same_sort(monkeypatch, order, limit):
    table, pieces = scattered(2000)
    monkeypatch.setattr(sorting, "MEMORY", 6000)
    found = list(sorting.sorted_pieces(pieces, order, limit))
    assert max(piece.nbytes for piece in found) < table.nbytes / 4
    assert pa.concat_tables(found)["id"].to_pylist() == table.sort_by(order)["id"].to_pylist()[:limit]


@pytest.mark.parametrize("keys", [["k", "s"], ["s"]])
def test_groups_larger_than_memory_agree_with_pandas(monkeypatch, keys):
    """The spread of x is 1e-8 of its size, which a sum of squares would lose."""
    table, pieces = scattered(1500)
    monkeypatch.setattr(sorting, "MEMORY", 20_000)
    names = ["count", "min", "max", "sum", "mean", "std", "median"]
    grouping = Grouping(keys, [*(f"{name} = {name}(x)" for name in names), "nunique = distinct(k)"], table.schema)
    found = pa.concat_tables(grouping.results(map(grouping.partial, pieces))).to_pandas().set_index(keys)
    groups = table.to_pandas().groupby(keys, dropna=False)
    expected = groups.x.agg(names).assign(sum=groups.x.sum(min_count=1), nunique=groups.k.nunique())
    pandas.testing.assert_frame_equal(found, expected, rtol=1e-6, check_index_type=False)
    np.testing.assert_allclose(found[["mean", "median"]], expected[["mean", "median"]], rtol=1e-14)


def test_text_formats_give_back_every_value():
    columns = {
        "x": [1.0, -0.0, 1e-300, 0.1 + 0.2, 1e22, None, 1e5],
        "n": [0, -(2**63), 2**53 + 1, None, 1, 2, 3],
        "s": ["", None, "a\\b", "a;b", "\U0001d54f", "\t=1", "plain"],
        "lists": [[[1, None], []], None, [], [None], [[2]], [[3]], [[4, 5]]],
        "-names": [['a"b'], ["=1"], [], None, [None], ["é"], ["c", "d"]],
    }
    table, out = pa.table(columns), io.BytesIO()
    export.write_json([table.slice(0, 3), table.slice(3, 0), table.slice(3)], table.schema, out)
    assert repr(json.loads(out.getvalue())) == repr(table.to_pylist())
    export.write_csv([table.slice(0, 3), table.slice(3)], table.schema, out := io.BytesIO())
    header, *lines = csv.reader(io.StringIO(out.getvalue().decode(), newline=""))
    x, n, s, lists, names = zip(*lines)
    assert header == ["x", "n", "s", "lists", "'-names"]
    assert s == ("", "", "a\\b", "a;b", "\U0001d54f", "'\t=1", "plain")
    for cells, name in ((x, "x"), (n, "n"), (lists, "lists"), (names, "-names")):
        assert [json.loads(cell or "null") for cell in cells] == columns[name]
    table = pa.table({"x": [math.nan, math.inf, None]})
    export.write_json([table], table.schema, out := io.BytesIO())
    export.write_csv([table], table.schema, out)
    assert out.getvalue() == b'[{"x": null},\n{"x": null},\n{"x": null}]\nx\nnan\ninf\n""\n'


def test_pandas_gets_every_list(study, rows):
    table = study.table()
    for name in ("rays", "intersection_numbers", "configuration", "curve_volumes"):
        assert list(table[name]) == [row[name] for row in rows]
    lists = [[[1], []], [[1], []], [[], [1]], None, None, [], [[None]], [None], [[1]], [[1]]]
    assert list(export.frame(pa.table({"x": lists}).slice(1)).x) == lists[1:]


def test_export_from_python(study, rows, tmp_path):
    study.export(tmp_path / "rows.JSON", where="volume > 0")
    assert json.loads((tmp_path / "rows.JSON").read_text()) == rows[6:]


def test_nan_sorts_as_an_empty_value(study):
    """The first six rows have no volume, and from the seventh on the root is NaN."""
    found = study.table(columns="kahler_index", sort="sqrt(-volume), kahler_index")
    assert list(found.kahler_index) == list(range(60))


def test_a_terminal_shows_every_error_that_is_asked_for_and_invents_none(study):
    def printed(*options):
        return command("query", study.store.folder, "--where", "kahler_index == 7", *options).out.splitlines()

    assert printed("--columns", "t = kahler_moduli, t_err = divisor_volumes") == ["t", "[1 ± 12, 2.0 ± 7.5]"]
    assert printed("--columns", "n = euler, n_err = h11") == ["n", "-162.0 ± 2.0"]
    header, row = printed("--aggregate", "x = mean(volume), x_err = mean(h11)")
    assert (header.split(), row.split()) == (["x", "x_err"], ["9", "2"])


@pytest.mark.parametrize("option", ["--having", "--columns", "--sort"])
def test_an_error_among_groups_names_their_columns(study, option):
    message = refusal("query", study.store.folder, "--group", "h11", option, "min(volume) > 1")
    assert "the groups have only h11, count" in message
