"""The stage `topology`."""

from functools import lru_cache
from typing import Any

from cyscan.catalogs.documents import Model
from cyscan.geometry import description
from cyscan.scan.stages import Row, Stage

_topology = lru_cache(maxsize=1)(description.topology)


def topology(row: Row) -> dict[str, Any]:
    return {**_topology(row.manifold), **description.cycle_volumes(row.manifold, row.kahler_moduli)}


_Matrix = list[list[int]]
TOPOLOGY = Stage(
    topology,
    {"intersection_numbers": _Matrix, "c2": list[int], "configuration": _Matrix, "rays": _Matrix, "cones": _Matrix}
    | {"basis": list[int], "mori_generators": _Matrix}
    | dict.fromkeys(("kahler_divisor", "divisor_volumes", "prime_divisor_volumes", "curve_volumes"), list[float]),
    options=Model,
    cost=0,
)
STAGES = {"topology": TOPOLOGY}
