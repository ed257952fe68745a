import json
import zipfile
from pathlib import Path

from tutorials.pages import shell

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = (path for path in (ROOT / "cyscan").rglob("*") if path.is_file() and path.parent.name != "__pycache__")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {str(path.relative_to(ROOT)) for path in files}


def test_the_starter_job_runs_as_init_says(environment, tmp_path):
    def run(line):
        return shell(line, tmp_path, environment)

    assert run("python -c 'import cyscan; print(cyscan.__file__)'").startswith(environment["HOME"])
    advice = run("cyscan init").partition("to run it: ")[2].strip()
    assert json.loads(run(f"{advice} --json"))["ok"] == 6
