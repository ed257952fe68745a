"""PALP's text format for polytopes: a header such as `4 5  M:126 5 N:6 5 H:1,101`, then the vertices."""

import re
from collections.abc import Iterable, Iterator, Sequence

from cyscan.errors import InputError

MAX_ROWS = 10_000

HEADER = re.compile(r"([0-9]{1,4})[\s,;]++([0-9]{1,4})(?:[\s,;]++(?![-+0-9]).*)?")
_ROW = re.compile(r"[-+.]?[0-9]++(?:[\s,;.][^A-Za-z#]*+(?:#.*)?)?")  # a line with words is a header or a title
_HODGE = re.compile(r"[HV]:\s*([0-9]{1,9})\s*,\s*([0-9]{1,9})(?![0-9,])", re.IGNORECASE)
_LATTICE = re.compile(r"\b([MN]):", re.IGNORECASE)


def hodge_of(header: str) -> tuple[int | None, int | None]:
    found = _HODGE.search(header)
    return (int(found[1]), int(found[2])) if found else (None, None)


def parse_palp(lines: Iterable[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each header's line number, the header, and the lines below it. Titles and comments are passed over."""
    start, header, expected, parted = 0, "", 0, False
    rows: list[str] = []
    for number, line in enumerate(lines, start=1):
        found = HEADER.fullmatch(line := line.strip().replace("−", "-"))
        if not found and not _ROW.fullmatch(line):
            parted = parted or bool(line.partition("#")[0])  # perhaps a damaged header
            continue
        if found or (len(rows) == expected and (parted or not rows or not _same_shape(line, rows[-1]))):
            if start:
                yield start, header, rows
            start, header, rows, expected = number, line, [], int(found[1]) if found else -1
        elif len(rows) < MAX_ROWS:
            rows.append(line)
        parted = False
    if start:
        yield start, header, rows


def _same_shape(line: str, row: str) -> bool:
    return len(_entries(line)) == len(_entries(row))


def _entries(row: str) -> list[str]:
    return row.partition("#")[0].replace(",", " ").replace(";", " ").split()


def palp_vertices(header: str, rows: Sequence[str]) -> list[list[int]]:
    """The vertices in the M lattice. They are the columns or the rows, whichever are more."""
    sizes = HEADER.fullmatch(header)
    if not sizes:
        raise InputError("numbers with no header, such as '4 5', above them")
    if (lattice := _LATTICE.search(header)) and lattice[1].upper() == "N":
        raise InputError("the header starts with N:, but the vertices must be in the M lattice")
    height, width = int(sizes[1]), int(sizes[2])
    try:
        matrix = [list(map(int, _entries(row))) for row in rows]
    except ValueError:
        raise InputError("a vertex has an entry that is not a whole number") from None
    if not matrix or len(matrix) != height or any(len(row) != width for row in matrix):
        raise InputError(
            f"the header announces {height} rows of {width} numbers, "
            f"but rows of lengths {[len(row) for row in matrix[:40]]} follow"
        )
    return [list(column) for column in zip(*matrix)] if height < width else matrix
