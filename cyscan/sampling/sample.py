"""Draw a sample."""

import itertools
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError, OutOfScope, suggestion
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import stream
from cyscan.sampling.options import MAX_POINTS, Method, SampleOptions
from cyscan.sampling.points import Points
from cyscan.sampling.slices import SliceSampler
from cyscan.sampling.torus import TorusSampler
from cyscan.timing import Stopwatch, one_thread

_latest: dict[tuple[str, str], TorusSampler | SliceSampler] = {}


def sampler_for(manifold: CalabiYau, method: Method | None = None) -> TorusSampler | SliceSampler:
    """The latest one is kept, since making it takes pilot runs."""
    if method not in (None, *get_args(Method)):
        raise InputError(f"unknown sampler {method!r}; {suggestion(method, get_args(Method))}")
    if method == "torus" and len(manifold.degrees) > 1:
        raise OutOfScope(
            f"the torus sampler needs a hypersurface, and this geometry has {len(manifold.degrees)} equations"
        )
    torus = method != "sections" and len(manifold.degrees) == 1
    if (key := ("torus", manifold.complex_key) if torus else ("sections", manifold.key)) not in _latest:
        _latest.clear()
        _latest[key] = TorusSampler.fitted_to(manifold) if torus else SliceSampler(manifold)
    return _latest[key]


def batches(
    manifold: CalabiYau, seed: int, purpose: str, method: Method | None = None
) -> Iterator[tuple[Complexes, Floats, Ints, int]]:
    """Endless independent batches: coordinates, weights, each point's draw, and the number of draws made."""
    sampler = sampler_for(manifold, method)
    return (sampler.batch(stream(purpose, manifold.complex_key, seed, index)) for index in itertools.count())


def sample(
    geometry: CalabiYau | Any, count: int, seed: int = 0, *, sampler: Method | None = None, purpose: str = "points"
) -> Points:
    """`count` points of a hypersurface, with nearly equal weights in the measure |Omega|^2.

    The points depend on the equation, the seed and the purpose alone, not on the Kahler class or the triangulation. A
    larger sample extends a smaller one; samples for different purposes are independent.
    """
    manifold = load_geometry(geometry, seed)
    if not 1 <= count <= MAX_POINTS or count != int(count):
        raise InputError(f"the number of points must be a whole number from 1 to {MAX_POINTS:,}, not {count}")
    count = int(count)
    z, weight, draw = (
        np.empty((count, manifold.ambient.coordinates), complex),
        np.empty(count),
        np.empty(count, np.int64),
    )
    filled = draws = 0
    for new_z, new_weight, new_draw, made in batches(manifold, seed, purpose, sampler):
        new = slice(filled, min(count, filled + len(new_z)))
        z[new], weight[new], draw[new] = (part[: count - filled] for part in (new_z, new_weight, new_draw + draws))
        filled, draws = new.stop, draws + made
        if filled == count:
            break
    draws = int(draw[-1]) + 1
    return Points(manifold, z, weight / draws, draw, draws)


def reported_sample(manifold: CalabiYau, options: SampleOptions, seed: int) -> Points:
    """A sample whose `report` holds its columns."""
    manifold.polynomials  # noqa: B018  (listing the monomials can import CYTools)
    with one_thread():
        clock = Stopwatch()
        points = sample(manifold, options.points, seed, sampler=options.sampler)
        seconds = clock.seconds
        sizes = {"points": len(points), "effective_points": points.effective_points}
        points.report.update(sizes, max_residual=points.max_residual, sample_cpu_seconds=seconds)
    return points
