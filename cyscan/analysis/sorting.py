"""Sort a stream of tables that may be larger than memory."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MEMORY = 64 * 2**20  # bytes of rows that are sorted at once

Order = Sequence[tuple[str, str]]  # columns, each "ascending" or "descending"


def best(table: pa.Table, order: Order, limit: int | None = None) -> pa.Table:
    """The first rows in that order. Ties keep their places, and empty values come last."""
    return table.take(pc.sort_indices(table, order)[:limit]) if order else table.slice(0, limit)


def _first_rows(pieces: Iterable[pa.Table], limit: int | None) -> Iterator[pa.Table]:
    for piece in pieces:
        yield (piece := piece.slice(0, limit))
        if limit is not None and (limit := limit - len(piece)) == 0:
            return


def _gathered(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small pieces joined up, as a filter leaves them."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + piece.nbytes) > MEMORY / 16 or len(held) == 1024:
            yield pa.concat_tables(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.concat_tables(held).combine_chunks()


def sorted_pieces(pieces: Iterable[pa.Table], order: Order, limit: int | None = None) -> Iterator[pa.Table]:
    """What `best` gives for all the pieces together. What does not fit in memory waits in temporary files."""
    if not order:
        yield from _gathered(_first_rows(pieces, limit))
        return
    with tempfile.TemporaryDirectory(prefix="cyscan-sort-") as folder:
        held: list[pa.Table] = []
        runs: list[_Run] = []
        size = 0
        for piece in _gathered(pieces):
            if size > MEMORY:
                held = [best(pa.concat_tables(held), order, limit)]
                if (size := held[0].nbytes) > MEMORY / 2:
                    runs.append(_Run(Path(folder, str(len(runs))), held.pop()))
                    size = 0
            held.append(piece)
            size += piece.nbytes
        held = [best(pa.concat_tables(held), order, limit)] if held else []
        if runs:
            runs.append(_Run(Path(folder, "last"), held.pop()))
        yield from _first_rows(_merged(runs, order), limit) if runs else held


class _Run:
    """Sorted rows in a file, of which the first `taken` have been passed on."""

    def __init__(self, path: Path, table: pa.Table) -> None:
        self.path, self.rows, self.taken, self.row_bytes = path, len(table), 0, table.nbytes / max(1, len(table))
        with pa.ipc.new_file(str(path), table.schema) as writer:
            writer.write_table(table)

    def head(self, size: float) -> pa.Table:
        """Mapped anew each time, so that the rows already passed on leave memory."""
        with pa.memory_map(str(self.path)) as file:
            return pa.ipc.open_file(file).read_all().slice(self.taken, 1 + int(size / self.row_bytes))


def _merged(runs: list[_Run], order: Order) -> Iterator[pa.Table]:
    """The heads of the runs, sorted together, are in their final order until one of them runs out."""
    while runs := [run for run in runs if run.taken < run.rows]:
        heads = [run.head(MEMORY / len(runs)) for run in runs]
        lengths = np.array([len(head) for head in heads])
        places = pc.sort_indices(pa.concat_tables(heads), order).to_numpy()
        safe = places[: np.isin(places, lengths.cumsum() - 1).argmax() + 1]
        counts = np.bincount(np.repeat(np.arange(len(runs)), lengths)[safe], minlength=len(runs)).tolist()
        yield best(pa.concat_tables(head.slice(0, count) for head, count in zip(heads, counts)), order)
        for run, count in zip(runs, counts):
            run.taken += count
