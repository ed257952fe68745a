"""The network inside an ansatz: the paper's perceptron, or the user's own."""

import copy
import itertools
import math
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from cyscan.catalogs.named_code import named_object
from cyscan.errors import InputError
from cyscan.metrics.network import second_derivatives

Network = nn.Module | Callable[[int, int], nn.Module] | str


class Perceptron(nn.Sequential):
    """Linear layers with GELU between them."""


def _gelu(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    below, density = torch.special.ndtr(z), torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return z * below, below + z * density, (2 - z * z) * density


def derivatives(network: nn.Module, jets: Tensor) -> tuple[Tensor, Tensor]:
    """The Hessian of its one output along the directions in `jets` (points, 1 + k, features), and the gradient."""
    if isinstance(network, Perceptron):
        *hidden, last = (layer for layer in network if isinstance(layer, nn.Linear))
        return second_derivatives([(layer.weight.T, layer.bias) for layer in hidden], _gelu, last.weight[0], jets)
    training, d = torch.is_grad_enabled(), jets[:, 1:]
    with torch.enable_grad():  # a Hessian-vector product for each direction
        x = jets[:, :1].expand_as(d).clone().requires_grad_()
        (slope,) = torch.autograd.grad(network(x.flatten(0, 1)).sum(), x, create_graph=True)
        (bend,) = torch.autograd.grad((slope * d).sum(), x, create_graph=training, materialize_grads=True)
    return bend @ d.mT, slope[:, 0]


def perceptron(sizes: tuple[int, int], width: int, depth: int, scale: float | None, seed: int) -> Perceptron:
    """Its weights are N(0, scale^2); with no `scale`, it starts by giving zero."""
    generator, widths = torch.Generator().manual_seed(seed), [sizes[0], *[width] * depth, sizes[1]]
    with torch.random.fork_rng(devices=[]):
        layers = [nn.Linear(*pair, dtype=torch.float64) for pair in itertools.pairwise(widths)]
    for layer in layers:
        nn.init.normal_(
            layer.weight, std=scale or (layer is not layers[-1]) / layer.in_features**0.5, generator=generator
        )
        nn.init.zeros_(layer.bias)
    return Perceptron(*(module for layer in layers[:-1] for module in (layer, nn.GELU())), layers[-1])


def own_network(network: Network, sizes: tuple[int, int], seed: int) -> nn.Module:
    """A float64 copy of a module; or what a function of the numbers of inputs and outputs, or its `module:name`, makes.

    It is put in evaluation mode, since a metric cannot depend on chance or on the rest of a batch.
    """
    found = _imported(network) if isinstance(network, str) else network
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        try:
            module = copy.deepcopy(found if isinstance(found, nn.Module) else found(*sizes)).to("cpu").double().eval()
            shape = tuple(module(torch.zeros(2, sizes[0], dtype=torch.float64)).shape)
        except (RuntimeError, TypeError, AttributeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"network: it must be an nn.Module that takes (points, {sizes[0]}): {cause}") from None
    if shape != (2, sizes[1]) and not (sizes[1] == 1 and shape == (2,)):
        raise InputError(f"network: it must give (points, {sizes[1]}), but for 2 points it gives {shape}")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("network: it has no parameters to train")
    return module


def name_of(network: Network) -> str:
    named = type(network) if not hasattr(network, "__qualname__") else network
    return network if isinstance(network, str) else f"{named.__module__}:{named.__qualname__}"


def _imported(name: str) -> nn.Module | Callable[[int, int], nn.Module]:
    """A module in the working folder is found too."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return named_object(name)
    except Exception as error:  # the module is the user's, and may raise anything
        raise InputError(f"network: cannot load {name!r}: {type(error).__name__}: {error}") from None
