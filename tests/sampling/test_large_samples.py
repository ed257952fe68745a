import json
import subprocess
import sys

import numpy as np
import pytest

import cyscan
from cyscan.metrics.metric import Metric
from cyscan.metrics.quality import volume_sums
from cyscan.metrics.tuning import tuned_quotient
from cyscan.sampling.points import Estimate
from cyscan.store.points import stored_blocks


def test_any_number_of_workers_stores_the_points_of_one_process(tmp_path):
    manifold, reports = cyscan.load_geometry("bicubic"), []
    expected = cyscan.sample(manifold, 150_000)
    for workers in "12":
        command = [
            "sample",
            "bicubic",
            "--points",
            "1.5e5",
            "--workers",
            workers,
            "--out",
            tmp_path / workers,
            "--json",
        ]
        reports.append(
            json.loads(
                subprocess.run([sys.executable, "-m", "cyscan", *command], check=True, capture_output=True).stdout
            )
        )
        stored = cyscan.load_points(tmp_path / workers)
        assert all(
            np.array_equal(getattr(stored, name), getattr(expected, name)) for name in ("z", "weight", "draw", "draws")
        )
    metric = Metric(tuned_quotient(manifold, manifold.kahler_class()))
    whole = cyscan.measure(metric, expected).volume_ratio
    by_blocks = Estimate.from_sums(sum(volume_sums(metric, block) for block in stored_blocks(tmp_path / "2", manifold)))
    assert (by_blocks.value, by_blocks.error) == pytest.approx((whole.value, whole.error))
    for report in reports:
        found = report["volume_ratio"], report["volume_ratio_err"], report["effective_points"]
        assert found == pytest.approx((whole.value, whole.error, expected.effective_points))
