"""The command `metric`."""

import json
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from cyscan.cli.options import Geometry, Json, Kahler, Out, Parameters, Seed, counted, given, loaded, numbers
from cyscan.cli.output import show
from cyscan.errors import InputError, located, suggestion

MODELS = "phi, free, additive, elementwise, matrix, donaldson or algebraic. By default phi, unless X is very symmetric."
MEASURES = "What to compute from it, of volume, slopes, ricci, euler and spectrum, with commas between them."
MORE = "Any option of the fit or of a measure, such as optimiser=adam, weights.ricci=0.1 or spectrum.count=135."


def metric(
    geometry: Geometry,
    kahler: Kahler = None,
    model: Annotated[str | None, typer.Option(help=MODELS)] = None,
    preset: Annotated[str | None, typer.Option(help="The metric paper's set-up: paper or paper-toric.")] = None,
    degree: Annotated[int | None, counted("Of the sections, for donaldson and algebraic.")] = None,
    steps: Annotated[int | None, counted("Training steps; 3000 by default. With --start, 0 will do.")] = None,
    seconds: Annotated[float | None, typer.Option(help="CPU time for sampling, inputs and training, instead.")] = None,
    sigma: Annotated[float | None, typer.Option(help="Stop at this sigma, if the budget reaches it.")] = None,
    points: Annotated[int | None, counted("Points to measure on, never trained on; 50000 by default.")] = None,
    measure: Annotated[list[str] | None, typer.Option(help=MEASURES)] = None,
    hym: Annotated[
        list[str] | None, typer.Option(help="A line bundle of slope zero to solve on, such as 1,-1.")
    ] = None,
    more: Annotated[list[str] | None, typer.Option("--option", "-o", metavar="NAME=VALUE", help=MORE)] = None,
    start: Annotated[Path | None, typer.Option(help="A stored metric nearby, or of a region, to go on from.")] = None,
    quotient: Annotated[
        str | None, typer.Option(help="A group such as Z3xZ3, or a file with a free action: fit the metric on X/G.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda.")] = None,
    workers: Annotated[int, counted("Above 1, train data-parallel under Ray Train. The same command resumes.")] = 1,
    address: Annotated[str | None, typer.Option(help="A running Ray cluster to train on.")] = None,
    out: Out = None,
    seed: Seed = 0,
    parameters: Parameters = None,
    as_json: Json = False,
) -> None:
    """Fit one Ricci-flat metric, and compute from it."""
    from cyscan.catalogs.documents import validate
    from cyscan.metrics.budget import FitOptions
    from cyscan.observables.columns import OBSERVABLES
    from cyscan.progress import progress_bar
    from cyscan.store.folders import new_folder

    manifold, t = loaded(geometry, seed, parameters, kahler)
    options = _settings(more or [])
    asked = _measures(measure or [], hym or [], points, options)
    options |= given(
        model=model, preset=preset, degree=degree, steps=steps, seconds=seconds, sigma=sigma, device=device
    )
    parallel = workers != 1 or address is not None
    own = given(points=points, checkpoint_steps=options.pop("checkpoint_steps", None) if parallel else None)
    validate(FitOptions, options)
    if parallel and (start or quotient):
        raise InputError("--start and --quotient run in one process, and take no --workers or --address")
    stated = t if kahler or not quotient else None
    _check_measures(asked, manifold, stated, quotient)
    folder = out and not parallel and new_folder(out)
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar("fitting", 1)))  # so that a refusal is one line
        own |= {"seed": seed, "watch": lambda done: bar().move_to(done), **options}
        if parallel:
            from cyscan.scan.training.train import train_metric

            fitted = train_metric(manifold, t, workers=workers, address=address, out=out, **own)
        else:
            from cyscan.metrics.fit import fit_metric

            if start:
                from cyscan.store.metrics import load_metric

                own["start"] = load_metric(start)
            fitted = fit_metric(manifold, stated, action=quotient, **own)
    if folder:
        from cyscan.store.metrics import save_metric

        save_metric(fitted, folder)
    from cyscan.metrics.singularities import singularity_columns
    from cyscan.metrics.tuning import tuned_quotient

    if quotient:  # an invariant member and class
        manifold, t = fitted.manifold, fitted.kahler_moduli
    columns = {"kahler_moduli": t.tolist(), "volume": fitted.volume, "favourable": manifold.favourable}
    columns |= {"group_order": fitted.sheets} if quotient else {}
    columns |= fitted.report | singularity_columns(tuned_quotient(manifold, t))
    for name, settings in asked.items():
        with progress_bar(name, 1) as measuring:
            columns |= OBSERVABLES[name].measure(fitted, seed, **settings)
            measuring.advance(1)
    show(columns, as_json)


def _settings(texts: list[str]) -> dict[str, Any]:
    """
    >>> _settings(["optimiser=adam", "weights.ricci=0.1", "slopes.bundles=[[1, -1]]"])
    {'optimiser': 'adam', 'weights': {'ricci': 0.1}, 'slopes': {'bundles': [[1, -1]]}}
    """
    settings: dict[str, Any] = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        group, dot, key = name.replace("-", "_").partition(".")
        if not equals or not isinstance(place := settings.setdefault(group, {}) if dot else settings, dict):
            raise InputError(f"--option: expected NAME=VALUE or GROUP.NAME=VALUE, not {text!r}")
        try:
            place[key if dot else group] = json.loads(value)
        except (ValueError, RecursionError):
            place[key if dot else group] = value
    return settings


def _measures(texts: list[str], bundles: list[str], points: int | None, options: dict[str, Any]) -> dict[str, Any]:
    """The measures asked for, with their options, which are taken out of `options`."""
    from cyscan.catalogs.documents import validate
    from cyscan.observables.columns import OBSERVABLES

    names = [name for text in texts for name in text.lower().replace(",", " ").split()]
    for name in names:
        if name not in OBSERVABLES:
            raise InputError(f"--measure: unknown measure {name!r}; {suggestion(name, OBSERVABLES)}")
    groups = {name: options.pop(name) for name in OBSERVABLES if isinstance(options.get(name), dict)}
    if bundles:
        groups.setdefault("hym", {})["bundles"] = [numbers(text, "--hym") for text in bundles]
    asked = {}
    for name in dict.fromkeys([*names, *groups]):
        with located(name):
            own = (given(points=points) if name in ("sigma", "volume", "slopes") else {}) | groups.get(name, {})
            asked[name] = validate(OBSERVABLES[name].options, own).model_dump(exclude_none=True)
    return asked


def _check_measures(asked: dict[str, Any], manifold: Any, t: Any, quotient: str | None) -> None:
    """Refuse what the geometry, its class or the action rules out, before any time goes into the fit."""
    from cyscan.geometry.line_bundles import check_zero_slope, checked_bundles

    if quotient and asked.keys() & {"spectrum", "hym"}:
        from cyscan.metrics.descent import covering
        from cyscan.observables.laplacian import deck_group

        manifold, t, deck = covering(manifold, t, quotient)
        deck_group(manifold, deck if "spectrum" in asked else None)
    for name, settings in asked.items():
        with located(name):
            for k in checked_bundles(manifold, settings["bundles"]) if "bundles" in settings else ():
                if name == "hym":
                    check_zero_slope(manifold, t, k)
