"""The stage `topology`."""

from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from cyscan.catalogs.documents import Integer, Model
from cyscan.geometry import description
from cyscan.observables.options import Nested
from cyscan.scan.stages import Row, Stage

_topology = lru_cache(maxsize=1)(description.topology)


class TopologyOptions(Model):
    bundles: Annotated[list[list[Annotated[Integer, Field(ge=-1000, le=1000)]]], Nested] | None = None


def topology(row: Row, bundles: list[list[int]] | None = None) -> dict[str, Any]:
    indices = {} if bundles is None else {"indices": list(map(row.manifold.index, bundles))}
    return {**_topology(row.manifold), **description.cycle_volumes(row.manifold, row.kahler_moduli), **indices}


STAGES = {
    "topology": Stage(
        topology,
        {"product": bool, "fundamental_group_order": int, "fingerprint": str}
        | dict.fromkeys(("c2", "basis", "indices"), list[int])
        | dict.fromkeys(("intersection_numbers", "configuration", "rays", "cones", "mori_generators"), list[list[int]])
        | dict.fromkeys(("kahler_divisor", "divisor_volumes", "prime_divisor_volumes", "curve_volumes"), list[float])
        | {"kahler_metric_eigenvalues": list[float]},
        options=TopologyOptions,
        cost=0,
    )
}
