import bz2
import gzip
import itertools
import json
import lzma
import tarfile
import tracemalloc
import zipfile

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from compression import zstd
from scan.scanning import ODD_NAME, free_port

from cyscan.catalogs.kreuzer_skarke import read_polytopes, shipped_polytopes
from cyscan.catalogs.palp import palp_vertices
from cyscan.errors import InputError

COLUMNS = "4 5  M:126 5 N:6 5 H:1,101 [-200]\n 1 1 1 1 -4\n 0 5 0 0 -5\n 0 0 5 0 -5\n 0 0 0 5 -5\n"
ROWS = "5 4\n1 0 0 0\n1 5 0 0\n1 0 5 0\n1 0 0 5\n-4 -5 -5 -5\n"
QUINTIC = (1, 101)
RAYS = [(0, 0, 0, 1), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (-1, -1, -1, -1)]
POINTS = [(0, 0, 0, 0), *reversed(RAYS)]
ENTRY = {"vertices": str(RAYS), "rays": str(RAYS), "N_points": str(POINTS)}
ENTRY["simplices"] = str(list(itertools.combinations(range(1, 6), 4)))
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstd.compress}


def outcomes(location, **wanted):
    """The Hodge numbers of each record, or why it has none."""

    def outcome(record):
        try:
            (manifold,) = record.manifolds()
        except InputError as error:
            return str(error)
        return manifold.h11, manifold.h21

    return list(map(outcome, read_polytopes(str(location), **wanted)))


@pytest.fixture
def read(tmp_path):
    def of_text(text):
        (tmp_path / "list").write_bytes(text.encode())
        return outcomes(tmp_path / "list")

    return of_text


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("text", [COLUMNS, ROWS, "5 1 1 1 1 1\n\n", json.dumps([ENTRY])])
def test_each_text_format_from_a_path_and_a_server(tmp_path, served, text, suffix):
    (tmp_path / f"list{suffix}").write_bytes(PACKERS[suffix](text.encode()))
    for location in (tmp_path / f"list{suffix}", f"{served}/list{suffix}", f"{served}/list{suffix}?download=true"):
        assert outcomes(location) == [QUINTIC]


def test_titles_comments_and_windows_files(read):
    text = f"\ufeffMy list\n{COLUMNS}\n# a note\n{ROWS.replace(' ', chr(9))}#NF: 2\n  done (135s)\n"
    assert read(text.replace("\n", "\r\n")) == [QUINTIC, QUINTIC]
    assert read("# weights\n5 1 1 1 1 1 M:126 5 N:6 5 H:1,101\n18,9,6,1,1,1\n") == [QUINTIC, (2, 272)]


def test_lists_from_spreadsheets_and_joined_files(read, tmp_path):
    assert read("2 polytopes\n" + ROWS.replace(" ", ", ") + "\ufeff" + COLUMNS.replace("-", "−")) == [QUINTIC] * 2
    assert read("95 weight systems\n5;1;1;1;1;1;\n\ufeff5 1 1 1 1 1\n") == [QUINTIC] * 2
    (tmp_path / "list").write_text(COLUMNS, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8 text"):
        outcomes(tmp_path / "list")
    with pytest.raises(InputError, match="positive weights"):
        read("3 1 1 1 0 0 0  3 0 0 0 1 1 1\n" * 2)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("4 5  M", "x 5  M", "no header"),
        ("4 5  M", "4.5  M", "no header"),
        (" 0 5 0 0 -5\n", "", "announces 4 rows of 5"),
        (" 0 5 0 0 -5\n", " 0 5 0 0 -5\n" * 2, "announces 4 rows of 5"),
        (" 0 5 0 0 -5", " 0 5 0 0", "announces 4 rows of 5"),
        (" 0 5 0 0 -5", " 0 5 0.5 0 -5", "not a whole number"),
        (" 1 1 1 1 -4", " 2 2 2 2 -8", "not reflexive"),
        ("H:1,101", "H:101,1", "are the vertices in the other lattice?"),
        ("M:126 5 N:6 5", "N:6 5 M:126 5", "must be in the M lattice"),
    ],
)
def test_a_bad_record_spares_its_neighbours(read, old, new, reason):
    before, bad, after = read(COLUMNS + COLUMNS.replace(old, new) + COLUMNS)
    assert before == after == QUINTIC
    assert reason in bad


def test_files_that_cannot_be_read(tmp_path, served):
    (tmp_path / "short.gz").write_bytes(gzip.compress(COLUMNS.encode() * 100)[:-20])
    (tmp_path / "short.zst").write_bytes(zstd.compress(COLUMNS.encode() * 100)[:-20])
    (tmp_path / "text.zst").write_text(COLUMNS)
    (tmp_path / "cut.txt").write_text(COLUMNS * 100)
    (tmp_path / "page.txt").write_text("<html>Not here</html>")
    (tmp_path / "text.parquet").write_text(COLUMNS)
    for location, message in {
        tmp_path / "short.gz": "ended before",
        tmp_path / "short.zst": "ended before",
        tmp_path / "text.zst": "cannot read .*text.zst",
        tmp_path / "page.txt": "holds no polytope",
        tmp_path / "text.parquet": "Parquet",
        tmp_path / "absent*.parquet": "no such file",
        f"{served}/absent.txt": "404",
        f"{served}/busy.txt": "503",
        f"{served}/cut.txt": "cannot read .*cut.txt",
        f"http://127.0.0.1:{free_port()}/list.txt": "onnect",
    }.items():
        with pytest.raises(InputError, match=message):
            list(read_polytopes(str(location)))


