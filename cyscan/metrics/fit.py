"""Fit a Ricci-flat metric, and refuse to return one that fails its checks."""

from collections.abc import Callable, Mapping
from typing import Any

from cyscan.catalogs.documents import validate
from cyscan.catalogs.load import load_geometry
from cyscan.errors import FitError, InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics import algebraic
from cyscan.metrics.attempts import CLASSICAL_SECONDS, ClassicalAttempt, NetworkAttempt, Watch, device_named
from cyscan.metrics.budget import DEFAULT_STEPS, MIN_POINTS, FitOptions
from cyscan.metrics.descent import covering, descended
from cyscan.metrics.device.attempts import DeviceAttempt, suits
from cyscan.metrics.metric import FittedMetric, Metric
from cyscan.metrics.perceptron import Network, name_of
from cyscan.metrics.quality import measure
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.recipe import Recipe, checked_start
from cyscan.metrics.regions import Region
from cyscan.sampling.options import DEFAULT_POINTS
from cyscan.sampling.points import Points
from cyscan.sampling.sample import sample
from cyscan.timing import one_thread

ATTEMPTS = 3
VOLUME_DEVIATIONS = 5
CLASS_TOLERANCE = 0.02  # for an ansatz that only a loss holds in its class
SYMMETRIC_SIGMA = 1e-4  # about what a network reaches in the default steps where the algebraic model suits

Trainer = Callable[[Recipe], Mapping[str, Any] | None]  # trains elsewhere: the attempt's state, or None if it diverged
Trained = tuple[NetworkAttempt | ClassicalAttempt, bool]  # an attempt, and whether it converged


def fit_metric(
    geometry: CalabiYau | Any,
    kahler_moduli: Any = None,
    *,
    points: Points | int = DEFAULT_POINTS,
    seed: int = 0,
    start: Metric | None = None,
    action: Any = None,
    network: Network | None = None,
    watch: Watch = lambda done: None,
    trainer: Trainer | None = None,
    **options: Any,
) -> FittedMetric:
    """The Ricci-flat metric in a class. Its `report` holds sigma and the checks, measured on `points`.

    Training draws points of its own, and never sees those. The main options are the `model`; `steps` or `seconds` of
    CPU time; a target `sigma`; and the network's `width`, `depth`, `batch` and `learning_rate`. docs/models.md has all.
    `start` is a fitted metric nearby, or what `fit_region` gave, to go on from. With a free `action`, or the name of
    its group, the metric is one on X/G.
    `network` is your own module, or a function that makes one from its numbers of inputs and outputs.
    `watch` is told the progress, from 0 to 1. Raises `FitError` if no attempt passes the checks.
    """
    manifold, settings, deck = load_geometry(geometry, seed), fit_options(options, network), None
    if action is not None:
        manifold, t, deck = covering(manifold, kahler_moduli, action)
    else:
        t = manifold.kahler_class(kahler_moduli)
    return fit_recipe(
        Recipe(manifold, t, settings, seed, 0, network, deck, checked_start(start, manifold)), points, watch, trainer
    )


def fit_region(
    geometries: CalabiYau | Any,
    kahler_moduli: Any = None,
    *,
    points: int = DEFAULT_POINTS,
    seed: int = 0,
    watch: Watch = lambda done: None,
    **options: Any,
) -> FittedMetric:
    """One network for a region of moduli space: `fit_metric(X, t, start=region, steps=0)` gives the metric at a point.

    The region is spanned by a list of Kahler classes, by a list of members of one family, or by both. What is returned
    is itself the metric at the region's centre.
    """
    several = isinstance(geometries, list | tuple) and not all(isinstance(row, list | tuple) for row in geometries)
    listed: Any = geometries if several else [geometries]  # a list of lists is one configuration matrix
    region = Region.spanned([load_geometry(geometry, seed) for geometry in listed], kahler_moduli)
    return fit_recipe(
        Recipe(region.manifold, region.t, fit_options(options, None), seed, 0, region=region), points, watch
    )


