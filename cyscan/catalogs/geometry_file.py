"""The keys of a geometry file, and the manifold that they describe."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from numbers import Complex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from cyscan.catalogs.coordinates import coordinate_names, plain_name
from cyscan.catalogs.documents import Integer, Model, OneOrMore, Real, validate
from cyscan.catalogs.expressions import complex_number, names_in, parse_polynomial
from cyscan.errors import InputError, closest, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.polynomial import Polynomial, monomial_text
from cyscan.geometry.polytopes import ReflexivePolytope
from cyscan.geometry.toric import MAX_PROJECTIVE_COORDINATES, MAX_RAYS, ToricVariety


def _parts(value: Any) -> Any:
    value = complex_number(value) if isinstance(value, str) else value
    if isinstance(value, Complex) and not isinstance(value, bool):
        return value.real, value.imag
    return value if isinstance(value, list | tuple) else (value, 0)


def _words(value: Any) -> Any:
    return re.findall(r"[^,\s]+", value) if isinstance(value, str) else value


Row = Annotated[list[Integer], Field(fail_fast=True)]
Matrix = Annotated[list[Row], Field(min_length=1, fail_fast=True)]
Vector = Annotated[list[Real], Field(min_length=1, fail_fast=True), OneOrMore]
Coefficient = Annotated[tuple[Real, Real], BeforeValidator(_parts)]
Coefficients = Annotated[list[Coefficient], Field(min_length=1, fail_fast=True), OneOrMore]
Names = Annotated[list[Annotated[str, AfterValidator(plain_name)]], Field(max_length=MAX_RAYS), BeforeValidator(_words)]


class PolytopeEntry(Model):
    vertices: Matrix
    lattice: Literal["N", "M"]


class PolynomialEntry(Model):
    text: str | None = None
    exponents: Matrix | None = None
    coefficients: Coefficients | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, entry: Any) -> Any:
        """A SymPy expression is read as it prints."""
        return {"text": str(entry)} if isinstance(entry, str) or hasattr(entry, "as_poly") else entry

    def build(self, coordinates: list[str], parameters: dict[str, complex]) -> Polynomial:
        self.the_one_of("text", "exponents")
        self.the_one_of("text", "coefficients")
        if self.text is not None:
            return parse_polynomial(self.text, coordinates, parameters)
        return Polynomial.from_terms(self.exponents, [complex(*c) for c in self.coefficients or ()], len(coordinates))


Polynomials = Annotated[list[PolynomialEntry], Field(min_length=1, max_length=MAX_PROJECTIVE_COORDINATES), OneOrMore]


class GeometryFile(Model):
    name: Annotated[str, Field(max_length=1000)] | None = None
    ambient: Annotated[Row, OneOrMore] | None = None
    configuration: Matrix | None = None
    rays: Matrix | None = None
    cones: Matrix | None = None
    basis: Row | None = None
    polytope: PolytopeEntry | None = None
    coordinates: Names | None = None
    polynomials: Polynomials | None = None
    parameters: dict[str, Coefficient] = Field(default_factory=dict)
    kahler_moduli: Vector | None = None
    kahler_divisor: Vector | None = None

    @field_validator("parameters")
    @classmethod
    def _plain_names(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        if len(renamed := {plain_name(name): value for name, value in parameters.items()}) < len(parameters):
            raise InputError("a parameter is given twice, in two spellings")
        return renamed

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ambient is None or self.configuration is None:  # these two may be given together, and must agree
            self.the_one_of("ambient", "configuration", "rays", "polytope")
        else:
            self.the_one_of("ambient", "rays", "polytope")
        self.the_one_of("kahler_moduli", "kahler_divisor", optional=True)
        if (self.rays is None) != (self.cones is None) or (self.basis is not None and self.rays is None):
            raise InputError("rays and cones go together, and basis only with them")
        return self

    def build(self, seed: int, changed: Mapping[str, complex]) -> CalabiYau:
        parameters = {name: complex(*value) for name, value in self.parameters.items()}
        manifold = self._manifold(parameters | {plain_name(name): value for name, value in changed.items()})
        moduli: Any = self.kahler_moduli
        with located("kahler_moduli" if self.kahler_divisor is None else "kahler_divisor"):
            if self.kahler_divisor is not None:
                moduli = manifold.kahler_cone.moduli_of(self.kahler_divisor)
            if moduli is not None:
                moduli = manifold.kahler_cone.checked(moduli)
        return replace(manifold, seed=seed, given_moduli=moduli, name=self.name)

    def _manifold(self, parameters: dict[str, complex]) -> CalabiYau:
        ambient, family = self._space()
        names, polynomials = self._names(ambient, parameters), []
        for index, entry in enumerate(self.polynomials or ()):
            with located(f"polynomials[{index}]"):
                polynomials.append(entry.build(names, parameters))
        own = [f"x{index}" for index in range(len(names))]
        with nullcontext() if names == own else located(f"with {names[0]} to {names[-1]} as x0 to {own[-1]}"):
            if ambient.factors is None and family is None:
                return CalabiYau.hypersurface(ambient, polynomials or None)
            family = family or CalabiYau.from_configuration(_degrees(ambient, polynomials), ambient.factors)
            return family.with_polynomials(polynomials) if polynomials else family

    def _space(self) -> tuple[ToricVariety, CalabiYau | None]:
        """With the family in it, where that does not depend on the polynomials."""
        if self.rays is not None:
            return ToricVariety.from_fan(self.rays, self.cones, self.basis), None
        if self.polytope is not None:
            with located("polytope"):
                (family,) = CalabiYau.from_polytope(ReflexivePolytope(self.polytope.vertices, self.polytope.lattice))
        elif self.configuration is not None:
            if self.ambient is not None and len(self.ambient) != len(self.configuration):
                raise InputError(f"configuration needs a row for each of the {len(self.ambient)} factors of ambient")
            with located("configuration"):
                family = CalabiYau.from_configuration(self.configuration, self.ambient)
        else:
            with located("ambient"):
                return ToricVariety.projective(self.ambient or []), None
        return family.ambient, family

    def _names(self, ambient: ToricVariety, parameters: dict[str, complex]) -> list[str]:
        known = [*(self.coordinates or ()), *parameters]
        if len(set(known)) < len(known):
            raise InputError("a name is given twice among the coordinates and parameters")
        texts = [entry.text for entry in self.polynomials or () if entry.text]
        used = [name for text in texts for name in names_in(text, self.coordinates or (), parameters)]
        if unused := parameters.keys() - used:
            close = closest(min(unused), sorted(set(used)))
            hint = f"; did you mean {close!r}?" if close else ""
            raise InputError(f"no polynomial has the parameter {min(unused)!r}{hint}")
        return coordinate_names(ambient, self.coordinates, [name for name in used if name not in parameters])


def _degrees(ambient: ToricVariety, polynomials: list[Polynomial]) -> list[list[int]]:
    """The configuration matrix of the polynomials; without any, that of the hypersurface."""
    charges = ambient.charges.astype(int)
    if not polynomials:
        return charges.sum(1, keepdims=True).tolist()
    for index, polynomial in enumerate(polynomials):
        degrees = polynomial.exponents @ charges.T
        if (other := (degrees != degrees[0]).any(1)).any():
            terms = (
                f"{monomial_text(polynomial.exponents[k])} has degree {degrees[k].tolist()}"
                for k in (0, other.argmax())
            )
            raise InputError(f"polynomials[{index}] is not homogeneous: {', but '.join(terms)}")
    return [[int(row @ polynomial.exponents[0]) for polynomial in polynomials] for row in charges]


def geometry_from_json(document: Any, seed: int = 0, parameters: Mapping[str, complex] | None = None) -> CalabiYau:
    """The manifold that the contents of a geometry file describe, with some of its `parameters` changed."""
    keys = {"configuration": document} if isinstance(document, list) else document
    return validate(GeometryFile, keys).build(seed, parameters or {})
