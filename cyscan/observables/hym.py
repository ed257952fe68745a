"""The Hermitian Yang-Mills connection on a line bundle of slope zero: section 3 of arXiv:2205.13408.

The bundle metric is H = H_ref exp(-beta), where H_ref comes with the metric's quotient, and on projective spaces is
that of Fubini and Study. Its curvature is F = -d dbar log H = F_ref + d dbar beta, and beta must make g^(a bbar) F_(a
bbar) vanish.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.catalogs.documents import validate
from cyscan.errors import FitError, InputError
from cyscan.geometry.line_bundles import bundle_name, check_zero_slope, checked_bundles
from cyscan.identity import stream
from cyscan.metrics.budget import FitOptions
from cyscan.metrics.inputs import Inputs, has_few_invariants
from cyscan.metrics.metric import Metric, blocks
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.objective import PhiObjective
from cyscan.metrics.quotient import unpacked
from cyscan.metrics.replay import Replay, Source, drawn
from cyscan.metrics.stencils import stencil
from cyscan.metrics.symmetries import Group
from cyscan.metrics.training import Training
from cyscan.metrics.tuning import tuning_points
from cyscan.observables.basis import Basis, whitening
from cyscan.observables.measures import Frames, VolumeForm, point_count, points_for
from cyscan.observables.options import ConnectionOptions
from cyscan.sampling.points import Estimate, Points
from cyscan.sampling.sample import sample
from cyscan.timing import one_thread

SMALL = 1e-3  # what the equation is scaled to: its square is negligible, and single precision still resolves it
BLOCK = 128
GALERKIN_POINTS = 100  # per function

Potential = Callable[[Complexes], tuple[Floats, Floats]]  # beta, and its packed d dbar (points, n^2)


@dataclass(eq=False, repr=False)
class Connection:
    """`sigma` is the paper's measure (43): the integral of |g^(a bbar) F_(a bbar)| over the same for F_ref.

    Points and tangent vectors are as a metric takes them.
    """

    metric: Metric
    bundle: Ints
    potential: Potential
    sigma: Estimate = field(init=False)

    def __repr__(self) -> str:
        return f"<Connection on {bundle_name(self.bundle)}, measure {self.sigma.value:.2g}>"

    def log_metric(self, z: Any) -> Floats:
        """log H, such that H |s(z)|^2 is a function on X for any section s, a polynomial of the bundle's degree."""
        return self._log_metric(self.metric.checked(z)[0])

    def gauge_field(self, z: Any, vectors: Any) -> Complexes:
        """A(v) = d log H (v), as (points, k)."""
        (z, vectors), rule = self.metric.checked(z, vectors), stencil(1, mixed=False)
        scales = np.exp(self.metric.quotient.on_level_set(z)[1])
        lengths = np.maximum(np.linalg.norm(vectors * scales[:, None], axis=2), 1e-300)
        moved = z[:, None, None] + rule.steps * (vectors / lengths[..., None])[:, :, None]
        return self._log_metric(moved.reshape(-1, z.shape[1])).reshape(moved.shape[:3]) @ rule.first[0] * lengths

    def curvature(self, z: Any, vectors: Any) -> Complexes:
        """F[p, a, b] = F(v_a, conj v_b), with c1 = (i / 2 pi) F dz dzbar."""
        z, vectors = self.metric.checked(z, vectors)
        result, n = np.empty((len(z), vectors.shape[1], vectors.shape[1]), complex), self.metric.manifold.dimension
        for block in blocks(len(z), BLOCK):
            chart = self.metric.quotient.chart(z[block], frame=True, curvature=True)
            form = unpacked((self.bundle @ chart.curvature + self.potential(z[block])[1]).reshape(-1, n, n))
            components = self.metric.components(chart, vectors[block])
            result[block] = components @ form @ components.conj().mT
        return result

    def _log_metric(self, z: Complexes) -> Floats:
        quotient, result = self.metric.quotient, np.empty(len(z))
        for block in blocks(len(z), BLOCK):
            gauge = (quotient.on_level_set(z[block])[1] - quotient.shift)[:, list(quotient.manifold.ambient.basis)]
            result[block] = 2 * gauge @ self.bundle - self.potential(z[block])[0]
        return result


def hym_connection(
    metric: Metric, bundle: Any, points: Points | int | None = None, seed: int = 0, **options: Any
) -> Connection:
    """The connection on O(bundle), with its measure on `points`, which it is not fitted on.

    beta is a network trained for some `steps`; or, with `method="galerkin"`, the paper's sum over a `basis`.
    """
    settings, (k, *more) = (
        validate(ConnectionOptions, options | point_count(points)),
        checked_bundles(metric.manifold, bundle),
    )
    if more:
        raise InputError(f"give one line bundle, not {1 + len(more)}")
    check_zero_slope(metric.manifold, metric.kahler_moduli, k)
    with one_thread():
        points = points_for(metric, points or settings.points, seed)
        solve = _galerkin if settings.method == "galerkin" else _network
        connection = Connection(metric, k, solve(metric, k, settings, seed))
        connection.sigma = _measure(connection, points)
    if not connection.sigma.value <= 1:
        raise FitError(f"the connection on {bundle_name(k)} diverged: its measure is {connection.sigma.value:.3g}")
    return connection