@one_thread()
def fit_recipe(
    first: Recipe, points: Points | int, watch: Watch, trainer: Trainer | None = None, done: Trained | None = None
) -> FittedMetric:
    """`done` is the first attempt, if it has been trained already.

    The algebraic model converges slowly near a singular member or a large complex structure. So where it was not asked
    for and does worse than a network should, one is fitted too, and the better of the two is kept.
    """
    device_named(first.settings.device)
    points = points if isinstance(points, Points) else sample(first.manifold, points, first.seed)
    check_points(len(points))
    chosen = first if trainer else with_model(first)
    metric = _passing(chosen, points, watch, trainer, done)
    if chosen is first or metric.report["sigma"] < SYMMETRIC_SIGMA * (DEFAULT_STEPS / first.settings.work) ** 0.5:
        return metric
    try:
        network = _passing(first, points, watch)
    except FitError:
        return metric
    best = min(metric, network, key=lambda one: one.report["sigma"])
    best.report["fit_cpu_seconds"] = metric.report["fit_cpu_seconds"] + network.report["fit_cpu_seconds"]
    return best


def _passing(
    first: Recipe, points: Points, watch: Watch, trainer: Trainer | None = None, done: Trained | None = None
) -> FittedMetric:
    """The first attempt that passes the checks."""
    manifold, settings = first.manifold, first.settings
    reference, seconds = measure(Metric(Quotient(manifold, first.t)), points).sigma, 0.0
    for number in range(ATTEMPTS):
        fit, converged = done if done and not number else _trained(first.changed(number=number), trainer, watch)
        seconds += fit.seconds
        fault: str | None = "the fit diverged"
        if converged:
            report = fit.checked(points).columns() | reference.columns("sigma_reference") | fit.columns(points)
            fit.metric.report = report | {"attempts": number + 1, "fit_cpu_seconds": seconds}
            metric = fit.metric if first.deck is None else descended(fit.metric, first.deck, points)
            if settings.strict is False or not (fault := _fault(metric.report, settings, manifold.dimension)):
                return metric
        if settings.steps == 0:
            raise FitError(f"with no steps of its own, {fault}")
    raise FitError(f"no metric in {ATTEMPTS} attempts; in the last, {fault}")


def with_model(recipe: Recipe) -> Recipe:
    """Where the choice is left open, a manifold of enough symmetry gets the algebraic model."""
    settings = recipe.settings
    if not settings.automatic or recipe.start or recipe.region:
        return recipe
    if algebraic.suits(recipe.symmetries, recipe.t, settings.seconds or CLASSICAL_SECONDS):
        return recipe.changed(settings=settings.model_copy(update={"model": "algebraic"}))
    return recipe


def check_points(count: int) -> None:
    if count < MIN_POINTS:
        raise InputError(f"checking a metric takes at least {MIN_POINTS} points, not {count}")


def fit_options(options: Mapping[str, Any], network: Network | None) -> FitOptions:
    return validate(FitOptions, {**options, "network": None if network is None else name_of(network)})


def _trained(recipe: Recipe, trainer: Trainer | None, watch: Watch) -> Trained:
    if recipe.settings.classical:
        return (classical := ClassicalAttempt(recipe)), classical.train(watch)
    fit = DeviceAttempt(recipe) if trainer is None and suits(recipe) else NetworkAttempt(recipe)
    if trainer is None:
        converged = fit.train(watch)
    elif converged := (state := trainer(recipe)) is not None:
        fit.restore(state or {})
    if converged:
        fit.finish()
    return fit, converged


def _fault(report: Mapping[str, float], settings: FitOptions, dimension: int) -> str | None:
    """A classical metric of low degree can be further from Ricci-flat than the reference, and be what was asked for."""
    sigma, reference, least = report["sigma"], report["sigma_reference"], report["min_eigenvalue"]
    if not sigma <= reference + 3 * report["sigma_err"] and (settings.automatic or not settings.classical):
        return f"the fit diverged: sigma is {sigma:.3g}, against {reference:.3g} for the reference metric"
    if not least > 0:
        return f"the metric is not positive: its least eigenvalue is {least:.3g}"
    volume, error, slack = report["volume_ratio"], report["volume_ratio_err"], CLASS_TOLERANCE * (not settings.exact)
    if not abs(volume - 1) <= VOLUME_DEVIATIONS * error + dimension / (dimension - 1) * slack:
        return f"the volume check failed: the ratio to the exact volume is {volume:.4f} +- {error:.4f}"
    if slack and not report["class_error"] <= slack + 2 * report["class_error_err"]:
        return f"the metric left its Kahler class: a slope is off by {report['class_error']:.1%}"
    return None
