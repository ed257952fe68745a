"""Polynomials in Cox coordinates."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.errors import InputError

MAX_DEGREE = 1_000
MAX_MONOMIALS = 20_000


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Distinct monomials, in lexicographic order, with non-zero coefficients."""

    exponents: Ints  # (monomials, coordinates)
    coefficients: Complexes

    @classmethod
    def from_terms(cls, exponents: Any, coefficients: Any, coordinates: int) -> Self:
        """Check the terms, and add up those that share a monomial."""
        if len(exponents) != len(coefficients):
            raise InputError(f"{len(exponents)} rows of exponents, but {len(coefficients)} coefficients")
        if len(exponents) > MAX_MONOMIALS:
            raise InputError(f"{len(exponents)} monomials are more than the limit of {MAX_MONOMIALS}")
        terms: dict[tuple[int, ...], complex] = {}
        for row, coefficient in zip(map(tuple, exponents), coefficients):
            if len(row) != coordinates or min(row) < 0 or max(row) > MAX_DEGREE:
                raise InputError(f"the exponents {list(row)} must be {coordinates} integers from 0 to {MAX_DEGREE}")
            terms[row] = terms.get(row, 0j) + complex(coefficient)  # so no -0.0 enters a manifold's key
        rows = sorted(row for row, coefficient in terms.items() if coefficient)
        if not rows:
            raise InputError("the polynomial is zero")
        values = np.array([terms[row] for row in rows])
        if not np.isfinite(values).all():
            raise InputError("a coefficient is not finite")
        return cls(np.array(rows, dtype=np.int64), values)

    @classmethod
    def random(cls, exponents: Ints, classes: Ints, rng: np.random.Generator) -> Self:
        """Complex Gaussian coefficients; `classes` gives coordinates of equal degrees the same number.

        A variance is the product of the multinomial coefficients of the classes, so that the distribution is invariant
        under unitary changes within each class. On products of projective spaces it is Kostlan's.
        """
        log_factorial = np.vectorize(lambda k: math.lgamma(k + 1))
        degrees = exponents @ np.eye(classes.max() + 1)[classes]
        log_variance = log_factorial(degrees).sum(1) - log_factorial(exponents).sum(1)
        gaussian = rng.normal(size=(len(exponents), 2)) @ [1, 1j]
        coefficients = gaussian * np.exp((log_variance - log_variance.max()) / 2)
        return cls.from_terms(exponents.tolist(), coefficients, exponents.shape[1])

    def residuals(self, z: Complexes) -> Floats:
        """|p(z)| over the sum of the moduli of its terms, at points with no zero coordinate, in any scaling."""
        logs = np.log(z) @ self.exponents.T + np.log(self.coefficients)
        terms = np.exp(logs - logs.real.max(1, keepdims=True))
        return np.abs(terms.sum(1)) / np.abs(terms).sum(1)

    def to_json(self) -> dict[str, Any]:
        pairs = np.stack([self.coefficients.real, self.coefficients.imag], axis=1)
        return {"exponents": self.exponents.tolist(), "coefficients": pairs.tolist()}


def monomial_text(exponents: Any) -> str:
    """
    >>> monomial_text([3, 0, 1])
    'x0^3*x2'
    """
    return "*".join(f"x{i}" + f"^{power}" * (power > 1) for i, power in enumerate(map(int, exponents)) if power) or "1"
