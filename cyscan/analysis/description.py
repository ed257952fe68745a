"""All that is known of one geometry without fitting a metric."""

from typing import Any

from cyscan.catalogs.load import load_geometry
from cyscan.errors import CyscanError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.description import class_volume, cycle_volumes, invariants, topology


def describe(geometry: CalabiYau | Any, kahler_moduli: Any = None) -> dict[str, Any]:
    """Topology, the ambient space and its Kahler cone, and volumes at one class, as plain Python values.

    The topology is that of the smooth family. Given polynomials are searched for singular points.
    """
    manifold = load_geometry(geometry)
    t = manifold.kahler_class(kahler_moduli)
    return {
        "name": manifold.name,
        **invariants(manifold),
        **topology(manifold),
        "kahler_cone_tip": manifold.kahler_cone.tip.tolist(),
        **class_volume(manifold, t),
        **cycle_volumes(manifold, t),
        **(_singularities(manifold) if manifold.given_polynomials else {}),
    }


def _singularities(manifold: CalabiYau) -> dict[str, Any]:
    from cyscan.metrics.singularities import singularity_columns
    from cyscan.metrics.tuning import tuned_quotient

    try:
        return singularity_columns(tuned_quotient(manifold, manifold.kahler_cone.tip))
    except CyscanError as error:
        return {"singular": None, "warning": f"the search for singular points failed: {error}"}
