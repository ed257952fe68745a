"""Draw a sample."""

import itertools
from typing import Any

import numpy as np

from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.identity import stream
from cyscan.sampling.points import Points
from cyscan.sampling.torus import TorusSampler

MAX_POINTS = 20_000_000


def sample(geometry: CalabiYau | Any, count: int, seed: int = 0, *, purpose: str = "points") -> Points:
    """`count` points of a hypersurface, with nearly equal weights in the measure |Omega|^2.

    The points depend on the equation, the seed and the purpose alone, not on the Kahler class or the triangulation. A
    larger sample extends a smaller one; samples for different purposes are independent.
    """
    manifold = load_geometry(geometry, seed)
    if not 1 <= count <= MAX_POINTS or count != int(count):
        raise InputError(f"the number of points must be a whole number from 1 to {MAX_POINTS:,}, not {count}")
    if len(manifold.degrees) > 1:
        raise OutOfScope(f"only hypersurfaces can be sampled, and this geometry has {len(manifold.degrees)} equations")
    sampler, count = TorusSampler.fitted_to(manifold), int(count)
    z, weight, draw = np.empty((count, manifold.ambient.coordinates), complex), np.empty(count), np.empty(count, np.int64)
    filled = draws = 0
    for index in itertools.count():
        *parts, made = sampler.batch(stream(purpose, manifold.complex_key, seed, index))
        new = slice(filled, min(count, filled + len(parts[0])))
        z[new], weight[new], draw[new] = (part[: count - filled] for part in parts)
        draw[new] += draws
        filled, draws = new.stop, draws + made
        if filled == count:
            break
    draws = int(draw[-1]) + 1
    return Points(manifold, z, weight / draws, draw, draws)
