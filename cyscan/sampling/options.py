"""The options of a sample."""

from typing import Annotated, Literal

from pydantic import Field

from cyscan.catalogs.documents import Integer, Model

DEFAULT_POINTS = 50_000
BLOCK_POINTS = 65_536
MAX_POINTS = 100_000_000

Method = Literal["torus", "sections"]


class SampleOptions(Model):
    points: Annotated[Integer, Field(ge=1, le=MAX_POINTS)] = DEFAULT_POINTS
    sampler: Method | None = None  # by default the torus for a hypersurface, and otherwise sections
    reference: Literal["quotient", "sections"] = "quotient"  # the metric of the volume check
