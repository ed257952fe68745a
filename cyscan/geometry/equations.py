"""A manifold's equations in rescaled coordinates."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.evaluation import Table, TableBuilder, evaluate, room_for
from cyscan.geometry.frames import gather
from cyscan.kernels import DOUBLES, complex_lanes, kernel


@dataclass(frozen=True, eq=False)
class Equations:
    """With x = z exp(shift), the polynomials in x / units, each with 1 as its largest coefficient.

    Omega is normalised on the torus, as Res dlog z / prod_j f_j, with f_j the given polynomial over x^degrees[j].
    `log_eta_offset` converts to that from the residue of these polynomials in Cox coordinates.
    """

    polynomials: list[tuple[Ints, Complexes]]
    units: Floats
    log_eta_offset: float = 0.0
    _tables: dict[int, tuple[Table, list[Ints]]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def rescaled(cls, manifold: CalabiYau, shift: Floats, units: Floats) -> Self:
        charges, rays = manifold.ambient.charges, manifold.ambient.rays
        polynomials, offset = [], np.linalg.slogdet(charges @ charges.T)[1] - np.linalg.slogdet(rays.T @ rays)[1]
        for polynomial, degree in zip(manifold.polynomials, manifold.degrees):
            logs = np.log(polynomial.coefficients) - (polynomial.exponents - degree) @ shift
            logs += polynomial.exponents @ np.log(units)
            largest = logs.real.max()
            polynomials.append((polynomial.exponents, np.exp(logs - largest)))
            offset += 2 * largest
        return cls(polynomials, units, float(offset))

    def derivatives(self, x: Complexes, order: int = 1) -> list[Complexes]:
        """The values (..., equations), the gradients and, at order 2, the Hessians. No coordinate may be zero."""
        if order not in self._tables:
            builder = TableBuilder(self.units)
            rows = [np.array([builder.add(*polynomial) for polynomial in self.polynomials])]
            for _ in range(order):
                rows.append(np.vectorize(builder.derivative)(rows[-1][..., None], np.arange(len(self.units))))
            self._tables[order] = builder.table(), rows
        table, rows = self._tables[order]
        found = _rows_at(table, np.ascontiguousarray(x, complex).reshape(-1, x.shape[-1]))
        return [found.take(wanted, axis=1).reshape(*x.shape[:-1], *wanted.shape) for wanted in rows]


@kernel
def _rows_at(table: Table, points: Complexes) -> Complexes:
    count, coordinates = points.shape
    powers, terms, values = room_for(table, coordinates)
    x, rows = np.empty((coordinates, 2, DOUBLES)), np.zeros((len(values), 2, DOUBLES))
    result = np.empty((count, len(rows)), np.complex128)
    for start in range(0, count, DOUBLES):
        gather(points, start, x)
        evaluate(table, complex_lanes(x), powers, terms, complex_lanes(rows))
        for p in range(min(DOUBLES, count - start)):
            for k in range(len(rows)):
                result[start + p, k] = complex(rows[k, 0, p], rows[k, 1, p])
    return result
