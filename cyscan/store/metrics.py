"""A fitted metric on disk, with its manifold, its class and its report; and the state of a fit under way."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cyscan.catalogs.geometry_file import geometry_from_json
from cyscan.errors import InputError
from cyscan.store.arrays import Group, write_group
from cyscan.store.folders import new_folder
from cyscan.store.places import Location

if TYPE_CHECKING:
    from cyscan.metrics.metric import FittedMetric
    from cyscan.metrics.perceptron import Network
    from cyscan.metrics.quotient import Quotient


def save_metric(metric: "FittedMetric", folder: str | os.PathLike[str]) -> None:
    """Write a Zarr group into a new or empty folder."""
    if not hasattr(metric, "arrays"):
        raise InputError("only a fitted metric can be saved")
    write_metric(metric, new_folder(folder))


def write_metric(metric: "FittedMetric", folder: Path) -> None:
    geometry = {**metric.manifold.to_json(), "kahler_moduli": metric.kahler_moduli.tolist()}
    attributes = {"geometry": geometry, **metric.description(), "report": metric.report}
    arrays = metric.arrays() | {"curve": metric.curve}
    if metric.deck is not None:
        attributes["sheets"], arrays["deck"] = metric.sheets, metric.deck
    write_group(folder, "metric", attributes, arrays)


def load_metric(folder: Location, network: "Network | None" = None) -> "FittedMetric":
    """What `save_metric` or `cyscan metric --out` wrote.

    Stored data never runs code, so a metric that was fitted with your own `network` needs that again.
    """
    from cyscan.metrics.algebraic import AlgebraicMetric
    from cyscan.metrics.descent import AveragedMetric
    from cyscan.metrics.phi import PhiMetric
    from cyscan.metrics.quotient import Quotient

    group = Group(folder, "metric")
    attributes = group.attributes
    if ("network" in attributes) != (network is not None):
        own = f"the network {attributes['network']}; pass it as `network`" if "network" in attributes else None
        raise InputError(f"{group.folder} was fitted with {own or 'a built-in model, and takes no network'}")
    manifold = geometry_from_json(attributes["geometry"])
    quotient = Quotient(manifold, manifold.kahler_class()).changed(group["shift"], group["bend"])
    metric: FittedMetric
    if "inputs" in attributes:
        metric = _ansatz(quotient, group, network)
    elif attributes["model"] == "phi":
        metric = PhiMetric.restored(quotient, group, "region" in attributes)
    else:
        metric = AlgebraicMetric(quotient, attributes["model"], group["exponents"], group["entries"])
    if "sheets" in attributes:
        metric.deck = group["deck"]
        metric = AveragedMetric(metric, group["deck"]) if "averaged" in attributes else metric
    metric.curve, metric.report = group["curve"], attributes["report"]
    return metric


def _ansatz(quotient: "Quotient", group: Group, network: "Network | None") -> "FittedMetric":
    import torch

    from cyscan.metrics.ansatze import AnsatzMetric
    from cyscan.metrics.inputs import Inputs
    from cyscan.metrics.perceptron import own_network, perceptron

    stored = group.attributes
    inputs = Inputs.restored(quotient, group) if stored["inputs"] == "global" else None
    metric = AnsatzMetric(quotient, stored["model"], stored["inputs"], stored["reference"], inputs)
    metric.origin |= {name: stored[name] for name in ("network", "width", "depth") if name in stored}
    metric.damping, metric.history = stored["damping"], stored["history"]
    if network is None:
        metric.network = perceptron(metric.sizes, stored["width"], stored["depth"], None, 0)
    else:
        metric.network = own_network(network, metric.sizes, 0)
    state = metric.network.state_dict()
    if {name: list(value.shape) for name, value in state.items()} != stored["shapes"]:
        raise InputError(f"the network's parameters are not those in {group.folder}, which are {stored['shapes']}")
    metric.network.load_state_dict({k: torch.tensor(group[f"network.{k}"]).view(v.shape) for k, v in state.items()})
    return metric


def save_state(state: Mapping[str, Any], folder: Path) -> None:
    """Real arrays of any shape, as one vector."""
    layout = [(name, array.shape, array.dtype.name) for name, array in state.items()]
    write_group(folder, "checkpoint", {"layout": layout}, {"values": np.concatenate([*map(np.ravel, state.values())])})


def load_state(folder: str | os.PathLike[str]) -> dict[str, Any]:
    group = Group(folder, "checkpoint")
    layout = group.attributes["layout"]
    parts = np.split(group["values"], np.cumsum([int(np.prod(shape)) for _, shape, _ in layout])[:-1])
    return {name: part.reshape(shape).astype(dtype) for (name, shape, dtype), part in zip(layout, parts)}
