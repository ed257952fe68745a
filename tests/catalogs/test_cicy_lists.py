import gzip

import fsspec
import pytest

from cyscan.catalogs.cicy_lists import parse_cicy_list, read_cicy_list
from cyscan.errors import InputError

ENTRIES = [(1, ((5,),), 1, 101, (50,)), (2, ((3,), (3,)), 2, 83, (36, 36)), (3, ((2, 4),), 1, 89, (56,))]


def braces(value):
    return str(value).replace(",)", ")").translate(str.maketrans("()", "{}"))


def text(number, matrix, h11, h21, c2):
    keys = {"Num": number, "NumPs": len(matrix), "NumPol": len(matrix[0]), "H11": h11, "H21": h21, "C2": braces(c2)}
    return "".join(f"{key:7}: {value}\n" for key, value in keys.items()) + "".join(braces(r) + "\n" for r in matrix)


def json_entry(number, matrix, h11, h21, c2):
    return f'"{number}": {{"matrix": {list(map(list, matrix))}, "h11": {h11}, "h21": {h21}, "c2": {list(c2)}}}'


def rules(number, matrix, h11, h21, c2):
    return f"{{H11 -> {h11}, Num ->\n {number}, Conf -> {braces(matrix)}, H21 -> {h21}, C2 -> {braces(c2)}}}"


PREAMBLE = '(* a (* nested *) {Num -> 8} *)\nList::usage = "entries are\n{Num->9, \\"so\\"}";\nList =\n'
FILES = {
    "text": "\n".join(text(*entry) for entry in ENTRIES),
    "json": "{" + ",".join(json_entry(*entry) for entry in ENTRIES) + "}",
    "mathematica": PREAMBLE + "{" + ",\n".join(rules(*entry) for entry in ENTRIES) + "};\n",
}


def summary(records):
    return [(r.number, r.configuration, r.h11, r.h21, r.c2) for r in records if not r.problem]


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_each_format_from_a_file_or_url_however_it_was_saved(tmp_path, content):
    (tmp_path / "list.gz").write_bytes(gzip.compress(content.replace("\n", "\r\n").encode("utf-8-sig")))
    with fsspec.open("memory://cicy-list", "w") as file:
        file.write(content)
    assert summary(read_cicy_list(tmp_path / "list.gz")) == summary(read_cicy_list("memory://cicy-list")) == ENTRIES


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("text", "{3}\n{3}", "{3}"),
        ("text", "{3}\n{3}", "{3}\n{3.5}"),
        ("text", ": 83", ": 8 3"),
        ("json", "[[3], [3]]", "[[3], [3]"),
        ("json", "83", "true"),
        ("mathematica", "{{3}, {3}}", "{{3}, {3}"),
        ("mathematica", "{{3}, {3}}", "{{3}}, {3}}"),
        ("mathematica", "{{3}, {3}}", "{{3}, {3, 1}}"),
        ("mathematica", "83", "8 3"),
        ("mathematica", "83", "{" * 5000),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_record_costs_only_itself(name, old, new):
    records = list(parse_cicy_list(FILES[name].replace(old, new).splitlines(keepends=True)))
    assert summary(records) == ENTRIES[::2]
    assert records[1].number == 2
    with pytest.raises(InputError, match="line|entry"):
        records[1].manifold()


def test_json_numbers_may_have_a_point_or_quotes():
    assert summary(parse_cicy_list([FILES["json"].replace("[[5]]", "[[5.0]]").replace("101", '"101"')])) == ENTRIES


def test_records_are_streamed():
    def endless():
        while True:
            yield from FILES["text"].splitlines(keepends=True)

    assert next(parse_cicy_list(endless())).manifold().euler == -200


def test_what_is_no_list_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("nothing here\n")
    with pytest.raises(InputError, match="notes.txt: it holds no CICY"):
        list(read_cicy_list(tmp_path / "notes.txt"))
    with pytest.raises(InputError, match="no such file"):
        list(read_cicy_list(tmp_path / "absent.txt"))


def test_the_public_lists(shared):
    original, favourable = (
        list(read_cicy_list(shared / "data/cicy" / name)) for name in ("cicylist.txt.gz", "cicy3f.json.gz")
    )
    assert [r.number for r in original] == [r.number for r in favourable] == list(range(1, 7891))
    assert [(r.h11, r.h21) for r in original] == [(r.h11, r.h21) for r in favourable]
    assert sum(r.product for r in original) == 22
    assert all(r.euler == 2 * (r.h11 - r.h21) for r in original if not r.product)
    excerpt = list(read_cicy_list(shared / "data/cicy" / "cicylist_excerpt.m"))
    assert summary(excerpt[:4]) == summary(original[:4])
    assert excerpt[4].manifold().euler == excerpt[4].euler == -96
