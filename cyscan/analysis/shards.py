"""Read a table's shards in batches, side by side on Dask's scheduler: threads, unless it is set to Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from cyscan.errors import CyscanError, StoreError
from cyscan.store.study import StudyStore

WINDOWS = 4, 64  # the fewest and the most results in memory at once
BATCH_BYTES, BATCH_SHARDS = 2**20, 64


def batched(store: StudyStore, tables: Iterable[str], shards: Sequence[int]) -> list[list[int]]:
    """Small shards go together: a study of costly rows has one for each, and the work on a batch has a fixed cost."""
    sizes = [store.shard_sizes(table) for table in tables]
    batches: list[list[int]] = []
    held = 0
    for shard in shards:
        held += (size := sum(table.get(shard, 0) for table in sizes))
        if not batches or held > BATCH_BYTES or len(batches[-1]) == BATCH_SHARDS:
            batches.append([])
            held = size
        batches[-1].append(shard)
    return batches


class Batch:
    """Some shards of a table. Their checksums are verified at once, and columns are decoded when asked for."""

    def __init__(self, store: StudyStore, table: str, shards: Sequence[int]) -> None:
        try:
            self._files = [store.open_shard(shard, table) for shard in shards]
        except StoreError:
            store.check()  # a node of the cluster may not see the study at all
            raise
        self.shard_of_row = np.repeat(shards, [file.metadata.num_rows for file in self._files])

    def read(self, columns: Iterable[str]) -> pa.Table:
        names = list(columns) or ["id"]  # no columns, no rows
        return pa.concat_tables(file.read(names, use_threads=False) for file in self._files).combine_chunks()


def over_batches[S, T](function: Callable[[S], T], batches: Sequence[S]) -> Iterator[T]:
    """The results in order, computed a window at a time. The first windows are small: the caller may need no more."""
    import dask
    import dask.system

    size = min(max(WINDOWS[0], 2 * dask.config.get("cyscan.cores", dask.system.CPU_COUNT)), WINDOWS[1])
    task, start = dask.delayed(function, pure=False), 0
    while window := batches[start : start + min(start + 2, size)]:
        try:
            results = dask.compute(*map(task, window))
        except (CyscanError, OSError) as error:
            raise getattr(error, "cause", error) from None  # Ray wraps it in its worker's traceback
        yield from results
        start += len(window)
