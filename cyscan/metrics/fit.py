"""Fit a Ricci-flat metric, and refuse to return one that fails its checks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from cyscan.catalogs.documents import validate
from cyscan.catalogs.load import load_geometry
from cyscan.errors import FitError, InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import stream
from cyscan.metrics.budget import MIN_POINTS, FitOptions
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.metric import BLOCK, Metric
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.objective import PhiObjective
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.quality import Quality, measure
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.replay import Replay, Source, in_blocks
from cyscan.metrics.training import Training
from cyscan.metrics.tuning import tuned_quotient, tuning_points
from cyscan.sampling.options import DEFAULT_POINTS
from cyscan.sampling.points import Points
from cyscan.sampling.sample import batches, sample
from cyscan.timing import Stopwatch, one_thread

ATTEMPTS = 3
VOLUME_DEVIATIONS = 5
PROBE, PROBES = 16 * BLOCK, 6
PROBE_SHARE = 0.04  # of a budget in seconds
MARGIN = 0.02


def fit_metric(
    geometry: CalabiYau | Any,
    kahler_moduli: Any = None,
    *,
    points: Points | int = DEFAULT_POINTS,
    seed: int = 0,
    watch: Callable[[float], None] = lambda done: None,
    **options: Any,
) -> PhiMetric:
    """The Ricci-flat metric in a class. Its `report` holds sigma and the checks, measured on `points`.

    Training draws points of its own, and never sees those. The options are `steps` or `seconds` of CPU time, a target
    `sigma`, and the network's `width`, `depth`, `batch` and `learning_rate`. `device` is cpu or cuda.
    `watch` is told the progress, from 0 to 1. Raises `FitError` if no attempt passes the checks.
    """
    manifold, settings = load_geometry(geometry, seed), validate(FitOptions, options)
    t, place = manifold.kahler_class(kahler_moduli), _device(settings.device)
    with one_thread():
        points = points if isinstance(points, Points) else sample(manifold, points, seed)
        if len(points) < MIN_POINTS:
            raise InputError(f"checking a metric takes at least {MIN_POINTS} points, not {len(points)}")
        reference, seconds, fault = measure(Metric(Quotient(manifold, t)), points).sigma, 0.0, None
        for attempt in range(ATTEMPTS):
            fit = _Attempt(manifold, t, settings, seed, attempt, place)
            converged = fit.train(watch)
            seconds += fit.clock.seconds
            quality = fit.checked(points) if converged else None
            if quality and not (fault := _fault(quality, reference.value)):
                fit.metric.curve = np.array(fit.training.curve)
                fit.metric.report = {
                    **quality.columns(),
                    **reference.columns("sigma_reference"),
                    "damping": fit.damping,
                    "steps": fit.training.steps,
                    "attempts": attempt + 1,
                    "fit_cpu_seconds": seconds,
                }
                return fit.metric
    raise FitError(f"no metric in {ATTEMPTS} attempts; in the last, {fault if quality else 'the fit diverged'}")


def _device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"cannot use the device {name}: PyTorch finds {torch.cuda.device_count()} GPUs")
    return device


def _fault(quality: Quality, reference_sigma: float) -> str | None:
    sigma, volume = quality.sigma, quality.volume_ratio
    if not sigma.value <= reference_sigma + 3 * sigma.error:
        return f"the fit diverged: sigma is {sigma.value:.3g}, against {reference_sigma:.3g} for the reference metric"
    if not quality.min_eigenvalue > 0:
        return f"the metric is not positive: its least eigenvalue is {quality.min_eigenvalue:.3g}"
    if not abs(volume.value - 1) <= VOLUME_DEVIATIONS * volume.error:
        return f"the volume check failed: the ratio to the exact volume is {volume.value:.4f} +- {volume.error:.4f}"
    return None


class _Attempt:
    """Each further attempt has new random numbers and a lower learning rate."""

    def __init__(
        self, manifold: CalabiYau, t: Any, settings: FitOptions, seed: int, attempt: int, device: torch.device
    ) -> None:
        self.clock, self.settings, self.damping = Stopwatch(), settings, 1.0
        name = f"{manifold.key} {[f'{modulus:.9e}' for modulus in t / np.abs(t).max()]} {attempt}"
        rng, (width, batch, rate) = stream("fit", name, seed), settings.completed()
        self.rate = rate / 3**attempt
        inputs = Inputs.calibrated(tuned_quotient(manifold, t), tuning_points(manifold).z)
        generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
        self.metric = PhiMetric(inputs, PhiNetwork(len(inputs), width, settings.depth, generator).to(device))
        source: Source = (drawn[:2] for drawn in batches(manifold, seed, f"training {attempt}"))
        self.replay = Replay(inputs, source, rng)
        self.training = Training(PhiObjective(self.metric.network, self.replay, batch))
        self._probes = in_blocks((drawn[:2] for drawn in batches(manifold, seed, f"probe {attempt}")), PROBE)

    def train(self, watch: Callable[[float], None]) -> bool:
        """One run over the whole budget; for a target, runs of growing length. False if the fit diverged."""
        settings, training = self.settings, self.training
        length = min(1, 500 / settings.work) if settings.sigma else 1.0
        while (start := self._spent()) < 1 and training.objective.error > 0.85 * (settings.sigma or 0):
            stop = 1 if start + 2 * length > 1 else start + length
            if not training.run(self.rate, self._spent, start, stop, watch):
                return False
            length *= 2
        self._probe()
        return True

    def _spent(self) -> float:
        if self.settings.seconds is None:
            return self.training.steps / self.settings.work
        return self.clock.seconds / (self.settings.seconds * (1 - PROBE_SHARE))

    def _probe(self) -> None:
        """Damp phi until it is positive at new points, chosen where the reference metric is too large."""
        clean = 0
        for _ in range(PROBES):
            z, weight = next(self._probes)
            risk = self.metric.quotient.chart(z).log_eta - np.log(weight) / 2
            _, matrix = self.metric.local(z[np.argsort(risk)[-BLOCK:]], np.float32)
            least = float(np.linalg.eigvalsh(matrix).min()) if np.isfinite(matrix).all() else math.inf
            clean = 0 if self._damp(least) else clean + 1
            if clean == 3 or least > 5 * MARGIN:
                break

    def _damp(self, least: float) -> bool:
        """Scaling phi down moves every eigenvalue towards 1. Where one was negative, leave room for worse."""
        if not least < 0:
            return False
        factor = (1 - MARGIN + max(least, -1) / 4) / (1 - least)
        self.metric.network.last.detach()[:-1] *= factor
        self.damping *= factor
        return True

    def checked(self, points: Points) -> Quality:
        quality = measure(self.metric, points)
        if self._damp(quality.min_eigenvalue):
            self._probe()
            quality = measure(self.metric, points)
        return quality
