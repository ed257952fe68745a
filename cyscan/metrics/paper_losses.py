"""The five losses of equation 45 of arXiv:2205.13408, and their gradient batch after batch.

All are taken at unit volume. A norm of order p is the mean, in the measure |Omega|^2, of the sum of |entry|^p.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Complexes, Floats
from cyscan.geometry.line_bundles import basis_slopes
from cyscan.metrics.ansatze import AnsatzMetric, Sites
from cyscan.metrics.budget import FitOptions, Loss
from cyscan.metrics.charts import Patches
from cyscan.metrics.metric import blocks
from cyscan.metrics.quotient import unpacked
from cyscan.metrics.replay import REUSE, Source, in_blocks
from cyscan.metrics.stencils import forward_stencil, stencil
from cyscan.metrics.team import Team
from cyscan.sampling.points import Estimate, Points
from cyscan.sampling.sample import sample

KAPPA_POINTS = 65_536
PREPARED = 2048  # points at a time
MEASURED = 2000  # points on which the losses are reported
COPYING, MOST_COPYING = 0.3, 1000  # the share and the number of steps in which the free ansatz copies the reference
STIFFNESS, GAIN = 20.0, 0.3  # of the augmented Lagrangian, for relative errors in the slopes
CLASS_TERMS: tuple[Loss, ...] = ("monge_ampere", "kahler_class")


class Losses:
    """The terms at single points. A point's sites are in its own chart, but for the last, which may be in another."""

    def __init__(self, metric: AnsatzMetric, settings: FitOptions) -> None:
        self.metric, self.settings, self.n = metric, settings, metric.manifold.dimension
        points = sample(metric.manifold, KAPPA_POINTS, purpose="kappa")
        self.log_kappa = math.log(points.mean(self._reference_eta(points.z)).value)
        self.slopes = basis_slopes(metric.manifold, metric.kahler_moduli / metric.quotient.size)

    def _reference_eta(self, z: Complexes) -> Floats:
        return np.exp(np.concatenate([self.metric.quotient.chart(z[block]).log_eta for block in blocks(len(z))]))

    def prepared(self, z: Complexes, weight: Floats, terms: Iterable[Loss], rng: np.random.Generator) -> Sites:
        """All that does not depend on the network."""
        metric, atlas, terms = self.metric, self.metric.atlas, set(terms)
        own = atlas.patches(z)
        chart = metric.quotient.chart(own.y / atlas.scale, frame=True, curvature=True)
        frame = metric.components(chart, own.tangents / atlas.scale)
        log_measure = chart.log_eta - self.log_kappa - 2 * np.linalg.slogdet(frame)[1]
        arrays = {"weight": weight, "measure": np.exp(log_measure)}  # the second is 1 / (kappa |Omega|^2)
        groups = [_with_axis(own)]
        if terms & {"kahler", "ricci"}:
            groups = [atlas.around(own, (stencil(self.n, True) if "ricci" in terms else forward_stencil(self.n)).steps)]
        if "transition" in terms:
            other = atlas.neighbours(own, rng, any_chart=metric.features == "chart")
            groups.append(_with_axis(other))
            arrays["transition"] = atlas.transition(own, other)
        if "kahler_class" in terms:
            curvature = unpacked(chart.curvature.reshape(len(z), -1, self.n, self.n))
            traces = math.factorial(self.n - 1) * np.trace(curvature, axis1=2, axis2=3).real
            own_integrands = np.c_[traces, np.ones(len(z))] * np.exp(chart.log_eta - self.log_kappa)[:, None]
            arrays["noise"] = own_integrands - np.r_[self.slopes, 1]  # of the quotient metric's slopes and volume
            arrays["curvature"] = frame[:, None] @ curvature @ frame[:, None].conj().mT
        sites = metric.sites(Patches(*(np.concatenate(part, 1) for part in zip(*(vars(p).values() for p in groups)))))
        return sites | {name: torch.from_numpy(array).to(sites["jets"].device) for name, array in arrays.items()}

    def at(self, all_g: Tensor, sites: Sites, terms: Iterable[Loss]) -> tuple[Tensor, dict[Loss, Tensor]]:
        """From the predicted metric: eta / kappa, and each term at each point. For the class it is each basis slope's
        integrand.
        """
        terms, found = set(terms), dict[Loss, Tensor]()
        g, rule = all_g[:, 0], stencil(self.n, True) if "ricci" in terms else forward_stencil(self.n)
        near = all_g[:, : len(rule.steps)]
        eta = torch.linalg.det(g).real * sites["measure"]

        def add(name: Loss, entries: Tensor) -> None:
            found[name] = entries.abs().pow(self.settings.norm(name)).reshape(len(g), -1).sum(1)

        add("monge_ampere", 1 - eta)
        if "kahler" in terms:
            slope = torch.einsum("ks,psij->pijk", g.new_tensor(rule.first), near)
            add("kahler", torch.view_as_real((slope - slope.transpose(1, 3)).contiguous()))
        if "transition" in terms:
            add("transition", all_g[:, -1] - sites["transition"] @ g @ sites["transition"].mH)
        if "ricci" in terms:
            logs = torch.linalg.det(near).real.abs().log().to(g.dtype)
            add("ricci", math.pi * _trace(g, torch.einsum("abs,ps->pab", g.new_tensor(rule.second), logs)[:, None]))
        if "kahler_class" in terms:
            found["kahler_class"] = math.factorial(self.n - 1) * eta[:, None] * _trace(g, sites["curvature"])
        return eta, found

    def of_slopes(self, slopes: Tensor) -> Tensor:
        """The class loss, from the integrated slopes."""
        return (slopes - slopes.new_tensor(self.slopes)).abs().pow(self.settings.norm("kahler_class")).mean()

    @torch.no_grad()
    def _values(self, points: Points, terms: Iterable[Loss]) -> dict[Loss, Floats]:
        rng, terms = np.random.default_rng(0), tuple(terms)
        size = 1024 if terms == CLASS_TERMS else 128
        prepared = (self.prepared(points.z[b], points.weight[b], terms, rng) for b in blocks(len(points), size))
        found = [self.at(self.metric.predict(sites), sites, terms)[1] for sites in prepared]
        return {name: torch.cat([part[name] for part in found]).numpy(force=True) for name in found[0]}

    def columns(self, points: Points) -> dict[str, float]:
        """Each local loss, and `class_error`: the largest relative error in the slope of a basis divisor's bundle."""
        first = replace(points, z=points.z[:MEASURED], weight=points.weight[:MEASURED], draw=points.draw[:MEASURED])
        terms: set[Loss] = {"kahler", "transition", *self.settings.loss_weights}
        columns: dict[str, float] = {}
        for name, values in self._values(first, terms - {"kahler_class"}).items():
            columns |= first.mean(values).columns(f"loss_{name}")
        # Dividing by the reference metric's volume on the same points, which is exactly 1, removes much of the noise.
        unit = self._reference_eta(points.z) / math.exp(self.log_kappa)
        volume, errors = points.mean(unit).value, []
        for values, exact in zip(self._values(points, CLASS_TERMS)["kahler_class"].T, self.slopes):
            slope, size = points.mean(values).value / volume, abs(exact) or np.abs(self.slopes).max()
            errors.append((abs(slope - exact) / size, points.mean(values - slope * unit).error / volume / size))
        worst, error = map(float, max(errors))
        return columns | Estimate(worst, error).columns("class_error")


