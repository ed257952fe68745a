"""A fitted metric on disk, with its manifold, its class and its report."""

import os
from typing import TYPE_CHECKING

from cyscan.catalogs.geometry_file import geometry_from_json
from cyscan.store.arrays import Group, write_group
from cyscan.store.folders import new_folder

if TYPE_CHECKING:
    from cyscan.metrics.phi import PhiMetric


def save_metric(metric: "PhiMetric", folder: str | os.PathLike[str]) -> None:
    """Write a Zarr group into a new or empty folder."""
    geometry = {**metric.manifold.to_json(), "kahler_moduli": metric.kahler_moduli.tolist()}
    attributes = {"geometry": geometry, "model": "phi", "report": metric.report}
    write_group(new_folder(folder), "metric", attributes, metric.arrays())


def load_metric(folder: str | os.PathLike[str]) -> "PhiMetric":
    """What `save_metric` or `cyscan metric --out` wrote."""
    from cyscan.metrics.phi import PhiMetric
    from cyscan.metrics.quotient import Quotient

    group = Group(folder, "metric")
    manifold = geometry_from_json(group.attributes["geometry"])
    metric = PhiMetric.restored(Quotient(manifold, manifold.kahler_class()), group)
    metric.report = group.attributes["report"]
    return metric
