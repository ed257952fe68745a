"""The command `sample`."""

from typing import Annotated

from cyscan.cli.options import Geometry, Json, Kahler, Out, Parameters, Seed, counted, given, loaded
from cyscan.cli.output import show


def sample(
    geometry: Geometry,
    points: Annotated[int | None, counted("How many points; 50000 by default.")] = None,
    kahler: Kahler = None,
    out: Out = None,
    seed: Seed = 0,
    parameters: Parameters = None,
    as_json: Json = False,
) -> None:
    """Weighted points, checked against the exact volume."""
    from cyscan.catalogs.documents import validate
    from cyscan.metrics.quality import reference_volume
    from cyscan.sampling.options import SampleOptions
    from cyscan.sampling.sample import reported_sample
    from cyscan.store.folders import new_folder

    manifold, t = loaded(geometry, seed, parameters, kahler)
    options = validate(SampleOptions, given(points=points))
    folder = out and new_folder(out)
    drawn = reported_sample(manifold, options, seed)
    if folder:
        from cyscan.store.points import save_points

        save_points(drawn, folder)
    show(drawn.report | reference_volume(drawn, t).columns("volume_ratio"), as_json)
