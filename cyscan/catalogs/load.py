"""One entrance for every way to name a geometry."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cyscan.catalogs.documents import read_document
from cyscan.catalogs.geometry_file import geometry_from_json
from cyscan.catalogs.weights import polytope_of_weights
from cyscan.errors import InputError, located, suggestion
from cyscan.geometry.calabi_yau import CalabiYau

BUILT_IN: dict[str, dict[str, Any]] = {
    "quintic": {"configuration": [[5]]},
    "fermat-quintic": {"ambient": [4], "polynomials": ["x0^5 + x1^5 + x2^5 + x3^5 + x4^5"]},
    "bicubic": {"configuration": [[3], [3]]},
    "tetraquadric": {"configuration": [[2], [2], [2], [2]]},
    "tian-yau": {"configuration": [[3, 0, 1], [0, 3, 1]]},
    "schoen": {"configuration": [[1, 1], [3, 0], [0, 3]]},
    "fermat-quartic": {"ambient": [3], "polynomials": ["x0^4 + x1^4 + x2^4 + x3^4"]},
}


def load_geometry(geometry: Any, seed: int = 0, *, folder: Path = Path()) -> CalabiYau:
    """A manifold from a built-in name, a configuration matrix, `weights:...`, a geometry file, or a file's keys.

    `seed` draws the coefficients where no polynomials are given. Relative paths start from `folder`.

    >>> load_geometry("[[3],[3]]").euler
    -162
    """
    if isinstance(geometry, CalabiYau):
        return geometry
    if isinstance(geometry, Mapping):
        return geometry_from_json(dict(geometry), seed)
    if not isinstance(geometry, str | os.PathLike):
        geometry = json.dumps(geometry, separators=(",", ":"), default=lambda array: array.tolist())
    text = os.fspath(geometry).strip()
    with located(text[:200]):
        manifold, name = _resolve(text, seed, folder)
    return replace(manifold, name=manifold.name or name)


def _resolve(text: str, seed: int, folder: Path) -> tuple[CalabiYau, str]:
    name = text.lower().replace("_", "-")
    if name in BUILT_IN:
        return geometry_from_json(BUILT_IN[name], seed), name
    if name.startswith("weights:"):
        if not re.fullmatch(r"[0-9]{1,9}([,\s]+[0-9]{1,9})*", weights := name.removeprefix("weights:").strip()):
            raise InputError("give whole numbers with commas between them, as in weights:1,1,1,6,9")
        (manifold,) = CalabiYau.from_polytope(polytope_of_weights(list(map(int, re.findall("[0-9]+", weights)))))
        return replace(manifold, seed=seed), name
    path = folder / os.path.expanduser(text)
    if os.path.exists(path):
        return geometry_from_json(read_document(path), seed), path.stem
    if text.startswith(("[", "{")):
        try:
            matrix = json.loads(text.replace("{", "[").replace("}", "]"))
        except (ValueError, RecursionError):
            raise InputError("a configuration matrix is written as rows of whole numbers, as in [[3],[3]]") from None
        return geometry_from_json({"configuration": matrix}, seed), text
    if path.suffix or os.sep in text:
        raise InputError("no such file")
    raise InputError(f"neither a file nor a built-in geometry; {suggestion(name, BUILT_IN)}")
