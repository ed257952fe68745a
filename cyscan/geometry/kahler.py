"""The ambient Kahler cone, and classes in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cyscan.arrays import Floats
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.toric import ToricVariety

MAX_MODULUS = 1e12
WALL = 1e-10  # a curve this much smaller than the terms that sum to it has volume zero, up to rounding


@dataclass(frozen=True, eq=False)
class KahlerCone:
    """The classes J = sum t_a J_a under which every curve of the ambient space has positive volume."""

    ambient: ToricVariety

    @cached_property
    def walls(self) -> Floats:
        """The Mori generators in the basis, so that the curve volumes are walls @ t."""
        return self.ambient.curves[:, list(self.ambient.basis)].astype(float)

    @cached_property
    def tip(self) -> Floats:
        """The tip of the stretched cone: the shortest t, in the basis, with no curve below volume 1."""
        if self.ambient.factors is not None:
            return np.ones(len(self.ambient.factors))
        from scipy.optimize import nnls

        # Lawson and Hanson's least-distance problem: its multipliers are non-zero on the walls that the tip touches.
        system = np.vstack([self.walls.T, np.ones(len(self.walls))])
        multipliers, _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(self.walls))
        touched = self.walls[multipliers > 0]
        tip = tidied(np.linalg.lstsq(touched, np.ones(len(touched)))[0])
        if (self.walls @ tip).min() < 1 - 1e-5:
            raise OutOfScope("the stretched ambient Kahler cone has no tip: the fan is not projective")
        return tip

    def moduli_of(self, divisor: Any) -> Floats:
        """The coordinates of sum a_i D_i in the basis."""
        return self.ambient.charges @ _numbers(divisor, self.ambient.coordinates, "kahler_divisor", "ray")

    def divisor_of(self, t: Floats) -> Floats:
        divisor = np.zeros(self.ambient.coordinates)
        divisor[list(self.ambient.basis)] = t
        return divisor

    def checked(self, moduli: Any) -> Floats:
        """The moduli as an array, if they lie strictly inside the cone."""
        t = _numbers(moduli, len(self.ambient.basis), "the Kahler class", "basis divisor")
        if np.abs(t).max() > MAX_MODULUS:
            raise OutOfScope(f"the Kahler class {t.tolist()} is past the limit of {MAX_MODULUS:g}; rescale it")
        volumes = self.walls @ t
        if (outside := volumes <= WALL * (np.abs(self.walls) @ np.abs(t))).any():
            wall = outside.argmax()
            raise OutOfScope(
                f"the Kahler class {t.tolist()} is outside the ambient Kahler cone: "
                f"the curve {self.walls[wall].astype(int).tolist()} has volume {volumes[wall]:.6g}"
            )
        if volumes.min() < 1 / MAX_MODULUS:
            raise OutOfScope(f"at {t.tolist()} a curve's volume is below the limit of {1 / MAX_MODULUS:g}; rescale it")
        return t


def tidied(t: Floats) -> Floats:
    """Computed moduli as short decimals, if they differ from such by rounding errors alone."""
    short = np.round(t, 6) + 0.0
    return short if np.abs(short - t).max() <= 1e-13 * np.abs(t).max() else t


def _numbers(values: Any, count: int, what: str, per: str) -> Floats:
    try:
        array = np.array(np.asarray(values).tolist(), dtype=float, ndmin=1)  # an array would drop imaginary parts
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a list of real numbers, not {values!r:.80}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite, not {array.tolist()}")
    if array.shape != (count,):
        raise OutOfScope(f"{what} needs {count} number{'s' * (count > 1)}, one per {per}, not {array.tolist()!s:.80}")
    return array
