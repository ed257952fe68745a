"""The command `sample`."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from cyscan.cli.options import Geometry, Json, Kahler, Out, Parameters, Seed, counted, given, loaded
from cyscan.cli.output import show
from cyscan.errors import InputError


def sample(
    geometry: Geometry,
    points: Annotated[int | None, counted("How many points; 50000 by default.")] = None,
    kahler: Kahler = None,
    sampler: Annotated[str | None, typer.Option(help="torus (for hypersurfaces) or sections.")] = None,
    reference: Annotated[str, typer.Option(help="The metric of the volume check: quotient or sections.")] = "quotient",
    out: Out = None,
    cymetric: Annotated[Path | None, typer.Option(help="A new file to export to, as cymetric's dataset.npz.")] = None,
    workers: Annotated[int, counted("Ray actors to draw with; the points are the same for any number.")] = 1,
    seed: Seed = 0,
    parameters: Parameters = None,
    as_json: Json = False,
) -> None:
    """Weighted points, checked against the exact volume."""
    from cyscan.catalogs.documents import validate
    from cyscan.metrics.singularities import singularity_columns
    from cyscan.metrics.tuning import tuned_quotient
    from cyscan.sampling.options import SampleOptions
    from cyscan.scan.large_samples import checking_metric, draw_sample
    from cyscan.store.folders import local_path

    manifold, t = loaded(geometry, seed, parameters, kahler)
    options = validate(SampleOptions, given(points=points, sampler=sampler, reference=reference))
    if not 1 <= workers <= 1024:
        raise InputError(f"--workers must be from 1 to 1024, not {workers}")
    if cymetric and (local_path(cymetric).exists() or manifold.configuration is None):
        raise InputError("--cymetric takes a file that does not exist yet, and a CICY")
    quotient = tuned_quotient(manifold, t)
    with ExitStack() as stack:
        folder = out or (cymetric and Path(stack.enter_context(TemporaryDirectory(prefix="cyscan-"))))
        report = draw_sample(manifold, options, seed, folder, checking_metric(quotient, options), workers)
        if cymetric and folder:
            from cyscan.sampling.cymetric import export_cymetric
            from cyscan.store.points import load_points

            export_cymetric(load_points(folder, manifold), cymetric)
    show(report | singularity_columns(quotient), as_json)
