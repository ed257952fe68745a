"""The keys of a job file."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from cyscan.arrays import Floats
from cyscan.catalogs.documents import Integer, Model, OneOrMore, Real, folded
from cyscan.catalogs.geometry_file import Coefficients, Vector
from cyscan.catalogs.kreuzer_skarke import SHIPPED_H11
from cyscan.catalogs.load import PREFIXES
from cyscan.errors import InputError, OutOfScope, suggestion
from cyscan.geometry import grids
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.line_bundles import slope_zero_class
from cyscan.geometry.polytopes import MAX_TRIANGULATIONS
from cyscan.identity import digest
from cyscan.observables.options import Bundles

MAX_KAHLER_POINTS = 100_000_000
MAX_MEMBERS = 1_000_000
MAX_OPEN_DEPTH = 6  # of representations with no `limit`, whose number grows about eightfold with each move

Count = Annotated[Integer, Field(ge=1, le=10**18)]
Numbers = Annotated[list[Integer], Field(min_length=1, fail_fast=True), OneOrMore]
Seconds = Annotated[Real, Field(le=10**9)]


def _triangulations(value: Any) -> Any:
    if value in ("first", "all"):
        return value
    if isinstance(value, str) and value[:1].isalpha():
        raise InputError(f"unknown value {value!r:.80}; {suggestion(value, ['first', 'all', 'a count'])}")
    if not 1 <= (count := TypeAdapter(Integer).validate_python(value)) <= MAX_TRIANGULATIONS:
        raise InputError(f"expected first, all, or a count from 1 to the limit of {MAX_TRIANGULATIONS:,}")
    return count


class KreuzerSkarke(Model):
    h11: Numbers | None = None
    h21: Numbers | None = None
    limit: Count | None = None
    file: str | None = None
    triangulations: Annotated[Literal["first", "all"] | int, BeforeValidator(_triangulations)] = "first"

    @model_validator(mode="after")
    def _shipped(self) -> Self:
        if self.file is None and (self.h11 is None or not set(self.h11) <= set(SHIPPED_H11)):
            raise InputError(
                f"give h11 from 1 to {SHIPPED_H11[-1]}, the sets that ship with cyscan, or a list as `file`"
            )
        return self


class Representations(Model):
    depth: Annotated[Integer, Field(ge=0, le=20)]
    limit: Annotated[Integer, Field(ge=1, le=MAX_MEMBERS)] | None = None  # per CICY

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.depth > MAX_OPEN_DEPTH and not self.limit:
            raise InputError(f"a depth above {MAX_OPEN_DEPTH} needs a `limit` on the matrices of each CICY")
        return self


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
    which: Literal["original", "favourable", "favorable"] | None = Field(None, alias="list")
    representations: Representations | None = None
    allowing: Annotated[Literal["any"] | list[str], BeforeValidator(_groups)] | None = None

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.file and self.which:
            raise InputError("give one of file, list, not both")
        return self


def _as_name(geometry: Any) -> Any:
    """With a space after its colon, YAML reads `cicy: 7862` as a key and a value."""
    if isinstance(geometry, dict) and len(geometry) == 1:
        ((key, value),) = geometry.items()
        if str(key).lower().replace("_", "-").replace("favorable", "favourable") in PREFIXES:
            return f"{key}:{value}"
    return geometry


Listed = Annotated[list[Annotated[Any, BeforeValidator(_as_name)]], Field(min_length=1), OneOrMore]


class Geometries(Model):
    kreuzer_skarke: KreuzerSkarke | None = None
    cicy: Cicys | None = None
    rows: Annotated[str, Field(min_length=1)] | None = None
    listed: Listed | None = Field(None, alias="list")

    @model_validator(mode="after")
    def _one(self) -> Self:
        self.the_one_of("kreuzer_skarke", "cicy", "listed", "rows")
        return self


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

    bundles: Annotated[list[Bundles], Field(min_length=1, max_length=MAX_MEMBERS)]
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
    points: Annotated[list[Vector], Field(min_length=1, fail_fast=True)] | None = None
    line: Line | None = None
    slope_zero: SlopeZero | None = None
    margin: Annotated[Real, Field(gt=0, lt=1)] = 1 / 3

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() != "tip":
            raise InputError(f"expected tip, or keys such as grid: 5, not {value!r:.80}")
        return {"tip": True} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one(self) -> Self:
        self.the_one_of("tip", "grid", "random", "mesh", "points", "line", "slope_zero", optional=True)
        if self.count > MAX_KAHLER_POINTS:
            raise InputError(f"{self.count:,} points are more than the limit of {MAX_KAHLER_POINTS:,} per geometry")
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
    random: Annotated[Integer, Field(ge=1, le=MAX_MEMBERS)] | None = None
    parameter: str | None = None
    values: Coefficients | None = None
    line: Line | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.the_one_of("random", "values", "line") == "random") != (self.parameter is None):
            raise InputError("give random alone, or a parameter with its values or a line")
        if self.line and (len(self.line.to) > 2 or self.line.count > MAX_MEMBERS):
            raise InputError(f"a line has at most {MAX_MEMBERS:,} points, and each end is a number or [re, im]")
        return self

    @property
    def count(self) -> int:
        return self.line.count if self.line else self.random or len(self.values or ())

    @property
    def parameter_values(self) -> list[complex]:
        return [
            complex(*value) for value in (self.line.points(range(self.line.count)) if self.line else self.values or ())
        ]


def _stage_table(stages: Any) -> Any:
    """Stages may also be a list, each by its name alone or with its options."""
    items = stages if isinstance(stages, list | tuple) else [stages]
    if not all(isinstance(item, str | dict) for item in items):
        raise InputError(f"expected names of stages, alone or with their options, not {stages!r:.80}")
    table: dict[str, Any] = {}
    for item in items:
        for written, options in ({item: None} if isinstance(item, str) else item).items():
            if (name := written if ":" in str(written) else folded(str(written))) in table:
                raise InputError(f"the stage {name!r:.80} is given twice")
            table[name] = {} if options is None else options
    return table


class Job(Model):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    seed: Annotated[Integer, Field(ge=0, lt=2**62)] = 0
    geometries: Geometries
    complex_structure: ComplexStructure | None = None
    kahler: Kahler = Kahler()
    stages: Annotated[dict[str, dict[str, Any]], BeforeValidator(_stage_table), Field(min_length=1)] = Field(
        default_factory=lambda: _stage_table("topology")
    )
    timeout: Annotated[Seconds, Field(gt=0)] | None = None  # seconds on the clock for one stage of one row
    patience: Annotated[Seconds, Field(ge=0)] = 3600  # seconds for which a store that is full or away is waited for
    gpus: Annotated[Real, Field(ge=0.001, le=1)] | None = None  # a worker's share of one

    @model_validator(mode="after")
    def _parameter_has_a_polynomial(self) -> Self:
        if self.complex_structure and self.complex_structure.parameter and not self.geometries.listed:
            raise InputError(
                "complex_structure: a parameter needs geometries given by `list`, whose polynomials name it"
            )
        return self
