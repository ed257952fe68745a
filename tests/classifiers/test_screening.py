"""`classify predict` and the stage `screen`."""

import json

import pytest
from scan.scanning import command, completed, job_file, refusal, scan_here

import cyscan
from cyscan.classifiers.classifier import Classifier
from cyscan.classifiers.settings import Settings
from cyscan.quotients.action_files import action_from_json
from cyscan.quotients.enumeration import enumerate_actions, equivalent
from cyscan.scan.training.classify import build_dataset, predict
from cyscan.store.classifiers import write_classifier

TETRAQUADRIC = [[2], [2], [2], [2]]
ON_ACTORS = """
import json, pathlib, sys
from cyscan.scan.training.classify import build_dataset, predict
from cyscan.scan.cluster.session import ray_session
with ray_session(None, 2):
    data = build_dataset("Z2", "generated", 3, workers=2)
    found = predict(sys.argv[1], ["tetraquadric", "schoen"], depth=1, workers=2)
pathlib.Path("found.json").write_text(json.dumps([data.fingerprint, found]))
"""


def predicted(*arguments):
    result = command("classify", "predict", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_survivors_get_the_exact_verdict(trained):
    found = predicted(trained.out, "tetraquadric")
    assert found["candidates"] == len(list(enumerate_actions(TETRAQUADRIC, "Z2", distinct=False))) > found["survivors"]
    ((entry,),) = (row["actions"] for row in found["matrices"])
    (quotient,) = cyscan.free_actions("tetraquadric", "Z2")
    assert entry["verdict"] == "free"
    assert equivalent(action_from_json(entry["action"]), quotient.action)
    everything = predicted(trained.out, "tetraquadric", "--threshold", 0)
    assert (everything["refuted"], everything["confirmed_classes"]) == (found["candidates"] - 1, 1)


def test_a_prediction_is_never_a_verdict(trained):
    found = predicted(trained.out, "tetraquadric", "--no-exact", "--threshold", 0)
    assert found["confirmed_classes"] is None
    assert [entry["verdict"] for entry in found["matrices"][0]["actions"]] == [None] * found["candidates"]
    shown = command("classify", "predict", trained.out, "tetraquadric", "--no-exact")
    assert "free" not in shown.out
    assert "survivors are predictions" in shown.err


def test_refusals(trained, tmp_path):
    write_classifier(Classifier.untrained(Settings.of("Z2", "mlp", width=8)), tmp_path)
    chain = [[int(j in (i, i + 1)) for j in range(17)] for i in range(15)] + [[2] + [0] * 14 + [1, 3]]
    for arguments, message in [
        ([trained.out, "tetraquadric", "--group", "Z3"], "is a classifier for Z2, not for Z3"),
        ([tmp_path, json.dumps(chain)], "the matrix is 16 x 17"),
        ([trained.out, "tetraquadric", "--limit", 10], "past the limit of 10;"),
        ([trained.out, "fermat-quartic"], "only threefolds"),
        ([trained.out, "tetraquadric", "--threshold", 1], "threshold: should be less than 1"),
        ([tmp_path / "none", "tetraquadric"], "holds no stored classifier"),
    ]:
        assert message in refusal("classify", "predict", *arguments)


def test_the_stage_agrees_with_the_command(trained, tmp_path):
    (tmp_path / "near").symlink_to(trained.out)
    geometries = {"list": ["tetraquadric", "fermat-quartic"]}
    study = scan_here(
        job_file(tmp_path, geometries=geometries, stages={"screen": {"classifier": "near"}}), tmp_path / "s"
    )
    table, (expected,) = study.table(), predict(trained.out, ["tetraquadric"])["matrices"]
    assert table["status"].tolist() == ["ok", "skipped"]
    assert all(table[name][0] == expected[name] for name in ("candidates", "survivors", "refuted", "confirmed_classes"))
    assert list(map(json.loads, study.table("screened")["action"])) == [expected["actions"][0]["action"]]
    job = job_file(tmp_path, geometries=geometries, stages={"screen": {"classifier": "near", "group": "Z4"}})
    with pytest.raises(cyscan.InputError, match="screen: near is a classifier for Z2, not for Z4"):
        scan_here(job, tmp_path / "other")


def test_actors_give_what_one_process_gives(trained, tmp_path):
    completed("-c", ON_ACTORS, trained.out, cwd=tmp_path)
    fingerprint, found = json.loads((tmp_path / "found.json").read_text())
    assert fingerprint == build_dataset("Z2", "generated", 3).fingerprint
    assert found == predicted(trained.out, "tetraquadric", "schoen", "--depth", 1)
    assert len(found["matrices"]) > 2
