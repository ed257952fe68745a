"""The level set, frames and curvatures of `d_terms` and `frames`. The last axis of every tensor runs over points."""

import math

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Floats
from cyscan.metrics.d_terms import MAX_ITERATIONS, TOLERANCE, LevelSet
from cyscan.sampling.device import square


def solve_positive(matrix: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The solution (h, k, points) for positive matrices (h, h, points), and the pivots, by Gauss and Jordan."""
    system, pivots = torch.cat([matrix, right], 1), []
    for a in range(len(matrix)):
        pivots.append(system[a, 0].real.clone())
        row = system[a, 1:] / pivots[-1]
        system = system[:, 1:] - system[:, :1] * row
        system[a] = row
    return system, torch.stack(pivots)


class DeviceLevelSet:
    def __init__(self, level_set: LevelSet, bend: Floats, device: torch.device) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array * 1.0, device=device)

        ambient = level_set.ambient
        self.charges, self.t, self.bend = tensor(ambient.charges), tensor(level_set.t)[:, None], tensor(bend)[:, None]
        self.products = self.charges[:, None] * self.charges
        self.cones = 0 if ambient.factors else len(ambient.cones)
        if self.cones:
            corners, offsets, discs = level_set.anchors(bend)
            self.corners, self.offsets, self.inverses = map(tensor, (corners, offsets[..., None], level_set.inverses))
            self.to_cones, self.rim = tensor((ambient.rays @ level_set.duals).mT), tensor(discs[1, :, None])
            self.outside = torch.tensor(level_set.outside, device=device)

    def moved(self, logs: Tensor) -> Tensor:
        """log |x|^2 (coordinates, points) on the level set, from finite ones in any gauge. NaN where Newton fails."""
        if not self.cones:
            norms = torch.logsumexp(logs + self.charges.log()[:, :, None], 1)
            return logs + self.charges.T @ (self.t.log() - norms)
        cones = (torch.tensordot(self.to_cones, logs, 1) - self.offsets).amax(1).argmin(0)
        gaps = self.corners[cones] - logs.T.gather(1, self.outside[cones])
        logs = logs + self.charges.T @ (self.inverses[cones] * gaps[:, None]).sum(2).T
        result, places = torch.full_like(logs, math.nan), torch.arange(logs.shape[1], device=logs.device)
        for _ in range(MAX_ITERATIONS):
            logs, largest = self._newton_step(logs)
            result[:, places] = torch.where(largest < TOLERANCE, logs, math.nan)
            (going,) = torch.where(largest >= TOLERANCE)
            logs, places = logs[:, going], places[going]
            if not len(going):
                break
        return result

    def _moments(self, logs: Tensor) -> tuple[Tensor, Tensor]:
        squares = torch.minimum(logs, self.rim).exp()
        moments = squares / (1 - self.bend * squares)
        slopes = moments * (1 + self.bend * moments)
        return moments + slopes * (logs - self.rim).relu(), slopes

    def _newton_step(self, logs: Tensor) -> tuple[Tensor, Tensor]:
        """It is halved while it ends far uphill. Also returns the size of the whole step."""
        moments, slopes = self._moments(logs)
        stiffness = torch.tensordot(self.products, slopes, 1)
        gauge = solve_positive(stiffness, (self.t - self.charges @ moments)[:, None])[0][:, 0]
        change, pull = self.charges.T @ gauge, (self.t * gauge).sum(0)
        largest, fall = (change.abs() * (1 + self.bend * moments)).amax(0), (slopes * change.square()).sum(0)
        length = (30 / change.abs().amax(0)).clamp(max=1)
        while True:
            rise = (self._moments(logs + length * change)[0] * change).sum(0) - pull
            if not (long := (length * largest >= 0.2) & (rise >= 0.5 * fall)).any():
                return logs + length * change, largest
            length = torch.where(long, length / 2, length)


def unitary_frame(charges: Tensor, x: Tensor, stretch: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
    """The frame (n, coordinates, points), by Householder's method, and log(det g / |Omega|^2) up to a constant."""
    mirrors = torch.cat([x * stretch * charges[:, :, None], gradients.conj() / stretch])
    log_eta, count = 2 * stretch.log().sum(0), len(mirrors)
    for k in range(count):
        mirror = mirrors[k, k:]
        norm, head = square(mirror).sum(0), mirror[0] + 1e-150
        log_eta += norm.log() * (-1 if k < len(charges) else 1)
        length, size = norm.sqrt(), square(head).sqrt()
        mirror[0] += head * (length / size)
        mirror *= (norm + length * size).rsqrt()
        _reflect(mirror, mirrors[k + 1 :, k:])
    frame = torch.eye(len(x), dtype=x.dtype, device=x.device)[count:, :, None].repeat(1, 1, x.shape[1])
    for k in reversed(range(count)):
        _reflect(mirrors[k, k:], frame[:, k:])
    return frame / stretch, log_eta


def _reflect(mirror: Tensor, vectors: Tensor) -> None:
    vectors -= mirror * (mirror.conj() * vectors).sum(1, keepdim=True)


def packed_outer(a: Tensor, b: Tensor) -> Tensor:
    """Re + Im of a_c conj(b_d), as (rows, n^2, points), from Re and Im of each as (rows, 2, n, points)."""
    real = a[:, 0, :, None] * (b[:, 0] - b[:, 1])[:, None]
    return real.addcmul_(a[:, 1, :, None], (b[:, 0] + b[:, 1])[:, None]).flatten(1, 2)


def curvatures(charges: Tensor, x: Tensor, stretch: Tensor, frame: Tensor) -> Tensor:
    """The packed form (basis, n^2, points) in each basis class."""
    metric, along = stretch.square(), torch.view_as_real(frame).permute(1, 3, 0, 2).contiguous()
    stiffness = torch.tensordot(charges[:, None] * charges, square(x) * metric, 1)
    sources = packed_outer(along, along) * ((2 * stretch - 1) * metric)[:, None]
    return solve_positive(stiffness, torch.tensordot(charges, sources, 1))[0]
