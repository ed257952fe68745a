"""The gradients of the phi model's loss for a stack of networks, each with its own manifold, class and points."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.device.graphs import Replayed
from cyscan.metrics.device.pool import Member, Pool
from cyscan.metrics.device.soap import StackSoap
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.loss import FLOOR, SCALE, TOP, monge_ampere
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.training import Training
from cyscan.sampling.sample import sample

READ_EVERY = 16  # steps between the times that the host waits for the device, to read the errors
STACK_POINTS = 2**15  # in the batches of all fits; more gain nothing


class StackObjective:
    """The members' networks become views of the stack, and so are trained in place.

    `losses` has each fit's running mean of |eta - 1|, and `error` is the largest among those that have not diverged.
    """

    def __init__(self, members: Sequence[Member], batch: int) -> None:
        self.network, self.members, self.batch = members[0].network, members, batch
        self.parameters = []
        for group in zip(*(member.network.parameters() for member in members)):
            stack = torch.stack(group).detach()
            for parameter, layer in zip(group, stack):
                parameter.data = layer
            self.parameters.append(stack if stack.ndim > 2 else stack[..., None])
        self.losses = {str(fit): member.error for fit, member in enumerate(members)}
        self.error = max(self.losses.values())
        self._gradients = list(map(torch.zeros_like, self.parameters))
        self._errors = stack.new_tensor([[member.error] for member in members])
        self._replayed = Replayed(stack.device)
        self.pool: Pool | None = None

    def gradients(self, step: int) -> list[Tensor]:
        if self.pool is None:
            self.pool = Pool(self.members, self.batch, self._errors.device)
            self._orders = self.pool.orders()
        self.pool.places.copy_(next(self._orders))
        self._replayed(self._differentiate)
        if step % READ_EVERY == 0:
            self.losses = dict(zip(self.losses, self._errors.flatten().tolist()))
            self.error = max(filter(math.isfinite, self.losses.values()), default=math.nan)
        return self._gradients

    def _differentiate(self) -> None:
        assert self.pool is not None
        jets, log_eta, weight = self.pool.draw()
        leaves = [parameter.detach().requires_grad_() for parameter in self.parameters]
        with torch.enable_grad(), _short_products():
            named = {
                name: leaf.view(-1, *own.shape) for (name, own), leaf in zip(self.network.named_parameters(), leaves)
            }
            hessian = torch.vmap(torch.func.functional_call, (None, 0, 0))(self.network, named, jets)
            log_eta = log_eta + hessian.shape[-1] * named["last"][:, -1:]
            scale, floor = SCALE * self._errors, (FLOOR * self._errors).clamp(max=TOP)
            loss, residuals, shortfalls = monge_ampere(hessian, log_eta, weight, scale, floor)
            for place, gradient in zip(self._gradients, torch.autograd.grad(loss, leaves)):
                place.copy_(gradient)
        self.pool.keep_hardest(jets, shortfalls)
        self._errors.lerp_((weight * residuals.abs()).sum(1, keepdim=True) / weight.sum(1, keepdim=True), 0.05)


@contextmanager
def _short_products() -> Iterator[None]:
    """TF32, in the network's training products alone."""
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        yield
    finally:
        products.fp32_precision = before


def stack_training(members: Sequence[Member], batch: int, decay: bool = True) -> Training:
    training = Training(StackObjective(members, batch), decay=decay)
    training.optimiser = StackSoap(training.objective.parameters)
    return training


def stack_size(member: Member, batch: int) -> int:
    """How many such fits to train together: as many as fill a GPU, within a quarter of its memory."""
    device = member.network.last.device
    room = torch.cuda.get_device_properties(device).total_memory // 4 if device.type == "cuda" else 2**30
    return max(1, min(STACK_POINTS // batch, room // member.memory(batch)))


@cache
def warm_up(device: torch.device) -> None:
    """Take two steps of a small fit. A process's first ones load CUDA's kernels, which no budget should pay for."""
    quintic = CalabiYau.from_configuration([[5]])
    inputs = Inputs.calibrated(Quotient(quintic, quintic.kahler_class()), sample(quintic, 256).z)
    training = stack_training([Member(inputs, PhiNetwork(len(inputs), [16, 16]).to(device))], 16)
    training.run(1e-3, lambda: training.steps / 2, 0, 1, lambda done: None)
