import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from analysis.stand_ins import HOSTILE
from scan.scanning import command, refusal, scan_here

import cyscan
from cyscan.analysis.report import cones, figures, summary
from cyscan.scan.tracking.runs import Runs


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])

    def has(self, *texts):
        return "\n".join(["", *texts, ""]) in "\n".join(["", *self.texts, ""])


def test_the_report_stands_alone_keeps_text_as_text_and_goes_to_mlflow(survey, copy):
    written = json.loads(command("report", copy.store.folder, "--json").out)
    page = Page(written["out"])
    assert "script" not in page.tags
    assert all(link.startswith(("data:image/svg+xml;", "#")) for link in page.links)
    assert page.has(
        HOSTILE, "A scan of Calabi-Yau manifolds, with the stages topology, stand_ins:fit, stand_ins:later."
    )
    assert page.has("rows", "8", "ok", "4", "skipped", "2", "failed", "2", "median σ", "0.0255")
    assert page.has("failed", "2", f"ValueError: {HOSTILE}", "named.json", "skipped", "2")
    assert page.has("topology", "8", "stand_ins:fit", "6", "stand_ins:later", "4")
    for caption in ("The ambient Kähler cone is shaded.", "Training curves of 2 metrics in the table covers."):
        assert page.has(caption)
    assert page.has("A section of the ambient Kähler cone, with its rays.")

    client = Runs(copy.store).client
    assert [item.path for item in client.list_artifacts(written["run_id"])] == ["report.html"]
    (logged,) = (copy.store.folder / "mlflow-artifacts").rglob("report.html")
    assert logged.read_bytes() == Path(written["out"]).read_bytes()
    assert not (survey.store.folder / "mlflow-artifacts").exists()  # the copy's database had the original's path
    assert "already exists" in refusal("report", copy.store.folder, "--out", copy.store.folder / "study.json")


def test_a_report_on_a_scan_that_has_just_begun_and_has_no_mlflow(copy):
    for path in [*map(copy.store.shard_path, copy.store.finished_shards()), copy.store.folder / "mlflow.db"]:
        path.unlink()
    for _ in range(2):
        with pytest.warns(UserWarning, match="written, but not logged"):
            page = Page(copy.report())
    assert page.has("rows", "0")
    assert any(re.match("This report is partial.* 0 of", text) for text in page.texts)


def test_a_report_on_quotients(tmp_path):
    """The quintic's quotient by Z5 has (1, 21). Its action is found again at the second class, and counts once."""
    stages = {"quotients": {"groups": ["Z5"]}}
    job = {"geometries": {"list": ["quintic"]}, "kahler": {"points": [[1], [2]]}, "stages": stages}
    with pytest.warns(UserWarning, match="not logged"):
        page = Page(scan_here(job, tmp_path / "study").report(tmp_path / "report.html"))
    assert page.has("Z5", "1", "0", "1", "(1,\N{NO-BREAK SPACE}21)")


def test_a_summary_does_not_depend_on_how_the_shards_are_batched(survey, monkeypatch):
    for name, value in {"SAMPLE": 3, "CONE_POINTS": 1, "CURVES": 2, "EXTREMES": 2}.items():
        monkeypatch.setattr(summary, name, value)
    whole = summary.summarise(survey.store, survey.store.finished_shards())
    monkeypatch.setattr("cyscan.analysis.shards.BATCH_SHARDS", 1)
    for name, table in summary.summarise(survey.store, survey.store.finished_shards()).items():
        if name != "statistics":
            assert sorted(map(repr, table.to_pylist())) == sorted(map(repr, whole[name].to_pylist())), name
    ok = survey.table(where="status == 'ok'")
    assert whole["sample"]["sigma"].to_pylist() == list(ok.sort_values("id").sigma[:3])
    found = {row["name"]: row for row in whole["statistics"].to_pylist()}
    assert found["volume"]["sum"] == pytest.approx(ok.volume.sum())
    assert found["smallest_curve"]["max"] == pytest.approx(max(ok.curve_volumes.map(min) / ok.volume ** (1 / 3)))


def test_the_facets_of_a_cone_are_its_extremal_curves():
    """The first is that of P(1,1,1,6,9), whose tip is where both have volume one; the second is a square pyramid."""
    cone = cyscan.load_geometry("weights:1,1,1,6,9").kahler_cone
    assert (cones.facets(cone.walls.astype(int)) @ cone.tip).tolist() == [1, 1]
    square = np.array([[1, 0, 1], [-1, 0, 1], [0, 2, 2], [0, -1, 1], [0, 0, 1], [1, 1, 2]])
    assert cones.extremal_rays(square).tolist() == [[-1, -1, 1], [-1, 1, 1], [1, -1, 1], [1, 1, 1]]
    assert len(cones.facets(square)) == 4


@pytest.mark.parametrize("values", [np.arange(-960, 961, 2), np.arange(1, 492), np.array([3, 3]), np.arange(5)])
def test_evenly_spread_whole_numbers_give_even_bars(values):
    heights = np.histogram(values, figures._whole_edges(values))[0]
    assert heights.sum() == len(values)
    assert len(set(heights[:-1])) <= 1
    assert len(heights) <= figures.BARS


def test_manifolds_with_the_same_labels_get_a_cone_each(tmp_path):
    """So do a CICY's representations at one depth, and exported rows."""
    matrices = [[[3], [3]], [[2], [4]], [[2], [2], [3]]]
    job = {"geometries": {"list": [{"name": "X", "configuration": m} for m in matrices]}, "kahler": {"grid": 3}}
    with pytest.warns(UserWarning, match="not logged"):
        page = Page(scan_here(job, tmp_path / "study").report(tmp_path / "report.html"))
    for matrix, (h11, h21) in zip(matrices, [(2, 83), (2, 86), (3, 75)]):
        assert page.has(f"X · {matrix} · h¹¹ = {h11} · h²¹ = {h21}")
