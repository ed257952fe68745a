"""Draw a sample. It is made of blocks with random numbers of their own, so that any worker can draw any block."""

import itertools
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError, OutOfScope, suggestion
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import stream
from cyscan.sampling.limits import BLOCK_POINTS, MAX_POINTS, Method
from cyscan.sampling.points import Points
from cyscan.sampling.slices import SliceSampler
from cyscan.sampling.torus import TorusSampler
from cyscan.timing import one_thread

_latest: dict[tuple[str, str], TorusSampler | SliceSampler] = {}


def sampler_key(manifold: CalabiYau, method: Method | None = None) -> tuple[str, str]:
    """All that a sampler depends on. Only sections depend on the triangulation."""
    if method not in (None, *get_args(Method)):
        raise InputError(f"unknown sampler {method!r}; {suggestion(method, get_args(Method))}")
    if method == "torus" and len(manifold.degrees) > 1:
        raise OutOfScope(f"the torus sampler needs a hypersurface, and this has {len(manifold.degrees)} equations")
    torus = method != "sections" and len(manifold.degrees) == 1
    return ("torus", manifold.complex_key) if torus else ("sections", manifold.key)


def sampler_for(manifold: CalabiYau, method: Method | None = None) -> TorusSampler | SliceSampler:
    """Making one takes pilot runs, so the latest is kept."""
    if (sampler := _latest.get(key := sampler_key(manifold, method))) is None:
        _latest.clear()
        sampler = _latest[key] = TorusSampler.fitted_to(manifold) if key[0] == "torus" else SliceSampler(manifold)
    return sampler


def batches(
    manifold: CalabiYau, seed: int, purpose: str, method: Method | None = None
) -> Iterator[tuple[Complexes, Floats, Ints, int]]:
    """Endless independent batches: coordinates, weights, each point's draw, and the number of draws made."""
    sampler = sampler_for(manifold, method)
    return (sampler.batch(stream(purpose, manifold.complex_key, seed, index)) for index in itertools.count())


def sample(
    geometry: CalabiYau | Any, count: int, seed: int = 0, *, sampler: Method | None = None, purpose: str = "points"
) -> Points:
    """`count` weighted points for integrals in the measure |Omega|^2.

    The `sampler` is "torus" for a hypersurface and "sections" otherwise. The points do not depend on the Kahler class.
    A larger sample extends a smaller one; samples for different seeds or purposes are independent.
    """
    manifold = load_geometry(geometry, seed)
    if isinstance(count, bool) or not 1 <= count <= MAX_POINTS or count != int(count):
        raise InputError(f"the number of points must be a whole number from 1 to {MAX_POINTS:,}, not {count}")
    count, draws = int(count), 0
    z = np.empty((count, manifold.ambient.coordinates), complex)
    weight, draw = np.empty(count), np.empty(count, np.int64)
    with one_thread():
        for start in range(0, count, BLOCK_POINTS):
            rows, block = (
                slice(start, start + BLOCK_POINTS),
                sample_block(manifold, count, seed, start, sampler, purpose),
            )
            z[rows], weight[rows], draw[rows] = block.z, block.weight * block.draws, block.draw + draws
            draws += block.draws
    return Points(manifold, z, weight / draws, draw, draws)


def sample_block(
    manifold: CalabiYau, count: int, seed: int, start: int, method: Method | None, purpose: str = "points"
) -> Points:
    """The block from point `start` on of a sample of `count`, as a sample in its own right."""
    size, parts, filled, draws = min(BLOCK_POINTS, count - start), [], 0, 0
    for z, weight, draw, made in batches(manifold, seed, f"{purpose} {start}", method):
        parts.append((z, weight, draw + draws))
        filled, draws = filled + len(z), draws + made
        if filled >= size:
            break
    z, weight, draw = map(np.concatenate, zip(*parts))
    last = int(draw[size - 1])
    share = (draw[:size] == last).sum() / (draw == last).sum()  # the last draw is cut short, and counts for that much
    return Points(manifold, z[:size], weight[:size] / (last + share), draw[:size], last + 1)
