"""The one type for CICYs and toric hypersurfaces."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.errors import InputError, located
from cyscan.geometry.hodge import MAX_FACTORS, cicy_h11
from cyscan.geometry.intersections import IntersectionForm, projective_form, toric_hypersurface_form
from cyscan.geometry.kahler import KahlerCone
from cyscan.geometry.line_bundles import checked_bundles
from cyscan.geometry.polynomial import MAX_MONOMIALS, Polynomial, monomial_text
from cyscan.geometry.polytopes import ReflexivePolytope, Triangulations, anticanonical_characters, hull_vertices
from cyscan.geometry.smoothness import check_monomials
from cyscan.geometry.toric import ToricVariety
from cyscan.identity import digest, stream

DIMENSIONS = range(2, 6)


@dataclass(frozen=True, eq=False, repr=False)
class CalabiYau:
    """A Calabi-Yau complete intersection in a simplicial toric variety.

    Equation j is a section of sum_i degrees[j, i] D_i, and the rows of `degrees` add up to the anticanonical divisor.
    """

    ambient: ToricVariety
    degrees: Ints  # (equations, coordinates), of zeros and ones
    given_polynomials: tuple[Polynomial, ...] | None = None
    seed: int = 0  # draws the coefficients where no polynomials are given
    given_moduli: Floats | None = None
    name: str | None = None
    polytope_h11: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.dimension not in DIMENSIONS:
            raise InputError(
                f"the manifold has dimension {self.dimension}; it must be {DIMENSIONS[0]} to {DIMENSIONS[-1]}"
            )

    @classmethod
    def from_configuration(cls, configuration: Sequence[Sequence[int]], factors: Sequence[int] | None = None) -> Self:
        """A CICY from its matrix: a row per projective factor, a column per equation."""
        rows = [list(row) for row in configuration]
        if len({len(row) for row in rows}) != 1 or not rows[0] or min(map(min, rows)) < 0:
            raise InputError("a configuration matrix needs rows of one length, with no negative degree")
        for index, (row, factor) in enumerate(zip(rows, factors or ())):
            if sum(row) != factor + 1:
                raise InputError(
                    f"the degrees in factor {index} (P^{factor}) are {row} and add up to {sum(row)}; "
                    f"the Calabi-Yau condition needs {factor + 1}"
                )
        ambient = ToricVariety.projective([sum(row) - 1 for row in rows])
        if ambient.dimension - len(rows[0]) > DIMENSIONS[-1] and all(row[0] == sum(row[1:]) - 1 for row in rows):
            raise InputError("leave out the first column: the dimensions of the factors follow from the degrees")
        if not all(map(any, zip(*rows))):
            raise InputError("a column of the configuration matrix is zero")
        equations = np.concatenate([np.repeat(np.arange(len(row)), row) for row in rows])
        manifold = cls(ambient, np.eye(len(rows[0]), dtype=np.int64)[:, equations])
        if not manifold.intersections.numbers:
            raise InputError("the equations of this configuration have no common solution")
        return manifold

    @classmethod
    def from_polytope(cls, polytope: ReflexivePolytope, triangulations: Triangulations = "first") -> list[Self]:
        """The anticanonical hypersurface for each triangulation asked for."""
        return [cls.in_polytope(polytope, ambient) for ambient in polytope.varieties(triangulations)]

    @classmethod
    def in_polytope(cls, polytope: ReflexivePolytope, ambient: ToricVariety) -> Self:
        """The anticanonical hypersurface in a fine triangulation. Up to threefolds it is always smooth."""
        manifold = cls(ambient, np.ones((1, ambient.coordinates), np.int64), polytope_h11=polytope.h11)
        if manifold.dimension > 3:
            check_monomials(ambient, manifold.monomials(0))
        return manifold

    @classmethod
    def hypersurface(cls, ambient: ToricVariety, polynomials: Sequence[Polynomial] | None = None) -> Self:
        """The anticanonical hypersurface in any fan, if it is smooth."""
        manifold = cls(ambient, np.ones((1, ambient.coordinates), np.int64))
        if polynomials is not None:
            return manifold.with_polynomials(polynomials)
        check_monomials(ambient, manifold.monomials(0))
        return manifold

    def with_polynomials(self, polynomials: Sequence[Polynomial]) -> Self:
        """The member of this family with the given equations."""
        if len(polynomials) != len(self.degrees):
            raise InputError(f"the geometry needs {len(self.degrees)} polynomial(s), not {len(polynomials)}")
        charges = self.ambient.charges
        for index, (polynomial, degree) in enumerate(zip(polynomials, self.degrees)):
            with located(f"polynomial {index}"):
                _, fits = self.ambient.characters(polynomial.exponents - degree)
                if not fits.all():
                    term = polynomial.exponents[fits.argmin()]
                    has, needs = ([round(q, 6) for q in (charges @ e).tolist()] for e in (term, degree))
                    cause = f"has degree {has}, where the Calabi-Yau condition needs {needs}".replace(".0", "")
                    if has == needs:
                        cause = "does not transform like the product of all coordinates under the fan's finite group"
                    raise InputError(f"the term {monomial_text(term)} {cause}")
                if len(polynomials) == 1:
                    check_monomials(self.ambient, polynomial.exponents)
        return replace(self, given_polynomials=tuple(polynomials))

    @property
    def dimension(self) -> int:
        return self.ambient.dimension - len(self.degrees)

    @cached_property
    def configuration(self) -> Ints | None:
        """The matrix of a CICY."""
        return None if self.ambient.factors is None else (self.ambient.charges @ self.degrees.T).astype(np.int64)

    def monomials(self, equation: int) -> Ints:
        """The exponents of every monomial that the equation can have."""
        if self.configuration is None:
            return anticanonical_characters(self.ambient.rays) @ self.ambient.rays.T + 1
        blocks = list(zip(map(np.flatnonzero, self.ambient.charges), self.configuration[:, equation].tolist()))
        if math.prod(math.comb(len(block) + degree - 1, degree) for block, degree in blocks) > MAX_MONOMIALS:
            raise InputError(f"equation {equation} has more than the limit of {MAX_MONOMIALS} monomials")
        choices = itertools.product(*(itertools.combinations_with_replacement(*block) for block in blocks))
        return np.array([np.bincount(sum(choice, ()), minlength=self.ambient.coordinates) for choice in choices])

    @cached_property
    def complex_key(self) -> str:
        """Names the equations on the torus, which all triangulations of a polytope share."""
        equations = self.given_polynomials and [polynomial.to_json() for polynomial in self.given_polynomials]
        return digest(self.ambient.rays, self.degrees, equations or self.seed)

    @cached_property
    def key(self) -> str:
        """Names the manifold, with its basis of divisors."""
        return digest(self.complex_key, self.ambient.to_json())

    @cached_property
    def polynomials(self) -> tuple[Polynomial, ...]:
        rng = stream("coefficients", self.complex_key)
        equations = range(len(self.degrees))
        return self.given_polynomials or tuple(
            Polynomial.random(self.monomials(j), self.ambient.classes, rng) for j in equations
        )

    def has_equations_of(self, other: "CalabiYau") -> bool:
        """Whether the two differ at most by their triangulations, and so share their points."""
        return len({digest(x.ambient.rays, [p.to_json() for p in x.polynomials]) for x in (self, other)}) == 1

    @cached_property
    def intersections(self) -> IntersectionForm:
        if self.ambient.factors is None:
            return toric_hypersurface_form(self.ambient)
        return projective_form(self.ambient.factors, self.configuration)

    @property
    def euler(self) -> int:
        return self.intersections.euler

    @cached_property
    def h11(self) -> int | None:
        """None where it is not known: on products, and where the Newton polytope is not reflexive."""
        if self.dimension == 2:
            return 20 if self.euler == 24 else None
        if self.configuration is not None:
            return cicy_h11(self.configuration)
        if self.polytope_h11 is not None:
            return self.polytope_h11
        try:  # X is birational to Batyrev's model of its Newton polytope
            return ReflexivePolytope(hull_vertices(anticanonical_characters(self.ambient.rays)), "M").h11
        except InputError:
            return None

    @property
    def h21(self) -> int | None:
        """Known on K3 surfaces and threefolds."""
        if self.h11 is None or self.dimension > 3:
            return None
        return self.h11 - self.euler // 2 if self.dimension == 3 else 0

    @property
    def product(self) -> bool | None:
        """Whether a CICY is a product of Calabi-Yau manifolds of lower dimension, or of one with a set of points."""
        if self.configuration is None:
            return False
        return self.h11 is None if len(self.configuration) <= MAX_FACTORS else None

    def index(self, bundle: Sequence[int]) -> int:
        """chi(X, L) of the line bundle with these degrees in the basis."""
        return self.intersections.index(checked_bundles(self, [bundle])[0].tolist())

    @cached_property
    def favourable(self) -> bool | None:
        """Whether the ambient divisors span all of H^{1,1}(X)."""
        if self.h11 is None:
            return None
        if self.polytope_h11 is not None:
            return self.h11 == len(self.ambient.basis)
        pairing = self.intersections.contract(self.kahler_cone.tip, 2)  # non-degenerate, by hard Lefschetz
        return self.h11 == int(np.linalg.matrix_rank(pairing, rtol=1e-11))

    @cached_property
    def kahler_cone(self) -> KahlerCone:
        return KahlerCone(self.ambient)

    def kahler_class(self, moduli: Any = None) -> Floats:
        """The given moduli, checked; by default those that came with the geometry, or else the tip."""
        if moduli is None:
            return self.kahler_cone.tip if self.given_moduli is None else self.given_moduli
        return self.kahler_cone.checked(moduli)

    def volume(self, moduli: Any = None) -> float:
        """The integral of J^n / n!."""
        return self.intersections.degree_and_slopes(self.kahler_class(moduli))[0] / math.factorial(self.dimension)

    def to_json(self) -> dict[str, Any]:
        """A geometry file for this manifold, with its polynomials written out."""
        ambient = (
            self.ambient.to_json() if self.configuration is None else {"configuration": self.configuration.tolist()}
        )
        moduli = {} if self.given_moduli is None else {"kahler_moduli": self.given_moduli.tolist()}
        return {"name": self.name, **ambient, **moduli, "polynomials": [p.to_json() for p in self.polynomials]}

    def __repr__(self) -> str:
        return (
            f"<CalabiYau {self.name or self.key}: dimension {self.dimension}, {self.ambient.coordinates} coordinates>"
        )
