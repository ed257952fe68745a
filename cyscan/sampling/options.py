"""The options of a sample."""

from typing import Annotated, Literal

from pydantic import Field

from cyscan.catalogs.documents import Integer, Model
from cyscan.sampling.limits import BLOCK_POINTS, DEFAULT_POINTS, MAX_POINTS, Method

__all__ = ["BLOCK_POINTS", "DEFAULT_POINTS", "MAX_POINTS", "SampleOptions"]


class SampleOptions(Model):
    points: Annotated[Integer, Field(ge=1, le=MAX_POINTS)] = DEFAULT_POINTS
    sampler: Method | None = None  # by default the torus for a hypersurface, and otherwise sections
    reference: Literal["quotient", "sections"] = "quotient"  # the metric of the volume check
