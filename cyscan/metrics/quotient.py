"""The symplectic quotient by the gauge torus, restricted to X: the metric that fits start from.

It exists for every class in the ambient Kahler cone. The plain one is the quotient of flat space, which on projective
spaces gives the Fubini-Study metric. Where there are many rays, that puts most of its volume where Omega has none.
Bending each coordinate's plane into a hyperbolic disc, of metric |dx|^2 / (1 - bend |x|^2)^2, keeps the class and mends
this.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.equations import Equations
from cyscan.geometry.evaluation import ZERO, Table, TableBuilder
from cyscan.metrics import jets
from cyscan.metrics.d_terms import LevelSet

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

    @cached_property
    def bare(self) -> "Functions":
        return Functions(self)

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
    """A list of real functions on X, whose jets `jets.run` computes. Add them all before the first evaluation."""

    def __init__(self, quotient: Quotient) -> None:
        self.quotient, coordinates = quotient, quotient.manifold.ambient.coordinates
        self.builder = TableBuilder(quotient.equations.units)
        self.equations = [self.builder.add(*equation) for equation in quotient.equations.polynomials]
        self.gradients = np.array([[self.builder.derivative(p, i) for i in range(coordinates)] for p in self.equations])
        self.norms: list[dict[int, float]] = []  # the weight of each row's square
        self.pairs: list[tuple[int, int, int]] = []  # two rows, and the norm to divide by or -1
        self.determinants = 0

    def monomial(self, exponents: Ints) -> int:
        return self.builder.add(exponents[None], [1])

    def add_squares(self) -> None:
        """Each |x_i|^2."""
        units = self.quotient.equations.units
        self.norms += [{self.monomial(row): unit**2} for row, unit in zip(np.eye(len(units), dtype=np.int64), units)]

    def __len__(self) -> int:
        return len(self.norms) + 2 * len(self.pairs) + self.determinants

    @cached_property
    def compiled(self) -> tuple[Table, jets.Program]:
        """With every floor zero and every ridge 1; `evaluate` takes others."""
        builder, charges = self.builder, self.quotient.manifold.ambient.charges
        used = {row for norm in self.norms for row in norm} | {row for pair in self.pairs for row in pair[:2]}
        rows = sorted((used | set(self.gradients.flat if self.determinants else ())) - {ZERO})
        section = {row: k for k, row in enumerate(rows)}
        present = [np.flatnonzero(builder.exponents(row).any(0)).tolist() for row in rows]
        terms = [(f, section[row], weight) for f, norm in enumerate(self.norms) for row, weight in norm.items()]
        program = jets.Program(
            charges=np.ascontiguousarray(charges),
            bend=np.ascontiguousarray(self.quotient.bend),
            gradients=self.gradients,
            rows=np.array(rows, np.int64),
            degrees=np.array([charges @ builder.exponents(row)[0] for row in rows]).reshape(-1, len(charges)),
            slopes=_rows(3, [(k, i, builder.derivative(row, i)) for k, row in enumerate(rows) for i in present[k]]),
            norms=_rows(2, [term[:2] for term in terms]),
            weights=np.array([term[2] for term in terms], float),
            floors=np.zeros(len(self.norms)),
            pairs=_rows(3, [(section[one], section[two], below) for one, two, below in self.pairs]),
            jacobian=np.array([[section.get(row, -1) for row in gradient] for gradient in self.gradients.tolist()]),
            ridges=np.ones((self.determinants, len(self.equations))),
        )
        return builder.table(), program

    def evaluate(
        self,
        z: Complexes,
        out: Floats | None = None,
        *,
        frame: bool = False,
        curvature: bool = False,
        affine: Floats | None = None,
        **constants: Any,
    ) -> Chart:
        """The chart at z. The jets go into `out` (points, channels, at least as many as there are functions)."""
        (table, program), n = self.compiled, self.quotient.manifold.dimension
        x, log_scales = self.quotient.on_level_set(z)
        frames = np.empty((len(z) * frame, n, z.shape[1]), complex)
        chart = Chart(
            x, log_scales, np.empty(len(z)), frames, np.empty((len(z) * curvature, len(program.charges), n * n))
        )
        single, double = (out if out is not None and out.dtype == kind else np.empty((0, 0, 0), kind) for kind in "fd")
        affine = np.outer([0.0, 1.0], np.ones(len(self))) if affine is None else affine
        program = program._replace(**constants)
        jets.run(
            table, program, np.ascontiguousarray(x), affine, chart.log_eta, frames, chart.curvature, single, double
        )
        chart.log_eta[...] += self.quotient.equations.log_eta_offset
        return chart

    def jets(self, z: Complexes, **constants: Any) -> tuple[Chart, Floats]:
        out = np.empty((len(z), (self.quotient.manifold.dimension + 1) ** 2, len(self)))
        return self.evaluate(z, out, **constants), out


def _rows(width: int, rows: list) -> Ints:
    return np.array(rows, np.int64).reshape(-1, width)


def unpacked(matrix: Floats) -> Complexes:
    """The Hermitian matrices (..., n, n) that packed real ones stand for."""
    return (matrix + matrix.mT) / 2 + 0.5j * (matrix - matrix.mT)