def test_no_record_of_an_archive_is_lost_in_silence(tmp_path, served):
    (text := tmp_path / "a.txt").write_text("5 1 1 1 1 1\n" * 3)
    with zipfile.ZipFile(tmp_path / "lists.zip", "w") as archive:  # as macOS packs a folder
        archive.mkdir("lists")
        archive.writestr("lists/.DS_Store", b"\0")
        archive.write(text, "lists/a.txt")
        archive.writestr("__MACOSX/lists/._a.txt", b"\0")
    assert outcomes(tmp_path / "lists.zip") == outcomes(f"{served}/lists.zip") == [QUINTIC] * 3
    with zipfile.ZipFile(tmp_path / "lists.zip", "a") as archive:
        archive.write(text, "lists/b.txt")
    with pytest.raises(InputError, match="holds 2 files"):
        outcomes(tmp_path / "lists.zip")
    with tarfile.open(tmp_path / "lists.tar.gz", "w:gz") as archive:
        archive.add(text, "a.txt")
    with pytest.raises(InputError, match="line 1 .* tar archive"):
        outcomes(tmp_path / "lists.tar.gz")


def test_the_shipped_sets_have_the_published_sizes():
    assert [sum(record.h11 == h11 for record in shipped_polytopes(h11)) for h11 in range(1, 6)] == [
        *(5, 36, 244, 1197, 4990)
    ]


def test_memory_does_not_grow_with_the_list(tmp_path):
    def peak(count):
        (tmp_path / "list.gz").write_bytes(gzip.compress(COLUMNS.encode() * count))
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_polytopes(str(tmp_path / "list.gz"))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1_000) + 200_000 > peak(10_000)  # the longer text alone has 840 kB


def test_parquet_shards_by_file_folder_pattern_and_url(tmp_path, served):
    records = [*shipped_polytopes(1), *itertools.islice(shipped_polytopes(2), 5)]
    table = pa.Table.from_pylist([{"vertices": palp_vertices(*r.content), "h11": r.h11, "h12": r.h21} for r in records])
    hodge, folder = [(record.h11, record.h21) for record in records], tmp_path / ODD_NAME
    folder.mkdir()
    for path, part in {folder / "a.parquet": table[:7], folder / "b.parquet": table[7:]}.items():
        pq.write_table(part, path, row_group_size=3)
    pq.write_table(table, tmp_path / "all.parquet", row_group_size=3)
    for location in (folder, folder / "*.parquet", tmp_path / "all.parquet", f"{served}/all.parquet?download=true"):
        assert outcomes(location, h11=[2]) == hodge[5:]
    assert outcomes(folder, h11=[1], h21=[101, 3]) == [QUINTIC]
    assert [record.place for record in read_polytopes(str(folder), [2])][1:3] == ["a.parquet row 7", "b.parquet row 1"]
    pq.write_table(table.drop_columns("h12"), tmp_path / "other.parquet")
    with pytest.raises(InputError, match="no column h12"):
        outcomes(tmp_path / "other.parquet")
    pq.write_table(table.set_column(1, "h11", table["h11"].cast(pa.string())), tmp_path / "other.parquet")
    with pytest.raises(InputError, match="must be whole numbers"):
        outcomes(tmp_path / "other.parquet", h11=[1])


def test_parquet_as_pandas_saves_it(tmp_path):
    vertices = palp_vertices(*next(shipped_polytopes(1)).content)
    frame = pandas.DataFrame({"h12": [21], "vertices": [vertices], "h11": [1]}, index=[7])
    for name in ("a.parquet", "a.parquet.gzip", "a.pq"):
        frame.to_parquet(tmp_path / name, compression="gzip")
        assert outcomes(tmp_path / name) == [(1, 21)]
    (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(InputError, match="b.parquet: .*corrupted"):
        outcomes(tmp_path)
    frame.to_parquet(tmp_path / "parts", partition_cols=["h11"])
    with pytest.raises(InputError, match="no .parquet file directly"):
        outcomes(tmp_path / "parts")


def test_a_cytools_entry_keeps_its_rays_and_a_bad_fan_is_refused(read, tmp_path):
    bad = [ENTRY | {"simplices": "[[0, 1, 2, 3]]"}, ENTRY | {"rays": "[(1, 0, 0, 0)]"}, ENTRY | {"h11": "2"}, 7]
    good, *reasons = read(json.dumps([ENTRY, *bad]))
    assert good == QUINTIC
    for reason, expected in zip(reasons, ["simplices: ", "the rays must be", "Hodge numbers", "the vertices must"]):
        assert expected in reason
    assert next(read_polytopes(str(tmp_path / "list"))).manifolds()[0].ambient.rays.tolist() == list(map(list, RAYS))


def test_intersection_numbers_and_c2_are_those_of_cytools_reference_file(shared):
    path = shared / "data/ks/cy_data.json.gz"
    entries = json.loads(gzip.decompress(path.read_bytes()))
    for entry, record in zip(entries, read_polytopes(str(path)), strict=True):
        form = record.manifolds()[0].intersections
        listed = {tuple(sorted(row[:3])): row[3] for row in json.loads(entry["intersection_numbers"]) if row[3]}
        assert form.numbers == listed, record.place
        assert form.c2.tolist() == json.loads(entry["c2"]), record.place


def test_the_public_files(shared):
    folder = shared / "data/ks"
    records = list(read_polytopes(str(folder / "v26.gz")))
    by_rows = [record for record in records if record.content[0].startswith("26 4")]
    assert (len(records), len(by_rows)) == (78468, 45)
    for record in (records[0], by_rows[0]):
        assert record.manifolds()[0].h21 == record.h21
    assert sum(1 for _ in read_polytopes(str(folder / "w5.ip.gz"))) == 184026
    assert sum(1 for _ in read_polytopes(str(folder / "parquet"), [2, 3])) == 36 + 244
