"""The keys of a job file."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from cyscan.arrays import Floats
from cyscan.catalogs.documents import Integer, Model, OneOrMore, Real
from cyscan.catalogs.geometry_file import Coefficient
from cyscan.catalogs.kreuzer_skarke import SHIPPED_H11
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry import grids
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.line_bundles import slope_zero_class
from cyscan.geometry.polytopes import MAX_TRIANGULATIONS
from cyscan.identity import digest
from cyscan.observables.options import Bundles

MAX_KAHLER_POINTS = 100_000_000
MAX_MEMBERS = 1_000_000

Count = Annotated[Integer, Field(ge=1)]
Numbers = Annotated[list[Integer], OneOrMore, Field(min_length=1)]
Vector = Annotated[list[Real], OneOrMore, Field(min_length=1)]
Lowered = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


def _triangulations(value: Any) -> Any:
    if value in ("first", "all") or (type(value) in (int, float) and value in range(1, MAX_TRIANGULATIONS + 1)):
        return value
    raise InputError(f"expected first, all, or a count up to {MAX_TRIANGULATIONS}, not {value!r}")


class KreuzerSkarke(Model):
    h11: Numbers | None = None
    h21: Numbers | None = None
    limit: Count | None = None
    file: str | None = None
    triangulations: Annotated[Literal["first", "all"] | int, BeforeValidator(_triangulations), Lowered] = "first"

    @model_validator(mode="after")
    def _shipped(self) -> Self:
        if self.file is None and (self.h11 is None or not set(self.h11) <= set(SHIPPED_H11)):
            raise InputError(
                f"give h11 from 1 to {SHIPPED_H11[-1]}, the sets that ship with cyscan, or a list as `file`"
            )
        return self


class Representations(Model):
    depth: Annotated[Integer, Field(ge=0, le=20)]
    limit: Count | None = None  # per CICY


def _groups(value: Any) -> Any:
    from cyscan.quotients.groups import named_group

    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"expected any, or groups such as [Z2, Z3], not {value!r:.80}")
    return "any" if [name.lower() for name in names] == ["any"] else sorted({named_group(name).name for name in names})


class Cicys(Model):
    numbers: Numbers | None = None
    limit: Count | None = None
    file: str | None = None
    which: Annotated[Literal["original", "favourable", "favorable"], Lowered] | None = Field(None, alias="list")
    representations: Representations | None = None
    allowing: Annotated[Literal["any"] | list[str], BeforeValidator(_groups)] | None = None

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.file and self.which:
            raise InputError("give one of file, list, not both")
        return self


class Geometries(Model):
    kreuzer_skarke: KreuzerSkarke | None = None
    cicy: Cicys | None = None
    listed: Annotated[list[Any], OneOrMore, Field(min_length=1)] | None = Field(None, alias="list")
    rows: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        self.the_one_of("kreuzer_skarke", "cicy", "listed", "rows")
        return self


def _nested(bundles: Any) -> Any:
    if not isinstance(bundles, list):
        raise InputError(f"expected a line bundle such as [1, -1], or a list of them, not {bundles!r:.80}")
    bundles = bundles if bundles and isinstance(bundles[0], list) else [bundles]
    if len({len(bundle) for bundle in bundles if isinstance(bundle, list)}) > 1:
        raise InputError(f"the line bundles {bundles!r:.80} differ in length")
    return bundles


class Line(Model):
    start: Vector = Field(alias="from")
    to: Vector
    count: Count

    @model_validator(mode="after")
    def _same_length(self) -> Self:
        if len(self.start) != len(self.to):
            raise InputError(f"from has {len(self.start)} numbers and to has {len(self.to)}")
        return self

    def points(self, indices: range) -> list[Floats]:
        return grids.line(self.start, self.to, self.count, indices)


class SlopeZero(Model):
    """A point for each item of `bundles`: a line bundle, or a list of them that must have slope zero together."""

    bundles: Annotated[list[Annotated[Bundles, BeforeValidator(_nested)]], Field(min_length=1, max_length=MAX_MEMBERS)]
    length: Annotated[Real, Field(gt=0)] | None = None  # |t|; by default the point has the tip's volume

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"bundles": value} if isinstance(value, list) else value

    def points(self, manifold: CalabiYau, indices: range) -> list[Floats | OutOfScope]:
        found: list[Floats | OutOfScope] = []
        for bundles in self.bundles[indices.start : indices.stop]:
            try:
                found.append(slope_zero_class(manifold, bundles, self.length))
            except OutOfScope as reason:
                found.append(reason)
        return found


class Kahler(Model):
    tip: Literal[True] | None = None
    grid: Count | None = None
    random: Count | None = None
    mesh: Annotated[list[tuple[Real, Real, Count]], Field(min_length=1, max_length=32)] | None = None
    points: Annotated[list[Vector], Field(min_length=1)] | None = None
    line: Line | None = None
    slope_zero: SlopeZero | None = None
    margin: Annotated[Real, Field(gt=0, lt=1)] = 1 / 3

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() != "tip":
            raise InputError(f"expected tip, or keys such as grid: 5, not {value!r}")
        return {"tip": True} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one(self) -> Self:
        self.the_one_of("tip", "grid", "random", "mesh", "points", "line", "slope_zero", optional=True)
        if self.count > MAX_KAHLER_POINTS:
            raise InputError(f"{self.count:.3g} points are more than the limit of {MAX_KAHLER_POINTS:,} per geometry")
        return self

    @property
    def count(self) -> int:
        """Points per geometry, at most."""
        if self.slope_zero:
            return len(self.slope_zero.bundles)
        if self.mesh:
            return math.prod(axis[2] for axis in self.mesh)
        return self.line.count if self.line else self.grid or self.random or len(self.points or [()])

    def classes(self, manifold: CalabiYau, indices: range, seed: int) -> list[Any]:
        """Some of the points, not yet checked against the cone. One that does not exist is an OutOfScope error."""
        if self.grid:
            return grids.grid(manifold, indices, self.margin)
        if self.random:
            return grids.random_points(manifold, indices, self.margin, seed)
        if self.slope_zero:
            return self.slope_zero.points(manifold, indices)
        return self._stated(indices) or [manifold.kahler_cone.tip if self.tip else manifold.kahler_class()]

    def _stated(self, indices: range) -> list[Any]:
        if self.mesh:
            return grids.mesh(self.mesh, indices)
        return self.line.points(indices) if self.line else (self.points or [])[indices.start : indices.stop]

    @cached_property
    def series(self) -> str:
        """Two jobs that agree in this have the same point at each index."""
        return digest(self.model_dump(mode="json") | {"grid": bool(self.grid), "random": bool(self.random)})

    def labels(self, indices: range, own: bool) -> list[str]:
        """Names that points have in every job and on every geometry. With `own`, geometries bring their own classes."""
        if self.grid:
            return [f"point {index} of the grid with margin {self.margin}" if index else "the tip" for index in indices]
        if self.random:
            return [f"random point {index} with margin {self.margin}" for index in indices]
        if zero := self.slope_zero:
            length = f" and length {zero.length}" * bool(zero.length)
            return [f"the point with slope zero of {zero.bundles[index]}{length}" for index in indices]
        stated = [f"the point {[*map(float, rounded(moduli))]}" for moduli in self._stated(indices)]
        return stated or ["the geometry's own class" if own and not self.tip else "the tip"]


def rounded(moduli: Iterable[float]) -> list[str]:
    """Classes that agree in these digits are the same class."""
    return [f"{modulus + 0.0:.9e}" for modulus in moduli]


class ComplexStructure(Model):
    random: Annotated[Count, Field(le=MAX_MEMBERS)] | None = None
    parameter: str | None = None
    values: Annotated[list[Coefficient], OneOrMore, Field(min_length=1)] | None = None
    line: Line | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.the_one_of("random", "values", "line") == "random") != (self.parameter is None):
            raise InputError("give random alone, or a parameter with its values or a line")
        if self.line and (len(self.line.to) > 2 or self.line.count > MAX_MEMBERS):
            raise InputError(f"a line has at most {MAX_MEMBERS:,} points, and each end is a number or [re, im]")
        return self

    @property
    def parameter_values(self) -> list[complex]:
        return [
            complex(*value) for value in (self.line.points(range(self.line.count)) if self.line else self.values or ())
        ]


def _stage_table(stages: Any) -> Any:
    """Stages may also be listed by name alone."""
    if isinstance(stages, str | list) and all(isinstance(name, str) for name in stages):
        return {name: {} for name in ([stages] if isinstance(stages, str) else stages)}
    return (
        {name: {} if options is None else options for name, options in stages.items()}
        if isinstance(stages, dict)
        else stages
    )


class Job(Model):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    seed: Annotated[Integer, Field(ge=0, lt=2**62)] = 0
    geometries: Geometries
    complex_structure: ComplexStructure | None = None
    kahler: Kahler = Kahler()
    stages: Annotated[dict[str, dict[str, Any]], BeforeValidator(_stage_table), Field(min_length=1)] = Field(
        default_factory=lambda: _stage_table("topology")
    )
    timeout: Annotated[Real, Field(gt=0)] | None = None  # seconds on the clock for one stage of one row
    patience: Annotated[Real, Field(ge=0)] = 3600  # seconds for which a store that is full or away is waited for
    gpus: Annotated[Real, Field(ge=0.001, le=1)] | None = None  # a worker's share of one

    @model_validator(mode="after")
    def _parameter_has_a_polynomial(self) -> Self:
        if self.complex_structure and self.complex_structure.parameter and not self.geometries.listed:
            raise InputError(
                "complex_structure: a parameter needs geometries given by `list`, whose polynomials name it"
            )
        return self
