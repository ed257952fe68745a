"""A sample on disk, with the manifold that it lies on. Each block of points is one chunk."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.catalogs.geometry_file import geometry_from_json
from cyscan.errors import StoreError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.sampling.limits import BLOCK_POINTS
from cyscan.sampling.points import Points
from cyscan.store.arrays import Group, create_array, write_group
from cyscan.store.folders import new_folder
from cyscan.store.places import Location


def save_points(points: Points, folder: str | os.PathLike[str]) -> None:
    """Write a Zarr group into a new or empty folder."""
    arrays = {"z": points.z, "weight": points.weight, "draw": points.draw}
    _complete(new_folder(folder), points.manifold, points.draws, points.report, arrays)


def _complete(folder: Path, manifold: CalabiYau, draws: int, report: Mapping[str, Any], arrays: dict[str, Any]) -> None:
    write_group(folder, "points", {"geometry": manifold.to_json(), "draws": draws, "report": dict(report)}, arrays)


def write_coordinates(folder: Path, start: int, z: Complexes) -> None:
    """One block of a `PointsWriter`'s sample, from any process."""
    zarr.open_array(folder / "z", mode="r+")[start : start + len(z)] = z


class PointsWriter:
    """A sample that is never in memory whole. Its owner appends each block's weights and draws, in order."""

    def __init__(self, folder: str | os.PathLike[str], manifold: CalabiYau, count: int) -> None:
        self.folder, self.manifold, self.draws, self._filled = new_folder(folder).absolute(), manifold, 0, 0
        self._z = create_array(self.folder, "z", (count, manifold.ambient.coordinates), complex)
        self._weight = create_array(self.folder, "weight", (count,), float)
        self._draw = create_array(self.folder, "draw", (count,), np.int64)

    def append(self, weight: Floats, draw: Ints, draws: int) -> None:
        rows = slice(self._filled, self._filled + len(weight))
        self._weight[rows], self._draw[rows] = weight * draws, draw + self.draws
        self._filled, self.draws = rows.stop, self.draws + draws

    def close(self, report: Mapping[str, Any]) -> None:
        if self._filled != self._z.shape[0] or self._z.nchunks_initialized != self._z.nchunks:
            raise StoreError(f"a block of points did not arrive in {self.folder}; does every node see that folder?")
        for start in range(0, self._filled, BLOCK_POINTS):
            rows = slice(start, start + BLOCK_POINTS)
            self._weight[rows] = np.asarray(self._weight[rows]) / self.draws
        _complete(self.folder, self.manifold, self.draws, report, {})


def load_points(folder: Location, manifold: CalabiYau | None = None) -> Points:
    """What `save_points` or `cyscan sample --out` wrote. `manifold` names another triangulation than the stored one."""
    group = Group(folder, "points")
    manifold, attributes = manifold or geometry_from_json(group.attributes["geometry"]), group.attributes
    return Points(manifold, group["z"], group["weight"], group["draw"], attributes["draws"], attributes["report"])


def stored_blocks(folder: Location, manifold: CalabiYau) -> Iterator[Points]:
    """The blocks of what a `PointsWriter` wrote, each as a sample in its own right, with the whole one's report."""
    group, before = Group(folder, "points"), 0
    report, total = group.attributes["report"], group.attributes["draws"]
    for start in range(0, report["points"], BLOCK_POINTS):
        z, weight, draw = (group.read(name, slice(start, start + BLOCK_POINTS)) for name in ("z", "weight", "draw"))
        draws = int(draw[-1]) + 1 - before
        yield Points(manifold, z, weight * total / draws, draw - before, draws, report)
        before += draws
