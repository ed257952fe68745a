"""What `quality` measures, computed where the network is."""

import math

import numpy as np
import torch

from cyscan.metrics.device.jets import DeviceInputs
from cyscan.metrics.eigenvalues import invariants
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.quality import Quality, quality_of
from cyscan.metrics.quotient import unpacked
from cyscan.sampling.points import Points

BLOCK = 2**15
CANDIDATES = 64  # per block, for the least eigenvalue


@torch.no_grad()
def device_measure(metric: PhiMetric, points: Points) -> Quality:
    """For sampled points, which have no zero coordinate."""
    device, n = metric.network.last.device, metric.manifold.dimension
    inputs, etas, candidates = DeviceInputs(metric.inputs, device), [], []
    for z in torch.tensor(points.z.T, device=device).split(BLOCK, 1):
        log_eta = inputs.evaluate(z, jets := inputs.room(z.shape[1]))
        packed = torch.eye(n, device=device) + metric.network(jets).double()
        determinant, bounds, _ = invariants(packed)
        etas.append(log_eta.exp() * determinant / math.pi**n)
        candidates.append(packed[bounds.argsort()[:CANDIDATES]])
    eta = torch.cat(etas).numpy(force=True)
    if not np.isfinite(eta).all():
        return quality_of(np.full(len(eta), np.nan), np.nan, points)
    least = np.linalg.eigvalsh(unpacked(torch.cat(candidates).numpy(force=True))).min()
    return quality_of(eta, float(least), points)
