"""The keys of a geometry file, and the manifold that they describe."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from cyscan.catalogs.documents import Integer, Model, OneOrMore, Real, validate
from cyscan.catalogs.expressions import names_in, parse_polynomial
from cyscan.errors import InputError, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.polynomial import Polynomial, monomial_text
from cyscan.geometry.polytopes import ReflexivePolytope
from cyscan.geometry.toric import ToricVariety

Matrix = Annotated[list[list[Integer]], Field(min_length=1)]
Coefficient = Annotated[tuple[Real, Real], BeforeValidator(lambda c: c if isinstance(c, list | tuple) else (c, 0))]


class PolytopeEntry(Model):
    vertices: Matrix
    lattice: Annotated[Literal["N", "M"], BeforeValidator(lambda name: str(name).upper())]


class PolynomialEntry(Model):
    text: str | None = None
    exponents: Matrix | None = None
    coefficients: list[Coefficient] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, entry: Any) -> Any:
        return {"text": entry} if isinstance(entry, str) else entry

    def build(self, coordinates: int, parameters: dict[str, complex]) -> Polynomial:
        self.the_one_of("text", "exponents")
        self.the_one_of("text", "coefficients")
        if self.text is not None:
            return parse_polynomial(self.text, coordinates, parameters)
        return Polynomial.from_terms(self.exponents, [complex(*c) for c in self.coefficients or ()], coordinates)


class GeometryFile(Model):
    name: str | None = None
    ambient: Annotated[list[Integer], OneOrMore] | None = None
    configuration: Matrix | None = None
    rays: Matrix | None = None
    cones: Matrix | None = None
    basis: list[Integer] | None = None
    polytope: PolytopeEntry | None = None
    polynomials: Annotated[list[PolynomialEntry], OneOrMore, Field(min_length=1)] | None = None
    parameters: dict[str, Coefficient] = Field(default_factory=dict)
    kahler_moduli: Annotated[list[Real], OneOrMore] | None = None
    kahler_divisor: list[Real] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ambient is None or self.configuration is None:  # these two may be given together, and must agree
            self.the_one_of("ambient", "configuration", "rays", "polytope")
        else:
            self.the_one_of("ambient", "rays", "polytope")
        self.the_one_of("kahler_moduli", "kahler_divisor", optional=True)
        if (self.rays is None) != (self.cones is None) or (self.basis is not None and self.rays is None):
            raise InputError("rays and cones go together, and basis only with them")
        used = {name for entry in self.polynomials or () for name in names_in(entry.text or "")}
        if unused := set(self.parameters) - used:
            raise InputError(f"no polynomial has the parameter {min(unused)!r}")
        return self

    def build(self, seed: int) -> CalabiYau:
        manifold = self._manifold()
        moduli: Any = self.kahler_moduli
        with located("kahler_moduli" if self.kahler_divisor is None else "kahler_divisor"):
            if self.kahler_divisor is not None:
                moduli = manifold.kahler_cone.moduli_of(self.kahler_divisor)
            if moduli is not None:
                moduli = manifold.kahler_cone.checked(moduli)
        return replace(manifold, seed=seed, given_moduli=moduli, name=self.name)

    def _manifold(self) -> CalabiYau:
        if self.rays is not None:
            ambient = ToricVariety.from_fan(self.rays, self.cones, self.basis)
            return CalabiYau.hypersurface(ambient, self._polynomials(ambient))
        if self.polytope is not None:
            with located("polytope"):
                (family,) = CalabiYau.from_polytope(ReflexivePolytope(self.polytope.vertices, self.polytope.lattice))
            polynomials = self._polynomials(family.ambient)
        elif self.configuration is not None:
            if self.ambient is not None and len(self.ambient) != len(self.configuration):
                raise InputError(f"configuration needs a row for each of the {len(self.ambient)} factors of ambient")
            with located("configuration"):
                family = CalabiYau.from_configuration(self.configuration, self.ambient)
            polynomials = self._polynomials(family.ambient)
        else:
            factors = self.ambient or []
            with located("ambient"):
                ambient = ToricVariety.projective(factors)
            polynomials = self._polynomials(ambient)
            family = CalabiYau.from_configuration(_degrees(ambient, polynomials), factors)
        return family if polynomials is None else family.with_polynomials(polynomials)

    def _polynomials(self, ambient: ToricVariety) -> list[Polynomial] | None:
        polynomials, parameters = [], {name: complex(*value) for name, value in self.parameters.items()}
        for index, entry in enumerate(self.polynomials or ()):
            with located(f"polynomials[{index}]"):
                polynomials.append(entry.build(ambient.coordinates, parameters))
        return polynomials or None


def _degrees(ambient: ToricVariety, polynomials: list[Polynomial] | None) -> list[list[int]]:
    """The configuration matrix of the polynomials; without any, that of the hypersurface."""
    charges = ambient.charges.astype(int)
    if polynomials is None:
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


def geometry_from_json(document: Any, seed: int = 0) -> CalabiYau:
    """The manifold that the contents of a geometry file describe."""
    return validate(GeometryFile, document).build(seed)
