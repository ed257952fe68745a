"""The points that a stack of fits trains on, as `replay` keeps them for one, but drawn and held on the device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cyscan.metrics.device.jets import DeviceInputs
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.network import PhiNetwork
from cyscan.sampling.device import device_points, draws_on_device

BATCHES, MOST_POINTS = 64, 2**18  # in a pool
PASSES, HOST_PASSES = 4, 16  # over it before it is replaced; the second is for points that the host draws
HARD_SHARE = 16  # one in so many points of a batch is a hard one
HARD_RATE = 256  # and at most one in so many becomes one


@dataclass(frozen=True, eq=False)
class Member:
    """One fit. The seed and the purpose decide its points."""

    inputs: Inputs
    network: PhiNetwork
    seed: int = 0
    purpose: str = "training"
    error: float = 1.0  # the mean of |eta - 1| that it starts with

    @property
    def kind(self) -> tuple:
        """Fits of one kind can be stacked."""
        manifold = self.inputs.functions.quotient.manifold
        return manifold.dimension, draws_on_device(manifold), *(p.shape for p in self.network.parameters())

    def memory(self, batch: int) -> int:
        """About the bytes that its pool and its training take."""
        features, *widths = self.network.sizes
        channels = self.inputs.room(0, "float32").shape[1]
        return 4 * channels * batch * ((_batches(batch) + 4) * features + 8 * sum(widths))


def _batches(batch: int) -> int:
    return min(BATCHES, MOST_POINTS // batch)


class Pool:
    """For each fit, new points and then a ring of hard ones. Those have no weight, and count for positivity only.

    All fits take their batches from the same places, which depend on no fit. `weight` and eta = exp(`log_eta`) of the
    reference metric are both scaled to a mean of about 1.
    """

    def __init__(self, members: Sequence[Member], batch: int, device: torch.device) -> None:
        self.batch, self.hard, self.device = batch, batch // HARD_SHARE, device
        self.size = _batches(batch) * (batch - self.hard)
        self.inputs = [DeviceInputs(member.inputs, device) for member in members]
        manifolds = [member.inputs.functions.quotient.manifold for member in members]
        self.sources = [device_points(x, m.seed, m.purpose, self.size, device) for x, m in zip(manifolds, members)]
        self.passes = PASSES if draws_on_device(manifolds[0]) else HOST_PASSES
        self.jets = self.inputs[0].room(len(members), self.size + batch)
        self.log_eta, self.weight = torch.zeros(2, *self.jets.shape[:2], device=device)
        self.places = torch.zeros(batch, dtype=torch.int64, device=device)  # of the present batch
        self._fits = torch.arange(len(members), device=device)[:, None]
        self._kept = torch.zeros_like(self._fits)

    def orders(self) -> Iterator[Tensor]:
        """The places of batch after batch. It refills the pool as it goes."""
        generator, count = torch.Generator(self.device).manual_seed(0), _batches(self.batch)
        ring = (self.size + torch.arange(count * self.hard, device=self.device) % self.batch).view(count, -1)
        units: dict[int, tuple[Tensor, Tensor]] = {}
        while True:
            for fit, (inputs, source) in enumerate(zip(self.inputs, self.sources)):
                z, weight = next(source)
                log_eta = inputs.evaluate(z, self.jets[fit, : self.size])
                if fit not in units:
                    units[fit] = weight.mean(), (log_eta + (weight / weight.sum()).log()).logsumexp(0)
                self.weight[fit, : self.size] = weight / units[fit][0]
                self.log_eta[fit, : self.size] = log_eta - units[fit][1]
            for _ in range(self.passes):
                order = torch.randperm(self.size, generator=generator, device=self.device)
                yield from torch.cat([ring, order.view(count, -1)], 1)

    def draw(self) -> list[Tensor]:
        """The jets, log eta and weights (fits, batch, ...) at `places`."""
        return [array.index_select(1, self.places) for array in (self.jets, self.log_eta, self.weight)]

    def keep_hardest(self, jets: Tensor, shortfalls: Tensor) -> None:
        """Copy the new points that fall furthest short of positivity to the ring, which moves on for those that do."""
        worst, points = shortfalls[:, self.hard :].topk(-(-self.batch // HARD_RATE))
        places = self.size + (self._kept + torch.arange(worst.shape[1], device=self.device)) % self.batch
        self.jets[self._fits, places] = jets[self._fits, self.hard + points]
        self._kept += (worst > 0).sum(1, keepdim=True)
