"""The command `metric`."""

from typing import Annotated

import typer

from cyscan.cli.options import Geometry, Json, Kahler, Out, Parameters, Seed, counted, given, loaded
from cyscan.cli.output import show


def metric(
    geometry: Geometry,
    kahler: Kahler = None,
    model: Annotated[str | None, typer.Option(help="The ansatz: phi.")] = None,
    steps: Annotated[int | None, counted("Training steps; 3000 by default.")] = None,
    seconds: Annotated[float | None, typer.Option(help="CPU time for sampling, inputs and training, instead.")] = None,
    sigma: Annotated[float | None, typer.Option(help="Stop at this sigma, if the budget reaches it.")] = None,
    points: Annotated[int | None, counted("Points to measure on, never trained on; 50000 by default.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu (the default) or cuda.")] = None,
    out: Out = None,
    seed: Seed = 0,
    parameters: Parameters = None,
    as_json: Json = False,
) -> None:
    """Fit one Ricci-flat metric."""
    from cyscan.catalogs.documents import validate
    from cyscan.metrics.budget import FitOptions
    from cyscan.progress import progress_bar
    from cyscan.store.folders import new_folder

    manifold, t = loaded(geometry, seed, parameters, kahler)
    options = given(model=model, steps=steps, seconds=seconds, sigma=sigma, device=device)
    validate(FitOptions, options)
    folder = out and new_folder(out)
    from cyscan.metrics.fit import fit_metric

    with progress_bar("fitting", 1) as bar:
        fitted = fit_metric(manifold, t, seed=seed, watch=bar.move_to, **options, **given(points=points))
    if folder:
        from cyscan.store.metrics import save_metric

        save_metric(fitted, folder)
    show({"kahler_moduli": t.tolist(), "volume": manifold.volume(t), **fitted.report}, as_json)
