"""`map` on Ray actors, each of which holds one copy of the function."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import redirect_stdout
from typing import Any, TypeVar

from cyscan.scan.cluster import ray_session

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Actor:
    def __init__(self, function: Callable[[Any], Any], environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self.function = function

    def call(self, item: Any) -> Any:
        return self.function(item)


def on_actors(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    address: str | None = None,
    ahead: int = 2,
    gpus: bool = False,
) -> Generator[Result, None, None]:
    """The results in order, with `ahead` items in flight per actor. An actor that dies is restarted, and tries again.

    With `gpus`, the actors share out those of the cluster.
    """
    with redirect_stdout(sys.stderr), ray_session(address, workers) as environment:  # Ray prints its warnings
        import ray

        resources = ray.cluster_resources()
        workers = max(1, min(workers, int(resources.get("CPU", 0))))
        share = 1 / -(-workers // resources["GPU"]) if gpus and "GPU" in resources else 0
        kind: Any = ray.remote(num_cpus=1, num_gpus=share, max_restarts=3, max_task_retries=3)(_Actor)
        actors, waiting = [kind.remote(function, environment) for _ in range(workers)], deque[Any]()
        try:
            for index, item in enumerate(items):
                waiting.append(actors[index % workers].call.remote(item))
                if len(waiting) >= ahead * workers:
                    yield ray.get(waiting.popleft())
            yield from map(ray.get, waiting)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        finally:
            for actor in actors:
                ray.kill(actor)
