"""Run Dask's tasks, and so cyscan's queries, on Ray."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from cyscan.scan.cluster.session import local_cores, ray_session


@contextmanager
def dask_on_ray(address: str | None = None) -> Iterator[None]:
    """Inside, Dask computes on the Ray cluster at `address`: by default the connected one, or else a private one."""
    import dask

    with ray_session(address, local_cores()) as environment:
        import ray
        from ray.util.dask import ray_dask_get

        tasks: dict[str, Any] = {"runtime_env": {"env_vars": environment}}
        if ray.available_resources().get("CPU", 0) < 1:  # a scan holds them until it ends: run beside it, a few a node
            tasks |= {"num_cpus": 0, "memory": int(max(node["Resources"].get("memory", 0) for node in ray.nodes()) / 4)}
        cores = int(ray.cluster_resources().get("CPU", 0))
        settings = {"dataframe.shuffle.method": "tasks", "cyscan.cores": cores}  # the nodes share no disk
        with dask.config.set(settings, scheduler=partial(ray_dask_get, ray_remote_args=tasks)):
            yield
