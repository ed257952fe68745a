"""The options of a sample."""

from typing import Annotated

from pydantic import Field

from cyscan.catalogs.documents import Integer, Model

DEFAULT_POINTS = 50_000
MAX_POINTS = 100_000_000


class SampleOptions(Model):
    points: Annotated[Integer, Field(ge=1, le=MAX_POINTS)] = DEFAULT_POINTS
