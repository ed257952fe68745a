import json
import shutil
from pathlib import Path

import pytest
from analysis.stand_ins import HOSTILE
from scan.scanning import ODD_NAME, job_file, scan_here

import cyscan


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """Two geometries at four classes, of which the third fails after its fit and the fourth is skipped before it."""
    folder = tmp_path_factory.mktemp("survey") / ODD_NAME
    geometries = {"list": ["named.json", "[[2], [2], [3]]"]}
    job = job_file(folder, name=HOSTILE, geometries=geometries, kahler={"grid": 4}, stages=["stand_ins:later"])
    shutil.copy(Path(__file__).with_name("stand_ins.py"), folder)
    (folder / "named.json").write_text(json.dumps({"name": HOSTILE, "configuration": [[3], [3]]}))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        study = scan_here(job, folder / "study")
        assert study.sync()["added"] == 8
        yield study


@pytest.fixture
def copy(survey, tmp_path):
    shutil.copytree(survey.store.folder.parent, tmp_path / ODD_NAME)
    return cyscan.open_study(tmp_path / ODD_NAME / "study")
