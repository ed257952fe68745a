"""Lists of reflexive polytopes: PALP text, weight systems, Parquet shards and CYTools' JSON."""

import fnmatch
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from cyscan.catalogs.palp import HEADER, hodge_of, palp_vertices, parse_palp
from cyscan.catalogs.sources import head_of, joined, limited, reading, text_of, without_query
from cyscan.catalogs.weights import is_weight_system, polytope_of_weights, weights_of
from cyscan.errors import InputError, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.polytopes import ReflexivePolytope, Triangulations
from cyscan.geometry.toric import ToricVariety

SHIPPED_H11 = range(1, 6)
SHIPPED_FOLDER = files("cyscan.catalogs") / "data"

Wanted = Collection[int] | None


@dataclass(frozen=True)
class PolytopeRecord:
    """One entry of a list, unparsed, so that a bad one costs only itself. The Hodge numbers are the list's own."""

    place: str
    kind: str
    content: Any
    h11: int | None = None
    h21: int | None = None

    def polytope(self) -> ReflexivePolytope:
        if self.kind == "palp":
            return ReflexivePolytope(palp_vertices(*self.content), "M")
        if self.kind == "weights":
            return polytope_of_weights(weights_of(self.content))
        if self.kind == "parquet":
            return ReflexivePolytope(_matrix(self.content, "vertices"), "M")
        return ReflexivePolytope(_matrix(self.content.get("vertices"), "vertices"), "N")

    def has_own_fan(self, triangulations: Triangulations) -> bool:
        """The first triangulation of an entry that has its own is that one."""
        return self.kind == "cytools" and "simplices" in self.content and triangulations in ("first", 1)

    def manifolds(self, triangulations: Triangulations = "first") -> list[CalabiYau]:
        polytope = self.polytope()
        if self.has_own_fan(triangulations):
            found = [CalabiYau.in_polytope(polytope, _own_fan(polytope, self.content))]
        else:
            found = CalabiYau.from_polytope(polytope, triangulations)
        computed = found[0].h11, found[0].h21
        if found[0].dimension == 3 and any(a not in (None, b) for a, b in zip((self.h11, self.h21), computed)):
            hint = "; are the vertices in the other lattice?" * ((self.h21, self.h11) == computed)
            raise InputError(
                f"the list has the Hodge numbers {self.h11, self.h21}, but the vertices give {computed}{hint}"
            )
        return found


def _own_fan(polytope: ReflexivePolytope, entry: dict[str, Any]) -> ToricVariety:
    """The rays keep the entry's order, which its c2 and intersection numbers follow. Its simplices index `N_points`."""
    rays, simplices, points = (_matrix(entry.get(key), key) for key in ("rays", "simplices", "N_points"))
    if sorted(rays) != sorted(polytope.rays.tolist()):
        raise InputError("the rays must be the polytope's boundary points that are not inside facets")
    places = {label: rays.index(point) for label, point in enumerate(points) if point in rays}
    with located("simplices"):
        if others := {label for simplex in simplices for label in simplex} - places.keys():
            raise InputError(f"point {min(others)} of N_points is not a ray")
        ambient = ToricVariety.from_fan(rays, [[places[label] for label in simplex] for simplex in simplices])
        if (ambient.curves.sum(1) < 0).any():
            raise InputError("a cone does not lie over a face of the polytope")
    return ambient


def _matrix(value: Any, what: str) -> list[list[int]]:
    try:
        rows = json.loads(value.replace("(", "[").replace(")", "]")) if isinstance(value, str) else value
        if rows and all(type(entry) is int for row in rows for entry in row):
            return rows
    except (ValueError, TypeError, RecursionError):
        pass
    raise InputError(f"the {what} must be rows of whole numbers, not {value!r:.60}")


def shipped_polytopes(h11: int) -> Iterator[PolytopeRecord]:
    return read_polytopes(str(SHIPPED_FOLDER / f"h11_{h11}.txt.gz"))


