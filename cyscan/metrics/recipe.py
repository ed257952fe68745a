"""All that decides an attempt at a fit, and what it starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from cyscan.arrays import Complexes, Floats
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import stream
from cyscan.metrics.inputs import Inputs, has_few_invariants
from cyscan.metrics.metric import Metric
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.perceptron import Network
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.regions import Region, same_family
from cyscan.metrics.symmetries import Group, as_symmetries
from cyscan.metrics.tuning import tuned_quotient, tuning_points

if TYPE_CHECKING:
    from cyscan.metrics.budget import FitOptions


@dataclass(frozen=True, eq=False)
class Recipe:
    """How many workers share the attempt is no part of it."""

    manifold: CalabiYau
    t: Floats
    settings: "FitOptions"
    seed: int
    number: int
    network: Network | None = None
    deck: Complexes | None = None  # the matrices of a group under which the metric must be invariant
    start: PhiMetric | None = None
    region: Region | None = None  # around the manifold and t

    def __post_init__(self) -> None:
        if self.start or self.region or self.settings.steps == 0:
            self.settings.check_shared(has_start=bool(self.start), is_region=bool(self.region))
        if self.start and self.deck is not None:
            raise InputError("a metric on a quotient cannot start from another metric")
        if self.start and self.symmetry_order > 1 and not self._has_symmetries_of(self.start):
            raise InputError("the metric to start from has symmetries that this point lacks; fit it with symmetry off")

    def _has_symmetries_of(self, start: PhiMetric) -> bool:
        classes = np.eye(len(self.t)) if start.placement else [start.kahler_moduli]
        group, z = Group.found(start.manifold, *classes), tuning_points(self.manifold).z[:4]
        residuals = [p.residuals(g(z)).max() for p in self.manifold.polynomials for g in group.all_generators]
        return bool(max(residuals) < 1e-8) and Group.found(start.manifold, *classes, self.t).order == group.order

    def changed(self, **fields: Any) -> "Recipe":
        """In ways that leave the symmetries as they are, which need not be searched for again."""
        other = replace(self, **fields)
        vars(other).update({name: value for name, value in vars(self).items() if name == "symmetries"})
        return other

    def stream(self, *more: Any) -> np.random.Generator:
        name = f"{self.manifold.key} {[f'{modulus:.9e}' for modulus in self.t / np.abs(self.t).max()]} {self.number}"
        return stream("fit", name, self.seed, *more)

    @property
    def purpose(self) -> str:
        return f"training {self.number}"

    @cached_property
    def symmetries(self) -> Group:
        deck = [] if self.deck is None else as_symmetries(self.deck)
        if self.settings.symmetry is False:
            return Group.listed(self.manifold, deck)
        classes = np.eye(len(self.t)) if self.region else [self.t]  # a region may be started from in any class
        return Group.found(self.manifold, *classes, containing=deck)

    @cached_property
    def quotient(self) -> Quotient:
        if self.settings.reference not in (None, "tuned"):
            return Quotient(self.manifold, self.t)
        tuned, group = tuned_quotient(self.manifold, self.t), self.symmetries
        return tuned.changed(group.averaged(tuned.shift), group.averaged(tuned.bend))

    @cached_property
    def symmetry_order(self) -> int:
        """Of the group under which the network's own inputs are invariant."""
        if self.start:
            return self.start.report["symmetry_order"]
        usable = self.settings.features == "global" and has_few_invariants(self.quotient, self.symmetries)
        return self.symmetries.order if usable else 1

    def inputs(self) -> Inputs:
        group = self.symmetries if self.symmetry_order > 1 else None
        constants = self.region.dimension if self.region else 0
        return Inputs.calibrated(self.quotient, tuning_points(self.manifold).z, group, constants)

    def untrained(self, widths: list[int], seed: int) -> PhiMetric:
        if self.start:
            return self.start.carried(self.manifold, self.t)
        inputs = self.inputs()
        metric = PhiMetric(inputs, PhiNetwork(len(inputs), widths, torch.Generator().manual_seed(seed)))
        metric.placement = self.region.placement if self.region else None
        return metric


def checked_start(start: Metric | None, manifold: CalabiYau) -> PhiMetric | None:
    if start is not None and not isinstance(start, PhiMetric):
        raise InputError(f"a fit starts from a fitted metric of the model phi, not from {start!r:.80}")
    if start is not None and not same_family(start.manifold, manifold):
        raise InputError(f"the metric to start from is on {start.manifold}, which is not in the family of {manifold}")
    return start
