"""One entrance for every way to name a geometry. Given a `CalabiYau`, it needs neither pydantic nor YAML."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cyscan.catalogs.kreuzer_skarke import SHIPPED_H11, shipped_polytopes
from cyscan.catalogs.public import LISTS, listed_cicy
from cyscan.catalogs.sources import resolved
from cyscan.catalogs.weights import polytope_of_weights
from cyscan.errors import InputError, closest, located, suggestion
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.polytopes import from_cytools

_FERMAT = "x0^5 + x1^5 + x2^5 + x3^5 + x4^5"
BUILT_IN: dict[str, dict[str, Any]] = {
    "quintic": {"configuration": [[5]]},
    "fermat-quintic": {"ambient": [4], "polynomials": [_FERMAT]},
    "dwork-quintic": {"ambient": [4], "polynomials": [f"{_FERMAT} - 5 psi x0 x1 x2 x3 x4"], "parameters": {"psi": 0.5}},
    "bicubic": {"configuration": [[3], [3]]},
    "tetraquadric": {"configuration": [[2], [2], [2], [2]]},
    "tian-yau": {"configuration": [[3, 0, 1], [0, 3, 1]]},
    "schoen": {"configuration": [[1, 1], [3, 0], [0, 3]]},
    "fermat-quartic": {"ambient": [3], "polynomials": ["x0^4 + x1^4 + x2^4 + x3^4"]},
}
PREFIXES = ("weights", "ks", *LISTS)


def load_geometry(
    geometry: Any, seed: int = 0, *, parameters: Mapping[str, complex] | None = None, folder: Path = Path()
) -> CalabiYau:
    """A manifold from a built-in name, a configuration matrix, `cicy:N`, `ks:H11:N`, `weights:...`, a geometry file, a
    file's keys, or a CYTools Polytope, Triangulation or CalabiYau.

    `seed` draws the coefficients where no polynomials are given, and `parameters` sets named numbers in those that are.
    Relative paths start from `folder`.

    >>> load_geometry("[[3],[3]]").euler
    -162
    """
    if type(geometry).__module__.partition(".")[0] == "cytools":
        polytope, ambient = from_cytools(geometry)
        geometry = replace(CalabiYau.in_polytope(polytope, ambient), seed=seed)
    if isinstance(geometry, CalabiYau):
        return _built(geometry, seed, parameters)
    if isinstance(geometry, Mapping):
        return _built(dict(geometry), seed, parameters)
    if not isinstance(geometry, str | os.PathLike):
        try:
            geometry = json.dumps(geometry, separators=(",", ":"), default=lambda array: array.tolist())
        except (AttributeError, ValueError, TypeError, RecursionError):
            raise InputError(f"{geometry!r:.80} is not a geometry") from None
    text = os.fspath(geometry).strip()
    with located(text[:200]):
        found, name = _resolve(text, seed, folder)
        manifold = _built(found, seed, parameters)
    return replace(manifold, name=manifold.name or name)


def _built(found: Any, seed: int, parameters: Mapping[str, complex] | None) -> CalabiYau:
    if isinstance(found, CalabiYau):
        if parameters:
            raise InputError(f"no polynomial has the parameter {min(parameters)!r}")
        return found
    from cyscan.catalogs.geometry_file import geometry_from_json

    return geometry_from_json(found, seed, parameters)


def _resolve(text: str, seed: int, folder: Path) -> tuple[Any, str]:
    """A manifold or the contents of a geometry file, and a name for it."""
    from cyscan.catalogs.documents import read_document

    name = text.lower().replace("_", "-") if ":" in text else re.sub("[_ –]", "-", text.lower())
    prefix, colon, rest = map(str.strip, name.replace("favorable", "favourable").partition(":"))
    if name in BUILT_IN:
        return BUILT_IN[name], name
    if colon and prefix == "weights":
        if not re.fullmatch(r"[\[{(]?\s*[0-9]{1,9}([,\s]+[0-9]{1,9})+\s*[\]})]?", rest):
            raise InputError('give whole numbers with commas between them; in a YAML list, quote "weights:1,1,1,6,9"')
        (manifold,) = CalabiYau.from_polytope(polytope_of_weights(list(map(int, re.findall("[0-9]+", rest)))))
        return replace(manifold, seed=seed), name
    if colon and prefix == "ks":
        return replace(_shipped(rest), seed=seed), name
    if colon and prefix in LISTS:
        if not re.fullmatch("[0-9]{1,9}", rest):
            raise InputError(f"give the number in the list, as in {prefix}:7862")
        return replace(listed_cicy(prefix, int(rest)).checked_manifold(), seed=seed), name
    path = Path(resolved(text, folder))
    if os.path.exists(path):
        return read_document(path), path.stem
    if text.startswith(("[", "{", "(")):
        return _configuration(text), text[:200]
    if colon and (close := closest(prefix, PREFIXES)):
        raise InputError(f"unknown list {prefix!r}; did you mean {close!r}?")
    if path.suffix or os.sep in text:
        raise InputError("no such file")
    raise InputError(f"neither a file nor a built-in geometry; {suggestion(name, BUILT_IN)}")


def _configuration(text: str) -> dict[str, Any]:
    """Rows in any brackets, or with semicolons between them. Each may start with its factor's dimension and a bar.

    >>> _configuration("{{3, 0, 1}, {0, 3, 1}}") == _configuration("[3 0 1; 0 3 1]"), _configuration("[5|3 3]")
    (True, {'configuration': [[3, 3]], 'ambient': [5]})
    """
    text = text.translate(str.maketrans("{}()", "[][]"))
    nested = re.fullmatch(r"\[(?:\s*+\[[^\[\]]*+\]\s*+[,;]?)++\s*+\]", text)
    flat = re.fullmatch(r"\[[^\[\]]*+\]", text) and re.search("[;|]", text)  # [3, 3] could be a row or a column
    texts = re.findall(r"\[([^\[\]]*)\]", text) if nested else text[1:-1].split(";") if flat else [""]
    number = r"[0-9]{1,9}+(?:\.0*+)?+(?![0-9.])\s*+"
    rows = [re.fullmatch(rf"\s*+(?:P?\^?([0-9]{{1,9}})\s*+\|\s*+)?((?:{number},?\s*+)++)", row) for row in texts]
    if not all(rows) or len({row[1] is None for row in rows if row}) > 1:
        raise InputError("a configuration matrix is written as rows of whole numbers, as in [[3],[3]] or [2|3; 2|3]")
    matrix = [list(map(int, re.findall(r"([0-9]+)\.?0*", row[2]))) for row in rows if row]
    ambient = [int(row[1]) for row in rows if row and row[1]]
    return {"configuration": matrix} | ({"ambient": ambient} if ambient else {})


def _shipped(place: str) -> CalabiYau:
    numbers = re.fullmatch(r"([0-9])\s*[:,]\s*([0-9]{1,9})", place)
    if not numbers or int(numbers[1]) not in SHIPPED_H11:
        raise InputError(f"give h11, from 1 to {SHIPPED_H11[-1]}, and a position in that set, as in ks:2:7")
    records = list(shipped_polytopes(int(numbers[1])))
    if not 1 <= int(numbers[2]) <= len(records):
        raise InputError(f"the polytopes with h11 = {numbers[1]} are numbered from 1 to {len(records)}")
    return records[int(numbers[2]) - 1].manifolds()[0]
