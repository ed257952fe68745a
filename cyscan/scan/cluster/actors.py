"""`map` on Ray actors, each of which holds one copy of the function."""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import redirect_stdout
from typing import Any

from cyscan.errors import CyscanError
from cyscan.scan.cluster.session import free_resources, ray_session


class _Actor:
    """Its inputs come as bytes, since Ray would make their arrays read-only, and Numba then compiles afresh."""

    def __init__(self, function: bytes, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self.function = pickle.loads(function)

    def call(self, item: bytes) -> Any:
        return self.function(pickle.loads(item))


def on_actors[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    address: str | None = None,
    ahead: int = 2,
    gpus: bool = False,
) -> Generator[Result, None, None]:
    """The results in order, with `ahead` items in flight per actor. An actor that dies is restarted, and tries again.

    With `gpus`, the actors share out those of the cluster. Close the generator, or Ray lasts as long as it does.
    """
    with redirect_stdout(sys.stderr), ray_session(address, workers) as environment:  # Ray prints its warnings
        import ray
        from ray.cloudpickle import dumps

        resources = ray.cluster_resources()
        free = free_resources() if address else resources  # an actor that finds no CPU would hold up all
        workers = max(1, min(workers, int(free.get("CPU", 0))))
        if not free.get("CPU"):
            print("waiting for a node with a free CPU", file=sys.stderr)
        share = 1 / -(-workers // resources["GPU"]) if gpus and "GPU" in resources else 0
        kind: Any = ray.remote(num_cpus=1, num_gpus=share, max_restarts=3, max_task_retries=3)(_Actor)
        sent = dumps(function)
        actors, waiting = [kind.remote(sent, environment) for _ in range(workers)], deque[Any]()
        try:
            for index, item in enumerate(items):
                waiting.append(actors[index % workers].call.remote(dumps(item)))
                if len(waiting) >= ahead * workers:
                    yield ray.get(waiting[0])
                    waiting.popleft()
            yield from map(ray.get, waiting)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise CyscanError(f"Ray lost a worker for good: {' '.join(str(error).split()):.500}") from None
        finally:
            for result in waiting:  # or Ray would announce a retry of each
                ray.cancel(result)
            for actor in actors:
                ray.kill(actor)