def _with_axis(patches: Patches) -> Patches:
    return Patches(*(array[:, None] for array in vars(patches).values()))


def _trace(g: Tensor, forms: Tensor) -> Tensor:
    return (torch.linalg.inv_ex(g).inverse.mT[:, None] * forms).sum((2, 3)).real


class AnsatzObjective:
    """Steps on small batches serve the local losses. After each round of them come steps on large batches, which
    serve the class loss, an integral, together with that of Monge and Ampere.

    Those are too few to hold the class, so by default every batch also feels an augmented Lagrangian for the slopes and
    the volume. Its multipliers are no larger than the class loss's own pull.
    """

    def __init__(self, terms: Losses, source: Source, rng: np.random.Generator, team: Team) -> None:
        self.terms, self.rng, self.team, settings = terms, rng, team, terms.settings
        self._trained = [parameter for parameter in terms.metric.network.parameters() if parameter.requires_grad]
        self.parameters = [parameter.detach() for parameter in self._trained]
        self.weights, self.cycle = settings.loss_weights, settings.cycle
        self.error, self.losses = 1.0, {str(name): 0.0 for name in self.weights}
        self.multipliers = self.parameters[0].new_zeros(len(terms.slopes) + 1)
        self._local = tuple(name for name in self.weights if name != "kahler_class" or settings.multiplier is not False)
        # From a random start the free ansatz shrinks to zero, where every loss but one vanishes and that one is flat.
        self._copying = min(int(COPYING * settings.work), MOST_COPYING) * (
            settings.model == "free" and not settings.initial_scale
        )
        reuse = 1 if settings.train_points else REUSE  # an epoch meets each point once
        self._small = self._batches(source, settings.completed()[1], self._local, reuse)
        self._large = self._batches(source, settings.large_batch, CLASS_TERMS, 1)

    def _batches(self, source: Source, size: int, terms: tuple[Loss, ...], reuse: int) -> Iterator[Sites]:
        for z, weight in in_blocks(source, size * max(1, PREPARED // size)):
            sites = self.terms.prepared(z, weight, terms, self.rng)
            for _ in range(reuse):
                for batch in torch.from_numpy(self.rng.permutation(len(z))).split(size):
                    yield {name: values[batch] for name, values in sites.items()}

    def gradients(self, step: int) -> list[Tensor]:
        small = step % sum(self.cycle) < self.cycle[0] or step < self._copying
        sites = next(self._small if small else self._large)
        share = sites["weight"] / float(self.team.total([float(sites["weight"].sum())])[0])
        exact = self.multipliers.new_tensor([*self.terms.slopes, 1])
        with torch.enable_grad():
            g = self.terms.metric.predict(sites)
            eta, found = self.terms.at(g, sites, self._local if small else CLASS_TERMS)
            if "kahler_class" in found:
                integrands = torch.cat([found["kahler_class"], eta[:, None]], 1)
                found["kahler_class"] = integrands - sites["noise"] * ("kahler_class" in self._local)
            means = {name: share @ values for name, values in found.items()}
            totals = {name: mean.detach().clone() for name, mean in means.items()}
            self.team.add_up([*totals.values(), error := share @ (1 - eta.detach()).abs()])
            # Each has the whole team's value, and this worker's part of the gradient.
            means = {name: totals[name] + mean - mean.detach() for name, mean in means.items()}
            held = means.pop("kahler_class", self.multipliers)
            if not small:
                means["kahler_class"] = self.terms.of_slopes(held[:-1])
            loss = self.multipliers @ held + sum(self.weights.get(name, 0) * mean for name, mean in means.items())
            if "kahler_class" in self._local:
                errors = (held - exact) / exact.abs().clamp(min=1)
                loss = loss + self.weights["kahler_class"] * STIFFNESS * errors.square().mean() / 2
            if step < self._copying:
                relative = torch.linalg.solve(sites["reference"], g - sites["reference"])[:, [0, -1]]
                loss = share @ torch.linalg.matrix_norm(relative).log1p().sum(1)
            gradients = list(torch.autograd.grad(loss, self._trained, materialize_grads=True))
        self.team.add_up(gradients)
        if "kahler_class" in self._local and step >= self._copying:
            most = self.weights["kahler_class"] * exact.abs().max() / exact.abs().clamp(min=1) / len(held)
            self.multipliers += GAIN * errors.detach() / exact.abs().clamp(min=1) / len(held)
            self.multipliers.clamp_(-most, most)
        finite = all(total.isfinite().all() for total in totals.values())
        self.error += (0.05 if step else 1) * (float(error) - self.error) if finite else math.nan
        for name in means.keys() & self.weights.keys():
            pace = 1 if not self.losses[name] else 0.3 if name == "kahler_class" else 0.05
            self.losses[name] += pace * (float(means[name].detach()) - self.losses[name])
        return gradients
