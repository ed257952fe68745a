"""Kernels are compiled once, are kept wherever they can be, and are never taken for other code."""

import importlib
import os
import subprocess
import sys

import pytest
from scan.scanning import command, refusal

import cyscan
from cyscan.kernel_cache import KernelCache

PIECE = "from cyscan.kernels import part\n@part\ndef piece(x):\n    return x + {}\n"
WHOLE = """
from cyscan.kernels import kernel
from kernel_piece import piece
from kernel_constants import FACTOR
@kernel
def whole(x):
    return FACTOR * piece(x)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import a small kernel afresh, and give its value at x and whether it came from disk."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "kernel_whole.py").write_text(WHOLE)

    def run(x=1, term=1, factor=10):
        (tmp_path / "kernel_piece.py").write_text(PIECE.format(term))
        (tmp_path / "kernel_constants.py").write_text(f"FACTOR = {factor}")
        for name in ("whole", "piece", "constants"):
            sys.modules.pop(f"kernel_{name}", None)
        importlib.invalidate_caches()
        whole = importlib.import_module("kernel_whole").whole
        return whole(x), bool(whole.stats.cache_hits)

    return run


def test_a_kernel_is_compiled_again_only_for_other_types_or_sources(run):
    assert [run(), run(), run(1.5), run(term=2), run(factor=3), run(1.5)] == [
        (20, False),
        (20, True),
        (25, False),
        (30, False),
        (6, False),
        (25, True),
    ]


def test_a_kernel_is_kept_in_the_users_cache_or_else_not_at_all(run, tmp_path, capsys):
    """A file in a folder's place refuses root too."""
    (tmp_path / "__pycache__").touch()
    assert [run(), run()] == [(20, False), (20, True)]
    (tmp_path / "home").rename(tmp_path / "away")
    (tmp_path / "home").touch()
    assert [run(), run()] == [(20, False)] * 2
    assert capsys.readouterr().err.count("NUMBA_CACHE_DIR") == 1


def test_a_file_that_was_cut_short_is_made_again(run, tmp_path):
    run()
    (kept,) = tmp_path.glob("__pycache__/*")
    kept.write_bytes(kept.read_bytes()[:1000])
    assert [run(), run()] == [(20, False), (20, True)]


def test_each_kind_of_processor_has_its_own_file(run, tmp_path):
    run()
    other = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": ""}
    subprocess.run([sys.executable, "-Bc", "import kernel_whole as k; k.whole(1)"], cwd=tmp_path, env=other, check=True)
    assert len(list(tmp_path.glob("__pycache__/*"))) == 2
    assert run() == (20, True)


def test_compile_leaves_nothing_to_compile_on_threefolds():
    """In a process of its own, since this one may hold kernels already."""
    code = f"import runpy; runpy.run_path({__file__!r})['after_compile']()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=os.path.dirname(__file__))
    assert done.returncode == 0, done.stderr
    assert "from 2 to 5" in refusal("compile", "--dimensions", "3,7")


def after_compile():
    assert command("compile").status == 0
    modules = [module for name, module in sys.modules.items() if name.startswith("cyscan.")]
    kernels = [f for m in modules for f in vars(m).values() if isinstance(getattr(f, "_cache", None), KernelCache)]
    before = {kernel: len(kernel.signatures) for kernel in kernels}
    assert all(before.values()), before
    metric = cyscan.fit_metric("ks:2:3", steps=10, points=1000, strict=False)
    z = cyscan.sample(metric.manifold, 10).z
    cyscan.riemann(metric, z, metric.tangents(z))
    cyscan.describe("dwork-quintic")
    cyscan.fit_metric("bicubic", action="Z3", steps=10, points=1000, strict=False)
    assert not [kernel for kernel in kernels if len(kernel.signatures) > before[kernel]]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", "numpy pydantic rich"),
        ("describe quintic", "numba scipy"),
        ("sample bicubic --points 100", "igraph"),
        ("quotients quintic --group Z5", "scipy.optimize"),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    heavy = f"{unwanted} torch cytools ray mlflow zarr pandas dask matplotlib".split()
    code = "import atexit, sys; from cyscan.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    done = subprocess.run([sys.executable, "-c", code, *arguments.split()], capture_output=True, text=True, check=True)
    assert not set(heavy) & set(done.stdout.splitlines()[-1].split())
