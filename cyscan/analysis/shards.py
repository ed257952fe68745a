"""Apply a function to many shards side by side, on Dask's scheduler of the moment: threads, unless it is set to Ray."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from cyscan.errors import CyscanError

S, T = TypeVar("S"), TypeVar("T")

WINDOW = 16  # shards in memory at once, unless Dask's setting cyscan.window says otherwise


def over_shards(function: Callable[[S], T], shards: Sequence[S]) -> Iterator[Sequence[T]]:
    """The results in order, a window at a time. The first windows are small, since the caller may need no more."""
    import dask

    task, start = dask.delayed(function, pure=False), 0
    while window := shards[start : start + min(start + 2, dask.config.get("cyscan.window", WINDOW))]:
        try:
            results = dask.compute(*map(task, window))
        except (CyscanError, OSError) as error:
            raise getattr(error, "cause", error) from None  # Ray wraps it in its worker's traceback
        yield results
        start += len(window)
