"""The five ansatze of table 1 of arXiv:2205.13408, around any network.

The network maps (points, features) to (points, outputs) in float64. It has one output for phi; for the others it has
n^2, which are Re + Im of a Hermitian matrix in the point's chart, row by row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cyscan.arrays import Complexes
from cyscan.metrics.charts import Atlas, Patches
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.metric import BLOCK, FittedMetric, Metric, blocks
from cyscan.metrics.network import packed_gram
from cyscan.metrics.perceptron import derivatives
from cyscan.metrics.quotient import Chart, Quotient
from cyscan.metrics.sections import SectionMetric

Sites = dict[str, Tensor]  # what a prediction needs to know of some points; all have the same leading axes


def _hermitian_product(reference: Tensor, predicted: Tensor) -> Tensor:
    product = reference @ predicted
    return (product + product.mH) / 2


ANSATZE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "free": lambda reference, predicted: predicted,
    "additive": lambda reference, predicted: reference + predicted,
    "elementwise": lambda reference, predicted: reference + reference * predicted,
    "matrix": lambda reference, predicted: reference + _hermitian_product(reference, predicted),
    "phi": lambda reference, hessian: reference + hessian,
}


class AnsatzMetric(FittedMetric):
    """`features` names the network's inputs.

    They are `patch`: Re y, then Im y, for the Cox coordinates y in the point's patch; `chart`: those, then which
    coordinates are 1, which are solved for, and the reference metric, packed; or `global`: the `inputs`, which are
    functions on all of X.
    """

    network: nn.Module

    def __init__(self, quotient: Quotient, model: str, features: str, reference: str, inputs: Inputs | None) -> None:
        super().__init__(quotient)
        self.model, self.features, self.inputs, self.atlas = model, features, inputs, Atlas(quotient)
        self.reference = SectionMetric(quotient) if reference == "sections" else Metric(quotient)
        self.origin: dict[str, Any] = {"reference": reference}  # and what the network was made from
        self.damping = 1.0
        self.history: dict[str, Any] = {}  # each loss's running mean, at the steps of `curve`

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of the network's inputs and outputs."""
        count, n = self.manifold.ambient.coordinates, self.manifold.dimension
        own = 4 * count + n * n if self.features == "chart" else 2 * count
        return len(self.inputs) if self.inputs else own, 1 if self.model == "phi" else n * n

    def sites(self, patches: Patches) -> Sites:
        """On the network's device, at unit volume."""
        shape, count = patches.y.shape[:-1], patches.y.shape[-1]
        y, tangents = patches.y.reshape(-1, count), patches.tangents.reshape(-1, self.manifold.dimension, count)
        z, vectors = y / self.atlas.scale, tangents / self.atlas.scale
        arrays: dict[str, Any] = {"reference": self.reference.pulled_back(z, vectors)}
        if self.inputs:
            arrays["jets"] = self.inputs.room(len(z), np.float64)
            arrays["frame"] = self.components(self.inputs.evaluate(z, arrays["jets"], frame=True), vectors)
        else:
            labels = [patches.fixed, patches.solved, arrays["reference"].real + arrays["reference"].imag]
            labels = [label.reshape(len(y), -1) for label in labels if self.features == "chart"]
            jets = np.concatenate([y.real, y.imag, *labels], axis=1)[:, None]
            if self.model == "phi":
                d = np.concatenate([tangents / 2, -0.5j * tangents], axis=2)
                jets = np.concatenate([jets, d.real, d.imag], axis=1)
            arrays["jets"] = jets
        device = next(self.network.parameters()).device
        return {name: torch.from_numpy(a.reshape(*shape, *a.shape[1:])).to(device) for name, a in arrays.items()}

    def predict(self, sites: Sites) -> Tensor:
        """The metric (..., n, n) in each site's chart."""
        reference, jets = sites["reference"], sites["jets"]
        packed = self._hessian(jets) if self.model == "phi" else self.network(jets.flatten(0, -2))
        packed = packed.reshape(reference.shape)
        matrix = torch.complex(packed + packed.mT, packed - packed.mT) / 2
        g = ANSATZE[self.model](reference, sites["frame"] @ matrix @ sites["frame"].mH if self.inputs else matrix)
        return g if self.damping == 1 else reference + self.damping * (g - reference)

    def _hessian(self, jets: Tensor) -> Tensor:
        """The packed d dbar phi, by the chain rule. Only global inputs have a d dbar of their own."""
        n, jets = self.manifold.dimension, jets.flatten(0, -3)
        gram, slope = derivatives(self.network, jets[:, : 1 + 2 * n])
        return packed_gram(gram, (jets[:, 1 + 2 * n :] @ slope[:, :, None]).view(-1, n, n) if self.inputs else 0)

    @torch.no_grad()
    def around(self, z: Complexes, vectors: Complexes) -> Complexes:
        """Each cluster stays in the chart of its first point, since the metric may jump from one chart to the next."""
        g = np.empty((*vectors.shape[:3], vectors.shape[2]), complex)
        for block in blocks(len(z), max(1, BLOCK // z.shape[1])):
            patches, components = self.atlas.entered(z[block], vectors[block])
            g[block] = components @ self.predict(self.sites(patches)).numpy(force=True) @ components.conj().mT
        return g

    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        return self.local_from_around(z, **wanted)

    def damp(self, factor: float) -> None:
        """Multiply the difference from the reference metric by a number."""
        self.damping *= factor

    def description(self) -> dict[str, Any]:
        history = {name: list(map(float, values)) for name, values in self.history.items()}
        shapes = {name: list(value.shape) for name, value in self.network.state_dict().items()}
        own = {"inputs": self.features, "damping": self.damping, "history": history, "shapes": shapes}
        return {"model": self.model, **own, **self.origin}

    def arrays(self) -> dict[str, Any]:
        weights = {f"network.{name}": v.numpy(force=True).ravel() for name, v in self.network.state_dict().items()}
        return super().arrays() | (self.inputs.arrays() if self.inputs else {}) | weights
