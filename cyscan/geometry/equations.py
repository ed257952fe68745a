"""A manifold's equations in rescaled coordinates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.geometry.calabi_yau import CalabiYau


@dataclass(frozen=True, eq=False)
class Equations:
    """With x = z exp(shift), the polynomials in x / units, each with 1 as its largest coefficient.

    Omega is normalised on the torus, as Res dlog z / prod_j f_j, with f_j the given polynomial over x^degrees[j].
    `log_eta_offset` converts to that from the residue of these polynomials in Cox coordinates.
    """

    polynomials: list[tuple[Ints, Complexes]]
    units: Floats
    log_eta_offset: float = 0.0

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
        """The values (points, equations), the gradients and, at order 2, the Hessians. No coordinate may be zero."""
        found = []
        for exponents, coefficients in self.polynomials:
            terms = np.exp(np.log(x / self.units) @ exponents.T) * coefficients
            found.append([terms.sum(1), terms @ exponents / x])
            if order > 1:
                factors = exponents[:, :, None] * (exponents[:, None] - np.eye(x.shape[1]))
                found[-1].append(np.tensordot(terms, factors, 1) / x[:, :, None] / x[:, None])
        return [np.stack(parts, axis=1) for parts in zip(*found)]
