"""Fit many metrics in one call. On a GPU their networks are stacked, since one small fit leaves most of it idle."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from cyscan.catalogs.documents import validate
from cyscan.catalogs.load import load_geometry
from cyscan.errors import CyscanError, InputError, located
from cyscan.metrics.attempts import Watch, device_named
from cyscan.metrics.device.attempts import DeviceAttempt, suits
from cyscan.metrics.device.objective import stack_size, stack_training
from cyscan.metrics.fit import Trained, check_points, fit_options, fit_recipe, with_model
from cyscan.metrics.metric import FittedMetric
from cyscan.metrics.recipe import Recipe
from cyscan.sampling.options import DEFAULT_POINTS, SampleOptions
from cyscan.timing import Stopwatch, one_thread


@one_thread()
def fit_metrics(
    cases: Iterable[Any],
    *,
    points: int = DEFAULT_POINTS,
    seed: int = 0,
    watch: Watch = lambda done: None,
    **options: Any,
) -> list[FittedMetric | CyscanError]:
    """What `fit_metric` gives for each case, which is a geometry or a tuple (geometry, kahler_moduli).

    The cases are checked before any is fitted. A fit that fails leaves its error in the list, and the others go on.
    With `device="cuda"` and a budget in steps, they are trained together.
    """
    if isinstance(cases, str | dict | tuple) or not isinstance(cases, Iterable):
        raise InputError("give a list of cases, each a geometry or a tuple (geometry, kahler_moduli)")
    settings, recipes = fit_options(options, None), []
    device_named(settings.device)
    check_points(validate(SampleOptions, {"points": points}).points)
    for place, case in enumerate(cases):
        with located(f"case {place}"):
            if isinstance(case, tuple) and len(case) != 2:
                raise InputError(f"a tuple must be (geometry, kahler_moduli), and this has {len(case)} items")
            geometry, moduli = case if isinstance(case, tuple) else (case, None)
            manifold = load_geometry(geometry, seed)
            recipes.append(Recipe(manifold, manifold.kahler_class(moduli), settings, seed, 0))
    results: dict[int, FittedMetric | CyscanError] = {}
    for place, done in _first_attempts(recipes):
        try:
            results[place] = fit_recipe(recipes[place], points, lambda done: None, done=done)
        except CyscanError as error:
            results[place] = error.with_traceback(None)
        watch(len(results) / len(recipes))
    return [results[place] for place in range(len(recipes))]


def _first_attempts(recipes: list[Recipe]) -> Iterator[tuple[int, Trained | None]]:
    """In any order. None for a fit that is to be made alone: one that stops in its own time, or cannot be set up."""
    waiting: dict[tuple, list[tuple[int, DeviceAttempt, float]]] = defaultdict(list)
    for place, recipe in enumerate(recipes):
        stacked = suits(recipe) and not recipe.settings.seconds and not recipe.settings.sigma
        try:
            attempt = DeviceAttempt(recipe) if stacked and suits(with_model(recipe)) else None
        except CyscanError:
            attempt = None
        if attempt is None:
            yield place, None
            continue
        waiting[kind := attempt.member.kind].append((place, attempt, attempt.seconds))
        if len(waiting[kind]) == stack_size(attempt.member, attempt.sizes.batch):
            yield from _trained(waiting.pop(kind))
    for kind in list(waiting):
        yield from _trained(waiting.pop(kind))


def _trained(stack: list[tuple[int, DeviceAttempt, float]]) -> list[tuple[int, Trained]]:
    """Each is charged its own set-up and an equal share of the training."""
    clock, first = Stopwatch(time.perf_counter), stack[0][1]
    training = stack_training([attempt.member for _, attempt, _ in stack], first.sizes.batch, first.training.decay)
    training.run(first.rate, lambda: training.steps / first.settings.work, 0, 1, lambda done: None)
    errors, share = list(training.objective.losses.values()), clock.seconds / len(stack)
    for fit, (_, attempt, seconds) in enumerate(stack):
        curve: list[tuple[float, ...]] = [(row[0], row[2 + fit], row[2 + fit]) for row in training.curve]
        attempt.trained_elsewhere(training.steps, curve, seconds + share)
    return [(place, (attempt, math.isfinite(error))) for (place, attempt, _), error in zip(stack, errors)]
