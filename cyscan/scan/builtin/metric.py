"""The stage `metric`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyscan.identity import digest
from cyscan.metrics.budget import LOSSES, FitOptions
from cyscan.scan.stages import Row, Stage, floats

if TYPE_CHECKING:
    from cyscan.metrics.metric import FittedMetric


def metric(row: Row, **options: Any) -> dict[str, Any]:
    row.metric, columns = fitted(row, options)
    return columns


def fitted(row: Row, options: Mapping[str, Any]) -> tuple["FittedMetric", dict[str, Any]]:
    """The metric that the study holds for these options, fitted first if need be, and its columns."""
    from cyscan.metrics.fit import fit_metric
    from cyscan.store.metrics import load_metric, save_metric

    def make(draft: Path) -> None:
        save_metric(fit_metric(row.manifold, row.kahler_moduli, points=row.points, seed=row.seed, **options), draft)

    key = digest(row.values["id"], row.values["points_key"], options)
    found = row.store.cached(row.store.part("metrics", key), partial(load_metric, network=options.get("network")), make)
    return found, {"metric_key": key, **found.report}


def fit_seconds(options: Mapping[str, Any]) -> float:
    settings = FitOptions(**options)
    if settings.seconds or settings.classical:
        return 10 + (settings.seconds or (100 if settings.degree else 10))
    return 10 + settings.work / settings.steps_per_second


METRIC = Stage(
    metric,
    {"metric_key": str, "steps": int, "attempts": int, "degree": int, "symmetry_order": int}
    | floats("sigma sigma_err sigma_reference sigma_reference_err volume_ratio volume_ratio_err")
    | floats("min_eigenvalue damping fit_cpu_seconds class_error class_error_err")
    | floats(" ".join(f"loss_{name} loss_{name}_err" for name in LOSSES if name != "kahler_class")),
    needs=("sample",),
    options=FitOptions,
    cost=fit_seconds,
)
STAGES = {"metric": METRIC}