def read_polytopes(location: str, h11: Wanted = None, h21: Wanted = None) -> Iterator[PolytopeRecord]:
    """Stream a file or URL. Records whose listed Hodge numbers are not wanted are left out.

    Parquet files are told by their names, and may be given as a pattern or a folder; the others by their first lines.
    """
    import fsspec

    with reading(location):
        system, path = fsspec.url_to_fs(location)
        folder = "http" not in system.protocol and system.isdir(path)
    if folder or re.search(r"\.(parquet(\.\w+)?|parq|pq)$", without_query(location).lower()):
        with reading(location):
            if not (paths := _matching(system, f"{path}/*.parquet" if folder else path)):
                raise InputError("there is no .parquet file directly in this folder") if folder else FileNotFoundError()
        for shard in paths:
            with reading(location if shard == path else shard), system.open(shard, "rb") as stream:
                yield from _parquet_records(stream, f"{shard.rpartition('/')[2]} " * (shard != path), h11, h21)
        return
    with text_of(location) as lines:
        for record in parse_polytope_list(lines):
            if all(
                not wanted or given is None or given in wanted
                for given, wanted in ((record.h11, h11), (record.h21, h21))
            ):
                yield record


def parse_polytope_list(lines: Iterable[str]) -> Iterator[PolytopeRecord]:
    """The records in the lines of a list in any of the text formats."""
    head, lines = head_of(lines)
    numeric = [line.strip() for line in head if re.match(r"\s*+-?[0-9]++[\s,;]++-?[0-9]", line)]
    if re.match(r"\s*+\[\s*+\{", "".join(head)):
        from cyscan.catalogs.documents import json_values

        yield from _json_records(json_values(joined(lines)))
    elif sum(map(is_weight_system, numeric)) > len(numeric) / 2:
        for number, line in enumerate(map(str.strip, limited(lines)), start=1):
            if re.match(r"[-+]?[0-9](?![0-9]*+\s++[A-Za-z]{3})", line):  # not a title, such as 95 weight systems
                yield PolytopeRecord(f"line {number}", "weights", line, *hodge_of(line))
    elif any(map(HEADER.fullmatch, numeric)):
        for number, header, rows in parse_palp(limited(lines)):
            yield PolytopeRecord(f"line {number}", "palp", (header, rows), *hodge_of(header))
    else:
        raise InputError("it holds no polytope: expected a header such as '4 5', or a degree and positive weights")


def _json_records(entries: list[Any]) -> Iterator[PolytopeRecord]:
    for number, entry in enumerate(entries, start=1):
        entry = entry if isinstance(entry, dict) else {}
        h11 = int(entry["h11"]) if re.fullmatch("[0-9]{1,9}", str(entry.get("h11"))) else None
        content = {key: entry[key] for key in ("vertices", "rays", "simplices", "N_points") if key in entry}
        yield PolytopeRecord(f"entry {number}", "cytools", content, h11)


def _matching(system: Any, pattern: str) -> list[str]:
    """The name of a folder that exists is taken as it is, even if it has brackets or stars."""
    folder, _, name = pattern.rpartition("/")
    if "http" in system.protocol or system.isfile(pattern):
        return [pattern]
    if system.isdir(folder):
        return sorted(path for path in system.ls(folder, detail=False) if fnmatch.fnmatch(path.split("/")[-1], name))
    return sorted(system.glob(pattern))


def _parquet_records(stream: Any, name: str, h11: Wanted, h21: Wanted) -> Iterator[PolytopeRecord]:
    """The Hodge numbers of a row group are read first, and its vertices only if some row is wanted."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    file, first = pq.ParquetFile(stream), 1
    if missing := {"vertices", "h11", "h12"} - set(file.schema_arrow.names):
        raise InputError(f"it has no column {min(missing)}; a list of polytopes has vertices, h11 and h12")
    for group in range(file.num_row_groups):
        hodge = file.read_row_group(group, ["h11", "h12"])
        if any(column.null_count or not pa.types.is_integer(column.type) for column in hodge.columns):
            raise InputError("h11 and h12 must be whole numbers in every row, in columns of an integer type")
        keep = np.ones(len(hodge), bool)
        for column, wanted in zip(hodge.columns, (h11, h21)):
            keep &= np.isin(column.to_numpy(), list(wanted)) if wanted else True
        start = 0
        for batch in file.iter_batches(4096, [group], ["vertices", "h11", "h12"]) if keep.any() else ():
            places = np.flatnonzero(keep[start : start + len(batch)])
            for place, row in zip(places + first + start, batch.take(places).to_pylist()):
                yield PolytopeRecord(f"{name}row {place}", "parquet", row["vertices"], row["h11"], row["h12"])
            start += len(batch)
        first += len(hodge)
