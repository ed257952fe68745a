"""The symplectic quotient by the gauge torus, restricted to X: the metric that fits start from.

It exists for every class in the ambient Kahler cone. The plain one is the quotient of flat space, which on projective
spaces gives the Fubini-Study metric. Where there are many rays, that puts most of its volume where Omega has none.
Bending each coordinate's plane into a hyperbolic disc, of metric |dx|^2 / (1 - bend |x|^2)^2, keeps the class and mends
this.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.equations import Equations
from cyscan.geometry.evaluation import Table
from cyscan.metrics import jets
from cyscan.metrics.d_terms import LevelSet
from cyscan.metrics.formulas import Formulas
from cyscan.metrics.layout import laid_out

LOG_TINY = -60.0  # log |x| is kept above this, so that zero coordinates need no case of their own


@dataclass(frozen=True, eq=False)
class Chart:
    """The local geometry at some points. The arrays that were not asked for are empty."""

    x: Complexes  # (points, coordinates), on the level set
    log_scales: Floats  # x = z exp(log_scales)
    log_eta: Floats  # log(det g / |Omega|^2) of the quotient metric at unit volume
    frame: Complexes  # (points, n, coordinates), unitary
    curvature: Floats  # (points, basis, n^2), packed


class Quotient:
    """The quotient metric of the class t with the given bends, pulled back by the torus element exp(shift).

    Its charts are for the class t / `size`, which has unit volume, so that nothing downstream depends on the scale of
    t.
    """

    def __init__(self, manifold: CalabiYau, t: Floats) -> None:
        self.manifold, self.t = manifold, t
        self.size = manifold.volume(t) ** (1 / manifold.dimension)
        self.level_set = LevelSet(manifold.ambient, t / self.size)
        self._place(*np.zeros((2, manifold.ambient.coordinates)))

    def _place(self, shift: Floats, bend: Floats) -> None:
        self.shift, self.bend = shift, bend
        moments = self.level_set.typical
        self.equations = Equations.rescaled(self.manifold, shift, np.sqrt(moments / (1 + bend * moments)))

    def changed(self, shift: Floats, bend: Floats) -> "Quotient":
        other = copy.copy(self)
        other.__dict__.pop("bare", None)
        other._place(shift, bend)
        return other

    def carried(self, manifold: CalabiYau, t: Floats) -> "Quotient":
        """For another class, or another member of the family: the one that treats typical points as this one does."""
        other = Quotient(manifold, t)
        ratio = other.level_set.typical / self.level_set.typical
        return other.changed(self.shift + np.log(ratio) / 2, self.bend / ratio)

    @cached_property
    def bare(self) -> "Functions":
        return Functions(self, Formulas(), [])

    def chart(self, z: Complexes, *, frame: bool = False, curvature: bool = False) -> Chart:
        return self.bare.evaluate(z, frame=frame, curvature=curvature)

    def on_level_set(self, z: Complexes) -> tuple[Complexes, Floats]:
        """x and log(x / z), from points z (points, coordinates) in any gauge."""
        moduli = np.abs(z)
        with np.errstate(divide="ignore"):
            sizes = np.log(moduli) + self.shift
        gauge = self.level_set.log_scales(2 * sizes, self.bend) / 2
        if np.isnan(gauge).any():
            bad = np.isnan(gauge).any(1).argmax()
            raise InputError(f"{z[bad].tolist()} is not a point of the ambient space: too many coordinates are zero")
        phases: Any = np.where(moduli > 0, z, 1) * (1 / np.where(moduli > 0, moduli, 1))
        return phases * np.exp(np.maximum(sizes + gauge, LOG_TINY)), gauge + self.shift


class Functions:
    """Some real functions among the `formulas`, whose jets `jets.run` computes. The `outputs` are distinct."""

    def __init__(self, quotient: Quotient, formulas: Formulas, outputs: Sequence[int]) -> None:
        self.quotient, self.formulas, self.outputs = quotient, formulas, list(outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    @cached_property
    def compiled(self) -> tuple[Table, jets.Program]:
        quotient = self.quotient
        return laid_out(
            self.formulas, self.outputs, quotient.equations, quotient.manifold.ambient.charges, quotient.bend
        )

    def evaluate(
        self,
        z: Complexes,
        out: Floats | None = None,
        *,
        frame: bool = False,
        curvature: bool = False,
        affine: Floats | None = None,
    ) -> Chart:
        """The chart at z. The jets go into `out` (points, channels, at least as many as there are functions)."""
        (table, program), n = self.compiled, self.quotient.manifold.dimension
        x, log_scales = self.quotient.on_level_set(z)
        frames = np.empty((len(z) * frame, n, z.shape[1]), complex)
        chart = Chart(
            x, log_scales, np.empty(len(z)), frames, np.empty((len(z) * curvature, len(program.charges), n * n))
        )
        single, double = (out if out is not None and out.dtype == kind else np.empty((0, 0, 0), kind) for kind in "fd")
        affine = np.outer([0.0, 1.0], np.ones(len(self))) if affine is None else np.ascontiguousarray(affine)
        jets.run(
            table, program, np.ascontiguousarray(x), affine, chart.log_eta, frames, chart.curvature, single, double
        )
        chart.log_eta[...] += self.quotient.equations.log_eta_offset
        return chart

    def jets(self, z: Complexes, curvature: bool = False) -> tuple[Chart, Floats]:
        out = np.empty((len(z), (self.quotient.manifold.dimension + 1) ** 2, len(self)))
        return self.evaluate(z, out, curvature=curvature), out

    def values(self, z: Complexes) -> Floats:
        return self.jets(z)[1][:, 0]


def unpacked(matrix: Floats) -> Complexes:
    """The Hermitian matrices (..., n, n) that packed real ones stand for."""
    return (matrix + matrix.mT) / 2 + 0.5j * (matrix - matrix.mT)
