import sys
import time
from pathlib import Path

import dask
import pytest
from scan.scanning import completed

import cyscan
from cyscan.analysis.shards import over_batches
from cyscan.scan.cluster import dask_on_ray


def test_queries_on_ray_agree_with_threads_even_while_its_cores_are_taken(survey):
    """Dask-on-Ray changes Dask as it is imported, so it gets a process of its own."""
    completed("-m", "analysis.test_on_ray", survey.store.folder, cwd=Path(__file__).parents[1])


def main(folder):
    study = cyscan.open_study(folder)
    queries = [
        {"where": "kahler_moduli[0] >= 1", "sort": "-sigma", "limit": 3},
        {"group": "h11", "aggregate": "median(sigma)"},
    ]
    expected = [study.query(**options).table() for options in queries]
    dask_on_ray.local_cores = lambda: 1
    with dask_on_ray.dask_on_ray():
        import ray

        assert dask.delayed(lambda: sys.argv[0])().compute().endswith("default_worker.py")
        assert [study.query(**options).table() for options in queries] == expected
        assert study.dask().groupby("status").sigma.count().compute().to_dict() == {"ok": 4, "failed": 2, "skipped": 0}
        with pytest.raises(cyscan.CyscanError, match=r"^\S.*000000099.parquet is missing"):
            list(over_batches(study.query().read, [[99]]))
        ray.util.placement_group([{"CPU": 1}]).wait(600)  # as a scan holds it
        while ray.available_resources().get("CPU"):
            time.sleep(0.1)
        with dask_on_ray.dask_on_ray():
            assert study.query(**queries[0]).table() == expected[0]


if __name__ == "__main__":
    main(sys.argv[1])
