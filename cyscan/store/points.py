"""A sample on disk, with the manifold that it lies on."""

import os

from cyscan.catalogs.geometry_file import geometry_from_json
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.sampling.points import Points
from cyscan.store.arrays import Group, write_group
from cyscan.store.folders import new_folder


def save_points(points: Points, folder: str | os.PathLike[str]) -> None:
    """Write a Zarr group into a new or empty folder."""
    attributes = {"geometry": points.manifold.to_json(), "draws": points.draws, "report": points.report}
    write_group(new_folder(folder), "points", attributes, {"z": points.z, "weight": points.weight, "draw": points.draw})


def load_points(folder: str | os.PathLike[str], manifold: CalabiYau | None = None) -> Points:
    """What `save_points` or `cyscan sample --out` wrote. `manifold` names another triangulation than the stored one."""
    group = Group(folder, "points")
    manifold = manifold or geometry_from_json(group.attributes["geometry"])
    return Points(
        manifold, group["z"], group["weight"], group["draw"], group.attributes["draws"], group.attributes["report"]
    )
