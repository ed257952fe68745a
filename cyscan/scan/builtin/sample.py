"""The stage `sample`."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyscan.identity import digest
from cyscan.sampling.options import SampleOptions
from cyscan.scan.stages import Row, Stage, floats
from cyscan.store.places import Place

if TYPE_CHECKING:
    from cyscan.sampling.points import Points


def sample(row: Row, **options: Any) -> dict[str, Any]:
    """Its columns do not depend on the stages that follow, which a later job may add."""
    from cyscan.metrics.quality import volume_sums
    from cyscan.metrics.singularities import singularity_columns
    from cyscan.metrics.tuning import tuned_quotient
    from cyscan.sampling.points import Estimate
    from cyscan.scan.large_samples import checking_metric
    from cyscan.store.points import stored_blocks

    settings, tuned = SampleOptions(**options), tuned_quotient(row.manifold, row.kahler_moduli)

    def check(folder: Place) -> dict[str, Any]:
        metric = checking_metric(tuned, settings)
        blocks = stored_blocks(folder, row.manifold)
        reports, sums = zip(*((block.report, volume_sums(metric, block)) for block in blocks))
        return {"points_key": folder.name, **reports[0], **Estimate.from_sums(sum(sums)).columns("volume_ratio")}

    return _stored(row, settings, check) | singularity_columns(tuned)


def stored_points(row: Row, options: Mapping[str, Any]) -> "Points":
    """The whole sample, which is held in memory only for a stage that asks for it."""
    from cyscan.store.points import load_points

    return _stored(row, SampleOptions(**options), partial(load_points, manifold=row.manifold))


def _stored[T](row: Row, settings: SampleOptions, load: Callable[[Place], T]) -> T:
    from cyscan.sampling.sample import sampler_key
    from cyscan.scan.large_samples import draw_sample

    def make(draft: Path) -> None:
        draw_sample(row.manifold, settings, row.seed, draft)

    key = digest(sampler_key(row.manifold, settings.sampler), row.seed, settings.points)
    return row.store.cached(row.store.part("points", key), load, make)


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
