"""The stage `sample`."""

from typing import Any

from cyscan.identity import digest
from cyscan.sampling.options import SampleOptions
from cyscan.scan.stages import Row, Stage, floats


def sample(row: Row, **options: Any) -> dict[str, Any]:
    from cyscan.metrics.quality import reference_volume
    from cyscan.sampling.sample import reported_sample
    from cyscan.store.points import load_points, save_points

    key = digest(row.manifold.complex_key, row.seed, options)
    row.points = row.store.cached(
        row.store.part("points", key),
        lambda folder: load_points(folder, row.manifold),
        lambda draft: save_points(reported_sample(row.manifold, SampleOptions(**options), row.seed), draft),
    )
    checked = {} if "metric" in row.stages else reference_volume(row.points, row.kahler_moduli).columns("volume_ratio")
    return {"points_key": key, **row.points.report, **checked}


SAMPLE = Stage(
    sample,
    {"points_key": str, "points": int}
    | floats("effective_points max_residual volume_ratio volume_ratio_err sample_cpu_seconds"),
    needs=("topology",),
    options=SampleOptions,
    cost=lambda options: 0.5 + options["points"] / 50_000,
)
STAGES = {"sample": SAMPLE}
