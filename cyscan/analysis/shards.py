"""Apply a function to many shards side by side, on Dask's scheduler of the moment: threads, unless it is set to Ray."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from cyscan.errors import CyscanError

S = TypeVar("S")
T = TypeVar("T")

WINDOWS = 4, 64  # the fewest and the most results in memory at once


def over_shards(function: Callable[[S], T], shards: Sequence[S]) -> Iterator[T]:
    """The results in order, computed a window at a time. The first windows are small: the caller may need no more."""
    import dask
    import dask.system

    size = min(max(WINDOWS[0], 2 * dask.config.get("cyscan.cores", dask.system.CPU_COUNT)), WINDOWS[1])
    task, start = dask.delayed(function, pure=False), 0
    while window := shards[start : start + min(start + 2, size)]:
        try:
            results = dask.compute(*map(task, window))
        except (CyscanError, OSError) as error:
            raise getattr(error, "cause", error) from None  # Ray wraps it in its worker's traceback
        yield from results
        start += len(window)
