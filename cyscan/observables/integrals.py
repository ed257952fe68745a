"""The integral of any function on X, in a metric's volume form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyscan.arrays import Complexes
from cyscan.errors import InputError
from cyscan.metrics.metric import Metric, blocks
from cyscan.observables.measures import VolumeForm, points_for
from cyscan.observables.options import VOLUME_POINTS
from cyscan.sampling.points import Estimate, Points
from cyscan.timing import one_thread

CHECKED_POINTS = 256
TOLERANCE = 1e-3  # between the values at two names of one point; curvature by differences passes
ROUNDING = 1e-10

Function = Callable[[Complexes], Any]


@dataclass(frozen=True)
class ComplexEstimate:
    real: Estimate
    imag: Estimate

    @property
    def value(self) -> complex:
        return complex(self.real.value, self.imag.value)

    @property
    def error(self) -> float:
        return abs(complex(self.real.error, self.imag.error))

    @property
    def strays(self) -> int:
        return self.real.strays

    def __str__(self) -> str:
        return f"({self.real}) + ({self.imag})i"


@one_thread()
def integrate(metric: Metric, function: Function, points: Points | int = VOLUME_POINTS, seed: int = 0) -> Any:
    """The integral of `function` times J^n / n!, as an `Estimate` or, for complex values, a `ComplexEstimate`.

    `function` takes a block of points z (points, coordinates), in any scaling, and gives a number for each. If it gives
    a row of numbers for each, the result is a list. One that depends on the scaling is refused, and so is one that is
    not invariant under G, for a metric on X/G.
    """
    drawn = points_for(metric, points, seed)
    _check_defined(metric, function, drawn.z[:CHECKED_POINTS])
    values = metric.volume * np.concatenate([_values(function, drawn.z[block]) for block in blocks(len(drawn))])
    form = VolumeForm(metric, drawn)
    for block in blocks(len(drawn)):
        form.frames(block)

    def integral(column: Any) -> Estimate | ComplexEstimate:
        real = form.integral(column.real)
        return ComplexEstimate(real, form.integral(column.imag)) if np.iscomplexobj(column) else real

    return integral(values) if values.ndim == 1 else list(map(integral, values.T))


def _values(function: Function, z: Complexes) -> Any:
    values = np.asarray(function(z.copy()))
    if values.dtype.kind not in "biufc":
        raise InputError(f"the function must give numbers, not {values.tolist()!r:.80}")
    values = 1.0 * (values if values.ndim else np.full(len(z), values))
    if len(values) != len(z) or values.ndim > 2:
        raise InputError(
            f"for z of shape {z.shape} the function must give the shape ({len(z)},) or ({len(z)}, k), "
            f"not {values.shape}"
        )
    for point, *_ in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(f"the function is not finite at {z[point].tolist()}")
    return values


def _check_defined(metric: Metric, function: Function, z: Complexes) -> None:
    ambient, rng, values = metric.manifold.ambient, np.random.default_rng(0), _values(function, z)
    allowed = TOLERANCE * (np.abs(values) + np.median(np.abs(values), axis=0)) + ROUNDING

    def changes_at(moved: Complexes) -> bool:
        return bool((np.abs(_values(function, moved) - values) > allowed).any())

    logs = rng.uniform(-0.5, 0.5, (len(z), len(ambient.basis), 2)) @ [1, 2j * np.pi] @ ambient.charges
    turns = rng.integers(0, 60, (len(z), ambient.dimension)) @ np.linalg.pinv(ambient.rays)  # a fan's finite group
    if changes_at(z * np.exp(logs + 2j * np.pi * turns)):
        raise InputError(
            "the function is not one on X: it changes when the homogeneous coordinates are rescaled. "
            "Make it of degree zero in z and in conj(z), for each Kahler modulus"
        )
    if metric.deck is not None and any(changes_at(z @ matrix.T) for matrix in metric.deck):
        raise InputError("the function is not one on the quotient: average it over the matrices of metric.deck")
