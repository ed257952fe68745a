"""The options of each observable."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from cyscan.catalogs.documents import Integer, Model
from cyscan.errors import InputError
from cyscan.geometry.line_bundles import MAX_CHARGE
from cyscan.metrics.budget import MIN_POINTS
from cyscan.sampling.options import MAX_POINTS

VOLUME_POINTS = 200_000
RICCI_POINTS = 10_000
EULER_POINTS, EULER_EVALUATIONS = 8_000_000, 25_000
MAX_BASIS = 5000
POINTS_PER_FUNCTION = 20  # with fewer, the noise in the Galerkin matrices is no longer a small correction
FUNCTIONS_PER_EIGENVALUE = 4


def _nested(bundles: Any) -> Any:
    """A list of numbers is one bundle."""
    if not isinstance(bundles, list):
        raise InputError(f"expected a line bundle such as [1, -1], or a list of them, not {bundles!r:.80}")
    bundles = bundles if bundles and isinstance(bundles[0], list) else [bundles]
    if len({len(bundle) for bundle in bundles if isinstance(bundle, list)}) > 1:
        raise InputError(f"the line bundles {bundles!r:.80} differ in length")
    return bundles


Nested = BeforeValidator(_nested)
Size = Annotated[Integer, Field(ge=MIN_POINTS, le=MAX_POINTS)]
Basis = Annotated[Integer, Field(ge=16, le=MAX_BASIS)]
Bundle = Annotated[list[Annotated[Integer, Field(ge=-MAX_CHARGE, le=MAX_CHARGE)]], Field(min_length=1)]
Bundles = Annotated[list[Bundle], Field(min_length=1, max_length=10_000), Nested]


class VolumeOptions(Model):
    points: Size = VOLUME_POINTS


class SlopeOptions(VolumeOptions):
    bundles: Bundles | None = None


class RicciOptions(Model):
    points: Size = RICCI_POINTS


class EulerOptions(Model):
    points: Size = EULER_POINTS
    evaluations: Size = EULER_EVALUATIONS


class SpectrumOptions(Model):
    count: Annotated[Integer, Field(ge=2, le=MAX_BASIS // FUNCTIONS_PER_EIGENVALUE)] = 50
    basis: Basis = 1300
    points: Size | None = None
    symmetry: bool = True

    @property
    def size(self) -> int:
        """The number of points. Higher levels lie closer together, and take more to tell apart."""
        return self.points or max(100_000, 1300 * self.count, 50 * self.basis)

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if self.basis < (least := FUNCTIONS_PER_EIGENVALUE * self.count):
            raise InputError(f"{self.count} eigenvalues take a basis of at least {least}, not {self.basis}")
        if self.size < (least := POINTS_PER_FUNCTION * self.basis):
            raise InputError(f"a basis of {self.basis} functions takes at least {least} points, not {self.points}")
        return self


class ConnectionOptions(Model):
    """`steps` and `width` are the network's, and `basis` is the Galerkin method's."""

    method: Literal["network", "galerkin"] = "network"
    steps: Annotated[Integer, Field(ge=1, le=10**8)] = 6000
    width: Annotated[Integer, Field(ge=16, le=1024, multiple_of=16)] | None = None
    basis: Basis = 600
    points: Size = 50_000


class HymOptions(ConnectionOptions):
    bundles: Bundles
