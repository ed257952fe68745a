"""A weighted sample, and integrals over it with their errors."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.equations import Equations
from cyscan.plain import cell
from cyscan.sampling.limits import BLOCK_POINTS


@dataclass(frozen=True)
class Estimate:
    """A Monte Carlo value and its standard error."""

    value: float
    error: float
    strays: int = 0  # the points that an integral over a metric left out, because it is not positive there

    @classmethod
    def from_sums(cls, sums: Any) -> Self:
        """From `Points.sums`, which may be added up over independent samples."""
        count, total, squares = map(float, sums)
        variance = max(squares - total**2 / count, 0) / (count - 1) if count > 1 else math.inf
        return cls(total / count, math.sqrt(variance / count))

    def __str__(self) -> str:
        """
        >>> print(Estimate(8.49123, 0.0141))
        8.491 ± 0.014
        >>> print(Estimate(8.49123, 0.0141, strays=2))
        8.491 ± 0.014 (the metric is not positive at 2 of the points)
        """
        note = f" (the metric is not positive at {self.strays} of the points)" if self.strays else ""
        return cell(self.columns("x"), "x") + note

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_err": self.error}


@dataclass(frozen=True, eq=False, repr=False)
class Points:
    """Points of X such that sum(weight * f(z)) estimates the integral of f |Omega|^2.

    Draws are independent and alike, but the points of one draw are not independent, so errors are taken over draws.
    """

    manifold: CalabiYau
    z: Complexes  # (points, coordinates), Cox coordinates
    weight: Floats
    draw: Ints  # ascending
    draws: int  # how many were made, counting those that kept no point
    report: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.z)

    def __repr__(self) -> str:
        return f"<{len(self)} points on {self.manifold}>"

    @property
    def effective_points(self) -> float:
        return float(self.weight.sum() ** 2 / np.square(self.weight).sum())

    @property
    def max_residual(self) -> float:
        """The largest value of an equation, relative to the sum of the moduli of its terms."""
        polynomials, units = self.manifold.polynomials, np.ones(self.z.shape[1])
        values = Equations([(p.exponents, p.coefficients) for p in polynomials], units)
        sizes = Equations([(p.exponents, np.abs(p.coefficients)) for p in polynomials], units)
        blocks = np.array_split(self.z, -(-len(self) // BLOCK_POINTS))
        ratios = (values.derivatives(z, 0)[0] / sizes.derivatives(np.abs(z), 0)[0] for z in blocks)
        return float(np.max([np.abs(ratio).max() for ratio in ratios]))

    def integral(self, values: Any) -> Estimate:
        """The integral of a real function, given by its values at the points, in the measure |Omega|^2."""
        return Estimate.from_sums(self.sums(values))

    def sums(self, values: Any) -> Floats:
        """The number of draws, and the sums of their estimates of the integral and of the squares of those."""
        per_draw = np.bincount(self.draw, self.weight * self._real(values)) * self.draws
        return np.array([self.draws, per_draw.sum(), per_draw @ per_draw])

    def mean(self, values: Any) -> Estimate:
        """The average of a real function in the measure |Omega|^2."""
        values = self._real(values)
        average = float(np.average(values, weights=self.weight))
        return Estimate(average, self.integral((values - average) / self.weight.sum()).error)

    def _real(self, values: Any) -> Floats:
        array = np.asarray(values)
        if array.shape not in ((), self.weight.shape):
            raise InputError(f"expected a number for each of {len(self)} points, not an array of shape {array.shape}")
        if np.iscomplexobj(array) and np.abs(array.imag).max() > 1e-10 * np.abs(array.real).max():
            raise InputError("the function is not real; integrate its real and imaginary parts one at a time")
        return np.broadcast_to(array.real, self.weight.shape)
