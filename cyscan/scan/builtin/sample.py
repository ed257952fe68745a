"""The stage `sample`."""

from pathlib import Path
from typing import Any

from cyscan.identity import digest
from cyscan.sampling.options import SampleOptions
from cyscan.scan.stages import Row, Stage, floats


def sample(row: Row, **options: Any) -> dict[str, Any]:
    from cyscan.metrics.quality import volume_sums
    from cyscan.metrics.singularities import singularity_columns
    from cyscan.metrics.tuning import tuned_quotient
    from cyscan.sampling.points import Estimate
    from cyscan.sampling.sample import sampler_key
    from cyscan.scan.large_samples import checking_metric, draw_sample
    from cyscan.store.points import load_points, stored_blocks

    settings, tuned = SampleOptions(**options), tuned_quotient(row.manifold, row.kahler_moduli)

    def load(folder: Path) -> dict[str, Any]:
        """The whole sample is held in memory only for the stages that follow."""
        if list(row.stages)[-1] != "sample":
            row.points = load_points(folder, row.manifold)
        if "metric" in row.stages:  # which checks the volume itself
            return row.points.report
        metric = checking_metric(tuned, settings)
        reports, sums = zip(
            *((block.report, volume_sums(metric, block)) for block in stored_blocks(folder, row.manifold))
        )
        return reports[0] | Estimate.from_sums(sum(sums)).columns("volume_ratio")

    def make(draft: Path) -> None:
        draw_sample(row.manifold, settings, row.seed, draft)

    key = digest(sampler_key(row.manifold, settings.sampler), row.seed, settings.points)
    return {
        "points_key": key,
        **row.store.cached(row.store.part("points", key), load, make),
        **singularity_columns(tuned),
    }


STAGES = {
    "sample": Stage(
        sample,
        {"points_key": str, "points": int, "nearly_singular": bool, "singular": bool}
        | floats("effective_points max_residual volume_ratio volume_ratio_err singular_distance sample_cpu_seconds"),
        needs=("topology",),
        options=SampleOptions,
        cost=lambda options: 0.5 + options["points"] / 50_000,
    )
}