def _measure(connection: Connection, points: Points) -> Estimate:
    form, traces = VolumeForm(connection.metric, points), np.empty((len(points), 2))
    for block in blocks(len(points), BLOCK):
        frames = form.frames(block, curvature=True, frame=True)
        vectors = frames.unitary @ frames.chart.frame * np.exp(-frames.chart.log_scales)[:, None]
        trace = np.trace(connection.curvature(points.z[block], vectors), axis1=1, axis2=2).real
        traces[block] = np.abs(np.c_[trace, _source(frames, connection.bundle)])
    residual, source = (form.integral(column).value for column in traces.T)
    return replace(form.integral(traces @ [1, -residual / source] / source), value=residual / source)


def _source(frames: Frames, k: Ints) -> Floats:
    return frames.traces(frames.chart.curvature) @ k


def _galerkin(metric: Metric, k: Ints, settings: ConnectionOptions, seed: int) -> Potential:
    """Equation 41: the residual is orthogonal to every function of the basis, in the sum over some points."""
    basis, n = Basis.of(metric.quotient, settings.basis), metric.manifold.dimension
    points = sample(metric.manifold, GALERKIN_POINTS * len(basis), seed, purpose="connection")
    laplacian, load = np.zeros((len(basis) + 1, len(basis))), np.zeros(len(basis) + 1)
    gram, form = np.zeros((len(basis) + 1,) * 2), VolumeForm(metric, points)
    for block in blocks(len(points), 2 * BLOCK):
        frames, jets = form.frames(block, curvature=True), basis.jets(points.z[block])
        values = np.c_[jets[:, 0], np.ones(len(jets))]
        weighted = values.T * frames.density * points.weight[block]
        laplacian += weighted @ frames.traces(jets[:, 1 + 2 * n :].mT)
        load -= weighted @ _source(frames, k)
        gram += weighted @ values
    tests, trials = whitening(gram), whitening(gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]) / gram[-1, -1])
    coefficients = trials @ np.linalg.lstsq(tests.T @ laplacian @ trials, tests.T @ load)[0]

    def potential(z: Complexes) -> tuple[Floats, Floats]:
        jets = basis.jets(z) @ coefficients
        return jets[:, 0], jets[:, 1 + 2 * n :]

    return potential


class _Linearised(Replay):
    """Points on which the phi model's equation, eta det(1 + d dbar beta) = 1, is that of the connection.

    The jets are in a unitary frame of the metric, shrunk so that Hessians are multiplied by SMALL, and log eta is SMALL
    times the source. To first order the equation is then tr d dbar beta + source = 0.
    """

    def __init__(self, metric: Metric, k: Ints, inputs: Inputs, source: Source, rng: np.random.Generator) -> None:
        points = tuning_points(metric.manifold)
        frames = VolumeForm(metric, points).frames(slice(None), curvature=True)
        self.metric, self.k = metric, k
        self.unit = 0.5 * points.mean(np.abs(_source(frames, k))).value  # of beta, so that the network's suits it
        super().__init__(inputs, source, rng)

    def prepare(self, z: Complexes, weight: Floats, jets: Floats) -> tuple[Floats, Floats]:
        frames, top = Frames.at(self.metric, z, np.float32, curvature=True), 1 + 2 * self.metric.manifold.dimension
        self.inputs.evaluate(z, jets)
        jets[:, 1:top] = (SMALL**0.5 * frames.turning()).astype(np.float32) @ jets[:, 1:top]
        jets[:, top:] = (SMALL * frames.hessian_turning()).astype(np.float32) @ jets[:, top:]
        weight = weight * frames.density
        return weight / weight.mean(), SMALL * _source(frames, self.k) / self.unit


class _Objective(PhiObjective):
    """The phi model's free overall scale would stand in for a slope, so it is held at 1."""

    def gradients(self, step: int) -> list[Tensor]:
        self.parameters[0][-1] = 0
        gradients = super().gradients(step)
        gradients[0][-1] = 0
        return [gradient / SMALL for gradient in gradients]


def _shared_group(metric: Metric, k: Ints) -> Group | None:
    """The symmetries of X that fix the bundle, if the metric has them too."""
    group, z = Group.found(metric.manifold, metric.kahler_moduli, k.astype(float)), tuning_points(metric.manifold).z[:8]
    if not has_few_invariants(metric.quotient, group):
        return None
    plain, *moved = (
        _source(Frames.at(metric, at, curvature=True), k) for at in [z, *(g(z) for g in group.all_generators)]
    )
    return group if np.allclose(moved, plain, rtol=0, atol=1e-6 * np.abs(plain).max()) else None


def _network(metric: Metric, k: Ints, settings: ConnectionOptions, seed: int) -> Potential:
    manifold, sizes = metric.manifold, FitOptions(steps=settings.steps, width=settings.width)
    (_, batch, rate), rng = sizes.completed(), stream("connection", manifold.key, k, seed)
    inputs = Inputs.calibrated(metric.quotient, tuning_points(manifold).z, _shared_group(metric, k))
    network = PhiNetwork(len(inputs), sizes.widths, torch.Generator().manual_seed(int(rng.integers(2**62))))
    replay = _Linearised(metric, k, inputs, drawn(manifold, seed, "connection"), rng)
    training, unit = Training(_Objective(network, replay, batch), "slow soap"), replay.unit
    training.objective.error = SMALL
    training.run(rate, lambda: training.steps / settings.steps, 0, 1, lambda done: None)

    @torch.no_grad()
    def potential(z: Complexes) -> tuple[Floats, Floats]:
        inputs.evaluate(z, room := inputs.room(len(z), np.float64))
        jets = torch.from_numpy(room)
        return unit * network.potential(jets[:, 0]).numpy(), unit * network(jets).flatten(1).numpy()

    return potential
