"""The stage `metric`."""

from pathlib import Path
from typing import Any

from cyscan.identity import digest
from cyscan.metrics.budget import STEPS_PER_SECOND, FitOptions
from cyscan.scan.stages import Row, Stage, floats


def metric(row: Row, **options: Any) -> dict[str, Any]:
    from cyscan.metrics.fit import fit_metric
    from cyscan.store.metrics import load_metric, save_metric

    def make(draft: Path) -> None:
        save_metric(fit_metric(row.manifold, row.kahler_moduli, points=row.points, seed=row.seed, **options), draft)

    key = digest(row.values["id"], row.values["points_key"], options)
    row.metric = row.store.cached(row.store.part("metrics", key), load_metric, make)
    return {"metric_key": key, **row.metric.report}


METRIC = Stage(
    metric,
    {"metric_key": str, "steps": int, "attempts": int}
    | floats("sigma sigma_err sigma_reference sigma_reference_err volume_ratio volume_ratio_err")
    | floats("min_eigenvalue damping fit_cpu_seconds"),
    needs=("sample",),
    options=FitOptions,
    cost=lambda options: 10 + FitOptions(**options).work / STEPS_PER_SECOND,
)
STAGES = {"metric": METRIC}
