"""The baselines in ../shared/spikes, run on the same equations as cyscan."""

import contextlib
import importlib
import io
import re
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from cyscan.geometry.calabi_yau import CalabiYau

SHARED = Path(__file__).resolve().parents[2] / "shared"


def bench_files(*names: str) -> list[Path]:
    if not (SHARED / "bench").is_dir():
        print(f"skipped: the benchmark geometries and baselines are not in {SHARED}")
        sys.exit()
    return [SHARED / "bench" / f"{name}.json" for name in names]


@cache
def _spike(module: str) -> Any:
    """Imported so that it leaves nothing in its own folder."""
    scratch = Path(tempfile.gettempdir()) / "cyscan-baseline"
    with (
        mock.patch("sys.path", [str(SHARED / "spikes"), *sys.path]),
        mock.patch("sys.dont_write_bytecode", True),
        mock.patch("numba.config.CACHE_DIR", str(scratch)),
    ):
        return importlib.import_module(module)


def _hypersurface(manifold: CalabiYau) -> Any:
    (polynomial,) = manifold.polynomials
    characters, _ = manifold.ambient.characters(polynomial.exponents - 1)
    return _spike("geometry").Hypersurface(manifold.ambient.rays, characters, polynomial.coefficients)


def sampling_rate(manifold: CalabiYau, count: int) -> float:
    """Effective points per CPU second, without its pilot runs."""
    surface, start = _hypersurface(manifold), time.process_time()
    weight = surface.sample(count, np.random.default_rng(1))[2]
    return weight.sum() ** 2 / np.square(weight).sum() / (time.process_time() - start)


def sigma_after(manifold: CalabiYau, seconds: float) -> tuple[float, float]:
    """sigma after training for `seconds` with the recommended settings, and the further seconds spent on the data."""
    factors = manifold.ambient.factors
    characters = sum(n * (n + 1) // 2 for n in factors) if factors else 16
    case = (
        _hypersurface(manifold),
        manifold.kahler_cone.divisor_of(manifold.kahler_class()),
        manifold.volume(),
        characters,
    )
    long = {"lr": 5e-3, "points": 400_000, "batch": 512, "every": 40}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        _spike("train").run(
            case, "soap", [128 if seconds >= 100 else 64] * 3, seconds, **(long if seconds >= 100 else {"lr": 1e-2})
        )
    found = re.search(r"data (\S+)s, .* test (\S+)", printed.getvalue())
    return float(found[2]), float(found[1])
