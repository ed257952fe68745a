"""The loss that the phi model is trained on."""

import torch
from torch import Tensor

from cyscan.metrics.eigenvalues import invariants
from cyscan.metrics.point_loss import BARRIER, CLIP

SCALE, FLOOR = 1.3, 12.0  # the loss's `scale` and `floor`, over the running mean of |eta - 1|
TOP = 0.3  # the highest floor; the room below it keeps points positive that the fit has not met


def monge_ampere(
    hessian: Tensor, log_eta: Tensor, weight: Tensor, scale: float | Tensor, floor: float | Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For the metric 1 + hessian in a unitary frame: a sum with the loss's gradient, the residuals, the shortfalls.

    The residual eta - 1 enters through a pseudo-Huber function, quadratic below `scale`. Its pull on each Hessian is
    clipped, since the few points where the reference metric is far too large would otherwise drown the rest. The
    shortfall is how far the least eigenvalue lies below `floor`. It is penalised whatever the point's weight, so that
    rare places stay positive too.
    """
    determinant, least, size = invariants(torch.eye(hessian.shape[-1], device=hessian.device) + hessian)
    residual = log_eta.exp() * determinant - 1
    shortfall = (floor - least).relu()
    with torch.no_grad():
        slope = weight * residual / (residual.square() + scale**2).sqrt()
        slope *= (CLIP / (slope.abs() * log_eta.exp() * size)).clamp(max=1)
        push = BARRIER * (shortfall / floor).clamp(max=1)
    return (slope * residual + push * shortfall).sum(), residual.detach(), shortfall.detach()
