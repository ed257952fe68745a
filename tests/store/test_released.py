"""What a release has stored opens whole in every later one.

Each archive in `released/` holds a small study, metrics of each kind and a classifier, all made by cyscan, and in
`recorded.json` what that cyscan read from them. An archive is never changed or removed. When the format's version
rises, or a new kind of thing is stored, add one:

    python tests/store/test_released.py tests/store/released/NAME.tar.xz
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

import cyscan
from cyscan.classifiers.batches import Actions
from cyscan.store.classifiers import load_dataset
from cyscan.store.format import FORMAT
from cyscan.store.health import verify
from cyscan.store.study import StudyStore

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))
SMALL = {"steps": 60, "width": 16, "depth": 2, "points": 1000, "strict": False}
JOB = {
    "name": "released",
    "geometries": {"list": ["quintic", "ks:2:1", "[[4]]"]},
    "stages": {"sample": {"points": 20}, "quotients": {"groups": ["Z5"]}, "quotient_metrics": SMALL},
}
FITS = {
    "toric": lambda: cyscan.fit_metric("ks:2:1", **SMALL),
    "algebraic": lambda: cyscan.fit_metric("fermat-quintic", model="algebraic", degree=2, points=1000),
    "matrix": lambda: cyscan.fit_metric("fermat-quintic", model="matrix", **SMALL),
    "region": lambda: cyscan.fit_region("ks:2:1", [[1, 1], [1, 2]], **SMALL),
}


def pairs(values):
    return np.stack([values.real, values.imag], axis=-1).tolist()


def complexes(values):
    return np.array(values) @ [1, 1j]


def make(archive):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = cyscan.run(JOB, folder / "study", workers=1)
        for name, fit in FITS.items():
            cyscan.save_metric(fit(), folder / name)
        options = {"source": "generated", "cicys": 15, "split": "hodge", "steps": 30, "width": 8, "device": "cpu"}
        classifier = cyscan.train_classifier("Z2", out=folder / "training", **options)
        data = load_dataset(folder / "training")
        actions = data.actions(np.arange(0, len(data.kinds), len(data.kinds) // 4))
        shutil.move(folder / "training" / "model", folder / "classifier")
        shutil.rmtree(folder / "training")
        for view in (folder / "study").glob("mlflow*"):
            view.unlink()
        tables = {name: study.query(name).table().to_pylist() for name in study.store.header["tables"]}
        recorded = {"tables": tables, "points": {}, "metrics": {}}
        for row in tables["main"]:
            points = study.points(row["id"])
            recorded["points"][row["id"]] = {"z": pairs(points.z[-2:]), "mass": points.weight.mean()}
        for place in [*map(folder.joinpath, FITS), *folder.glob("study/metrics/*/*")]:
            metric = cyscan.load_metric(place)
            vectors = metric.tangents(z := cyscan.sample(metric.manifold, 2).z)
            values = {"z": pairs(z), "vectors": pairs(vectors), "g": pairs(metric(z, vectors))}
            recorded["metrics"][str(place.relative_to(folder))] = values | {"sigma": metric.report["sigma"]}
        asked = [getattr(actions, name).tolist() for name in ("configurations", "images", "phases")]
        recorded["classifier"] = {"actions": asked, "scores": classifier.vote(actions).scores.tolist()}
        (folder / "recorded.json").write_text(json.dumps(recorded))
        with tarfile.open(archive, "x:xz") as packed:
            for path in sorted(folder.iterdir()):
                packed.add(path, path.name, filter=lambda file: file.replace(uname="", gname="", deep=False))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def released(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("released"), filter="data")
    return folder, json.loads((folder / "recorded.json").read_text())


def test_the_present_format_has_an_archive():
    formats = set()
    for archive in ARCHIVES:
        with tarfile.open(archive) as packed:
            formats.add(json.load(packed.extractfile("study/study.json"))["format"])
    assert formats == set(range(1, FORMAT + 1))


def test_the_study_has_its_rows_and_points(released):
    folder, recorded = released
    study = cyscan.open_study(folder / "study")
    assert verify(study.store)["damaged"] == []
    assert study.complete
    for name, rows in recorded["tables"].items():
        assert study.query(name, columns=list(rows[0])).table().to_pylist() == rows
    for row, expected in recorded["points"].items():
        points = study.points(row)
        assert (pairs(points.z[-2:]), points.weight.mean()) == (expected["z"], pytest.approx(expected["mass"], 1e-14))
        assert points.max_residual < 1e-10


def test_the_metrics_have_their_values(released):
    """Networks compute in float32, and round otherwise on another processor."""
    folder, recorded = released
    for name, expected in recorded["metrics"].items():
        metric, g = cyscan.load_metric(folder / name), complexes(expected["g"])
        found = metric(complexes(expected["z"]), complexes(expected["vectors"]))
        np.testing.assert_allclose(found, g, rtol=0, atol=2e-5 * np.abs(g).max(), err_msg=name)
        assert metric.report["sigma"] == expected["sigma"]


def test_the_classifier_has_its_scores(released):
    folder, recorded = released
    assert verify(StudyStore(folder / "classifier"))["parts"] == 1
    actions = Actions("Z2", *(np.array(values, np.int8) for values in recorded["classifier"]["actions"]))
    scores = cyscan.load_classifier(folder / "classifier").vote(actions).scores
    assert scores.tolist() == pytest.approx(recorded["classifier"]["scores"], abs=1e-5)


def test_the_study_can_be_logged_and_drawn(released, monkeypatch):
    folder, recorded = released
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    study = cyscan.open_study(folder / "study")
    fits = [row for rows in recorded["tables"].values() for row in rows if row.get("metric_key")]
    assert study.sync()["added"] == len(fits) > 0
    assert "training curve" in study.report().read_text("utf-8").lower()


if __name__ == "__main__":
    make(sys.argv[1])
