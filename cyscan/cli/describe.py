"""The command `describe`."""

from cyscan.cli.options import Geometry, Json, Kahler, Parameters, loaded
from cyscan.cli.output import show


def describe(geometry: Geometry, kahler: Kahler = None, parameters: Parameters = None, as_json: Json = False) -> None:
    """Exact topology, and volumes at one Kahler class."""
    from cyscan.analysis import description

    show(description.describe(*loaded(geometry, 0, parameters, kahler)), as_json)
