"""The torus sampler in PyTorch, so that points can be drawn on a GPU. The last axis of every tensor runs over points.

The density is the one that `TorusSampler` fitted on the host. The random numbers are PyTorch's.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import stream
from cyscan.sampling.roots import MAX_ITERATIONS, TOLERANCE
from cyscan.sampling.sample import batches, sampler_for, sampler_key
from cyscan.sampling.torus import DEGREES_OF_FREEDOM, SPARED, TorusSampler

ROOM = 2**25  # numbers in the largest tensor

Batch = tuple[Tensor, Tensor, Tensor, int]  # coordinates, weights, each point's draw, and the number of draws made


def draws_on_device(manifold: CalabiYau) -> bool:
    """The homotopy that samples complete intersections runs on the host alone."""
    return sampler_key(manifold)[0] == "torus"


def device_batches(manifold: CalabiYau, seed: int, purpose: str, draws: int, device: torch.device) -> Iterator[Batch]:
    """Endless independent batches as tensors, each of at most so many draws where they are made on the device."""
    if not isinstance(sampler := sampler_for(manifold), TorusSampler):
        return (
            (torch.tensor(z.T, device=device), torch.tensor(w, device=device), torch.tensor(d, device=device), made)
            for z, w, d, made in batches(manifold, seed, purpose)
        )
    generator = torch.Generator(device).manual_seed(int(stream(purpose, manifold.complex_key, seed).integers(2**62)))
    torus = DeviceTorus(sampler, device)
    return (torus.batch(generator, min(draws, torus.most_draws)) for _ in itertools.count())


def device_points(
    manifold: CalabiYau, seed: int, purpose: str, count: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """New points without end, `count` at a time: coordinates and weights."""
    parts: list[tuple[Tensor, Tensor]] = []
    for z, weight, _, _ in device_batches(manifold, seed, purpose, -(-count // 2), device):
        parts.append((z, weight))
        while sum(len(part[1]) for part in parts) >= count:
            z, weight = (torch.cat(tensors, -1) for tensors in zip(*parts))
            parts = [(z[:, count:], weight[count:])]
            yield z[:, :count], weight[:count]


def square(z: Tensor) -> Tensor:
    """|z|^2."""
    return torch.addcmul(z.real.square(), z.imag, z.imag)


class DeviceTorus:
    def __init__(self, sampler: TorusSampler, device: torch.device) -> None:
        self.sampler, (coefficients, precision, heights) = sampler, sampler.centred()

        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array * 1.0, device=device)

        self.characters, self.precision, self.heights = map(tensor, (sampler.characters, precision, heights))
        self.factor, self.centre = tensor(np.linalg.cholesky(sampler.spread)), tensor(sampler.centre[:, None])
        self.lift, self.turns = tensor(sampler.lift), tensor(sampler.turns / sampler.order)
        # Per axis: what takes the monomials to the coefficients of each z_a df/dz_a, and then those of f.
        factors, self.sums = np.c_[sampler.characters, np.ones(len(coefficients))].T * coefficients, []
        for powers in sampler.characters.T:
            self.sums.append(tensor((np.arange(powers.min(), powers.max() + 1)[:, None] == powers)[:, None] * factors))
        self.most_draws = ROOM // max(len(coefficients), 2 * max(map(len, self.sums)) ** 2)

    def batch(self, generator: torch.Generator, draws: int) -> Batch:
        """As `TorusSampler.batch`."""
        found = [self._roots(axis, generator, draws) for axis in range(len(self.sums))]
        logs, angles, weight = (torch.cat(parts, -2).mT.flatten(-2) for parts in zip(*found))
        ratio = weight / self.sampler.level
        chance = torch.maximum(ratio, SPARED * ratio ** (1 / 3)).clamp(max=1)
        (kept,) = torch.where(torch.empty_like(chance).uniform_(generator=generator) < chance)
        x = torch.polar((self.lift @ (logs[:, kept] + self.centre)).exp(), self.turns @ angles[:, kept])
        return x, (weight / chance)[kept], kept // (len(weight) // draws), draws

    def _roots(self, axis: int, generator: torch.Generator, draws: int) -> tuple[Tensor, Tensor, Tensor]:
        """log |z| and arg z (variables, degree, draws) of the roots along one axis, and their weights."""
        variables, nu, sums = len(self.centre), DEGREES_OF_FREEDOM, self.sums[axis]
        normal = self.centre.new_empty(variables + nu, draws).normal_(generator=generator)
        logs = self.factor @ normal[:variables] * normal[variables:].square().mean(0).rsqrt()
        angles = torch.empty_like(logs).uniform_(-math.pi, math.pi, generator=generator)
        logs[axis] = angles[axis] = 0
        coefficients = torch.tensordot(sums, torch.polar((self.characters @ logs).exp(), self.characters @ angles), 1)
        roots = polynomial_roots(coefficients[:, -1])
        logs, angles = (part[:, None].repeat(1, len(roots), 1) for part in (logs, angles))
        logs[axis], angles[axis] = square(roots).log() / 2, torch.atan2(roots.imag, roots.real)
        lowest = int(self.sampler.characters[:, axis].min())
        slopes = square(_horner(coefficients[:, :-1, None], roots)) * (2 * lowest * logs[axis]).exp()
        pull = torch.tensordot(self.precision, logs, 1)
        distance = (pull * logs).sum(0) - pull.square() / self.precision.diagonal()[:, None, None]
        density = torch.tensordot(self.heights, (1 + distance / nu) ** (-(nu + variables - 1) / 2) * slopes, 1)
        return logs, angles, torch.where(density > 0, 1 / density, 0)


def polynomial_roots(c: Tensor) -> Tensor:
    """The roots (degree, polynomials) of sum_j c[j] z^j by Aberth's iteration, NaN where it does not converge."""
    degree, places = len(c) - 1, torch.arange(c.shape[1], device=c.device)
    r = _first_guess(c)
    roots, powers = torch.empty_like(r), torch.arange(1, degree + 1, device=c.device)
    c = torch.stack([c, torch.cat([c[1:] * powers[:, None], torch.zeros_like(c[:1])])], 1)[:, :, None]
    others = (powers[:, None] + powers[:-1] - 1) % degree
    for iteration in range(1, MAX_ITERATIONS + 1):
        value, slope = _horner(c, r)
        step = value / (slope - value * (r[:, None] - r[others]).reciprocal().sum(1))
        r = r - step
        if iteration % 4 == 0:  # dropping those that are done makes the host wait for the device
            steps = square(step) / square(r)
            roots[:, places] = torch.where(steps <= TOLERANCE, r, math.nan)
            (going,) = torch.where((steps > TOLERANCE).any(0))
            c, r, places = c[..., going], r[:, going], places[going]
            if not len(going):
                break
    return roots


def _horner(c: Tensor, z: Tensor) -> Tensor:
    value = c[-1]
    for coefficient in reversed(c[:-1].unbind()):
        value = value * z + coefficient
    return value


def _first_guess(c: Tensor) -> Tensor:
    """Moduli from the Newton polygon. Its slope at j is the least over left <= j of the greatest over right > j."""
    heights, places = square(c).log().clamp(min=-1e5) / 2, torch.arange(len(c), device=c.device, dtype=c.real.dtype)
    slopes = (heights - heights[:, None]) / (places - places[:, None])[:, :, None]
    polygon = torch.stack([slopes[: j + 1, j + 1 :].amax(1).amin(0) for j in range(len(c) - 1)])
    return torch.polar((-polygon).exp(), 2.4 * places[:-1, None] + 0.7)
