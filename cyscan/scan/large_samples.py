"""Draw, check and store a sample block by block, in this process or on many actors. Memory does not grow with it."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cyscan.arrays import Floats, Ints
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.metric import Metric
from cyscan.metrics.quality import volume_sums
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.sections import SectionMetric
from cyscan.sampling.options import BLOCK_POINTS, SampleOptions
from cyscan.sampling.points import Estimate
from cyscan.sampling.sample import sample_block
from cyscan.scan.cluster.actors import on_actors
from cyscan.timing import Stopwatch, one_thread


@dataclass(frozen=True)
class _Block:
    """All of a block but its coordinates, which its worker has stored."""

    weight: Floats
    draw: Ints
    draws: int
    residual: float
    seconds: float
    volume: Floats


@dataclass(frozen=True)
class _Drawer:
    manifold: CalabiYau
    options: SampleOptions
    seed: int
    folder: Path | None
    reference: Metric | None

    def draw(self, start: int) -> _Block:
        with one_thread():
            clock = Stopwatch()
            points = sample_block(self.manifold, self.options.points, self.seed, start, self.options.sampler)
            seconds = clock.seconds
            if self.folder:
                from cyscan.store.points import write_coordinates

                write_coordinates(self.folder, start, points.z)
            volume = volume_sums(self.reference, points) if self.reference else np.zeros(3)
            return _Block(points.weight, points.draw, points.draws, points.max_residual, seconds, volume)


def checking_metric(tuned: Quotient, options: SampleOptions) -> Metric:
    return SectionMetric(Quotient(tuned.manifold, tuned.t)) if options.reference == "sections" else Metric(tuned)


def draw_sample(
    manifold: CalabiYau,
    options: SampleOptions,
    seed: int,
    out: Path | None,
    reference: Metric | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """The sample's columns; with a `reference` metric, its volume ratio too. The points go to `out`, if it is given."""
    manifold.polynomials  # noqa: B018  (listing the monomials can import CYTools, which is not sampling)
    writer = None
    if out:
        from cyscan.store.points import PointsWriter

        writer = PointsWriter(out, manifold, options.points)
    drawer = _Drawer(manifold, options, seed, writer.folder if writer else None, reference)
    starts = range(0, options.points, BLOCK_POINTS)
    total = squares = residual = seconds = 0.0
    volume = np.zeros(3)
    workers = min(workers, len(starts))
    blocks = on_actors(drawer.draw, starts, workers) if workers > 1 else (drawer.draw(start) for start in starts)
    with _whole_or_empty(drawer.folder), closing(blocks):
        for block in blocks:
            if writer:
                writer.append(block.weight, block.draw, block.draws)
            total += float(block.weight.sum()) * block.draws
            squares += np.square(block.weight * block.draws).sum()
            residual, seconds, volume = max(residual, block.residual), seconds + block.seconds, volume + block.volume
        sizes = {"points": options.points, "effective_points": float(total**2 / squares)}
        report = {**sizes, "max_residual": residual, "sample_cpu_seconds": seconds}
        if writer:
            writer.close(report)
    return report | (Estimate.from_sums(volume).columns("volume_ratio") if reference else {})


@contextmanager
def _whole_or_empty(folder: Path | None) -> Iterator[None]:
    """Half a sample is of no use, and would make the same command refuse its folder."""
    arrays = list(folder.iterdir()) if folder else []
    try:
        yield
    except BaseException:
        for array in arrays:
            shutil.rmtree(array, ignore_errors=True)
        raise
