"""Kreuzer-Skarke polytopes in PALP's text format: a header such as `4 5  M:126 5 N:6 5 H:1,101`, then the vertices."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files

from cyscan.errors import InputError

SHIPPED_H11 = range(1, 6)

_HEADER = re.compile(r"([0-9]{1,4})\s+([0-9]{1,4})(?:\s+(?![-+0-9\s]).*)?")
_ROW = re.compile(r"[-+]?[0-9.]")
_HODGE = re.compile(r"H:\s*([0-9]{1,9})\s*,\s*([0-9]{1,9})(?![0-9,])", re.IGNORECASE)
_LATTICE = re.compile(r"\b([MN]):", re.IGNORECASE)


@dataclass(frozen=True)
class PalpRecord:
    """A header and the lines of numbers below it, unparsed, so that a bad record costs only itself."""

    line: int
    header: str
    rows: tuple[str, ...]

    @property
    def hodge(self) -> tuple[int, int] | None:
        """The header's h11 and h21."""
        found = _HODGE.search(self.header)
        return (int(found[1]), int(found[2])) if found else None

    def vertices(self) -> list[list[int]]:
        """The vertices in the M lattice. They are the columns or the rows, whichever are more."""
        header = _HEADER.fullmatch(self.header)
        if not header:
            raise InputError(f"line {self.line}: numbers with no header, such as '4 5', above them")
        if (lattice := _LATTICE.search(self.header)) and lattice[1].upper() == "N":
            raise InputError(f"line {self.line}: the header starts with N:, but the vertices must be in the M lattice")
        height, width = int(header[1]), int(header[2])
        try:
            matrix = [[int(entry) for entry in row.partition("#")[0].split()] for row in self.rows]
        except ValueError:
            raise InputError(f"line {self.line}: a vertex has an entry that is not a whole number") from None
        if not matrix or len(matrix) != height or any(len(row) != width for row in matrix):
            raise InputError(
                f"line {self.line}: the header announces {height} rows of {width} numbers, "
                f"but rows of lengths {[len(row) for row in matrix[:40]]} follow"
            )
        return [list(column) for column in zip(*matrix)] if height < width else matrix


def parse_palp(lines: Iterable[str]) -> Iterator[PalpRecord]:
    """The records, one by one. Lines that do not start with a number, such as titles and comments, are passed over."""
    start, header, expected = 0, "", 0
    rows: list[str] = []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not _ROW.match(line):
            continue
        found = _HEADER.fullmatch(line)
        if found or len(rows) == expected and len(line.split()) != len(rows[-1].split() if rows else ()):
            if start:
                yield PalpRecord(start, header, tuple(rows))
            start, header, rows, expected = number, line, [], int(found[1]) if found else -1
        elif len(rows) < 10_000:
            rows.append(line)
    if start:
        yield PalpRecord(start, header, tuple(rows))


def read_palp(location: str) -> Iterator[PalpRecord]:
    """Stream a file or URL, compressed or not."""
    import fsspec

    try:
        with fsspec.open(location, "rt", compression="infer", encoding="utf-8-sig", expand=False) as lines:
            yield from parse_palp(lines)
    except (OSError, EOFError, ValueError, ImportError, zlib.error) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {location}: {cause}") from None


def shipped_polytopes(h11: int) -> Iterator[PalpRecord]:
    return read_palp(str(files("cyscan.catalogs") / "data" / f"h11_{h11}.txt.gz"))
