"""These tests use cyscan as it is installed from a wheel, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from a copy, since setuptools would keep files of an earlier build."""
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "cyscan", source / "cyscan", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "."], cwd=source, check=True)
    return next(source.glob("*.whl"))


@pytest.fixture(scope="session")
def environment(wheel, tmp_path_factory):
    """The variables of a new user with a new virtual environment. It borrows our packages and compiled kernels."""
    home = tmp_path_factory.mktemp("home")
    venv.create(folder := home / "venv", symlinks=True)
    install = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--quiet", "--no-deps"]
    subprocess.run([*install, "--ignore-installed", wheel], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for kernel in ROOT.glob("cyscan/**/__pycache__/*.nbc"):
        shutil.copy(kernel, packages / kernel.relative_to(ROOT))
    return {"HOME": str(home), "PATH": f"{folder / 'bin'}:{os.defpath}", "LANG": "C.UTF-8"}
