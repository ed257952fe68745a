"""The public CICY lists: Oxford's text, the favourable list's JSON, `cicylist.m` and `CicyQuotients.m`."""

import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cyscan.catalogs.mathematica import parse_records
from cyscan.catalogs.sources import head_of, joined, limited, text_of
from cyscan.errors import InputError, located
from cyscan.geometry.calabi_yau import CalabiYau

MAX_BLOCK_LINES = 1_000

_JSON_START = re.compile(r'"([^"{}]*+)"\s*+:\s*+\{')
_KEY_LINE = re.compile(r"([A-Za-z][A-Za-z0-9]*)\s*:\s*(.*)")
_TEXT_KEYS = {"num", "numps", "numpol", "eta", "h11", "h21", "c2", "redun"}
_NUMBERS = re.compile(r"[-+]?[0-9]{1,9}(?:(?:\s*,\s*|\s+)[-+]?[0-9]{1,9})*")


@dataclass(frozen=True)
class CicyRecord:
    """One entry of a list, with the numbers that the list gives for it. A damaged entry has a `problem` instead."""

    place: str  # such as "line 17"
    number: int | None
    configuration: tuple[tuple[int, ...], ...] = ()  # a row per projective factor
    h11: int | None = None
    h21: int | None = None
    euler: int | None = None
    c2: tuple[int, ...] | None = None
    product: bool = False  # the lists mark these with the placeholder h11 = h21 = 0, which is not passed on
    problem: str | None = None
    symmetries: Any = field(default=None, repr=False, compare=False)  # as parsed; `cyscan.quotients` interprets them

    def manifold(self) -> CalabiYau:
        """The generic member of the family; an InputError if the record is damaged."""
        with located(self.place):
            if self.problem:
                raise InputError(self.problem)
            return CalabiYau.from_configuration(self.configuration)

    def checked_manifold(self) -> CalabiYau:
        """The same, if it has the numbers that the list gives."""
        manifold = self.manifold()
        for name in ("euler", "h11", "h21"):
            listed, computed = getattr(self, name), getattr(manifold, name)
            if None not in (listed, computed) and listed != computed:
                raise InputError(f"the list has {name} = {listed}, but the matrix gives {computed}")
        return manifold


def read_cicy_list(location: str | os.PathLike[str]) -> Iterator[CicyRecord]:
    """Stream a file or URL, compressed or not. The format is recognised from how the first record starts."""
    with text_of(os.fspath(location)) as lines:
        yield from parse_cicy_list(lines)


def parse_cicy_list(lines: Iterable[str]) -> Iterator[CicyRecord]:
    """The records in the lines of a list in any of the formats."""
    head, lines = head_of(lines)
    start = "".join(head)
    starts = {match.start(): parse for pattern, parse in _FORMATS if (match := pattern.search(start))}
    if starts and (first := next(records := starts[min(starts)](lines), None)):
        return itertools.chain([first], records)
    raise InputError("""it holds no CICY: a record starts with 'Num : 1', '{Num -> 1' or '"1": {'""")


def _text_records(lines: Iterable[str]) -> Iterator[CicyRecord]:
    """A block is its keys and then its rows, so a key after a row starts the next one. Blank lines do not matter."""
    start = 0
    block: list[tuple[str, str]] = []  # rows have an empty key
    for number, line in enumerate(limited(lines), start=1):
        line = line.partition("#")[0].strip().replace("−", "-")
        keyed = _KEY_LINE.fullmatch(line)
        key = keyed[1].lower() if keyed else ""
        if key in _TEXT_KEYS:
            if block and (not block[-1][0] or (key == "num" and key in dict(block))):
                yield _text_record(start, block)
                block = []
            start = start if block else number
        elif not block or not re.match(r"[{\[0-9-]", line):
            continue  # a title, or a key of no interest
        if len(block) < MAX_BLOCK_LINES:
            block.append((key, keyed[2] if keyed else line))
    if block:
        yield _text_record(start, block)


def _text_record(line: int, block: list[tuple[str, str]]) -> CicyRecord:
    def value(text: str) -> Any:
        inner = text.strip("{}[], \t")
        if not _NUMBERS.fullmatch(inner):
            return text
        numbers = [int(part) for part in re.findall(r"[-+]?[0-9]+", inner)]
        return numbers[0] if text == inner and len(numbers) == 1 else numbers

    def fields() -> dict[str, Any]:
        keys = [key for key, _ in block if key]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"the key {repeated[0]} is given twice")
        rows = [value(text) for key, text in block if not key]
        return {"conf": [[row] if isinstance(row, int) else row for row in rows]} | {k: value(v) for k, v in block if k}

    return _record(f"line {line}", value(dict(block).get("num", "")), fields)


def _json_records(lines: Iterable[str]) -> Iterator[CicyRecord]:
    """Each entry is decoded alone, so that a damaged one leaves the others readable."""

    def fields(body: str) -> dict[str, Any]:
        try:
            pairs, _ = json.JSONDecoder(object_pairs_hook=list).raw_decode("{" + body)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON: {getattr(error, 'msg', 'too large a value')}") from None
        if len(entry := {key.lower(): _whole(value) for key, value in pairs}) < len(pairs):
            raise InputError("a key is given twice")
        size = entry.get("size")
        return (
            entry | {"conf": entry.get("matrix")} | dict(zip(("numps", "numpol"), size if type(size) is list else ()))
        )

    _, *pieces = _JSON_START.split(joined(lines))
    for key, body in zip(map(str.strip, pieces[::2]), pieces[1::2]):
        yield _record(
            f"entry {key[:40]!r}", int(key) if re.fullmatch("[0-9]{1,9}", key) else key, partial(fields, body)
        )


def _whole(value: Any, depth: int = 2) -> Any:
    """A number, vector or matrix with 2.0 and "2", as other programs write them, turned into 2."""
    if isinstance(value, list) and depth:
        return [entry if type(entry) is int else _whole(entry, depth - 1) for entry in value]
    if isinstance(value, float | str) and (match := re.fullmatch(r"(-?[0-9]{1,9})(\.0*)?", str(value).strip())):
        return int(match[1])
    return value


def _mathematica_records(lines: Iterable[str]) -> Iterator[CicyRecord]:
    for record in parse_records(lines):
        yield _record(f"line {record.line}", record.peek("Num"), partial(getattr, record, "fields"))


def _record(place: str, number: Any, fields: Callable[[], dict[str, Any]]) -> CicyRecord:
    blank = CicyRecord(place, number if type(number) is int else None)
    try:
        values = fields()
        if blank.number is None:
            raise InputError("the record has no whole number as its Num")
        return _checked(blank, values)
    except InputError as error:
        return replace(blank, problem=str(error))


def _checked(blank: CicyRecord, values: dict[str, Any]) -> CicyRecord:
    rows = values.get("conf")
    if not isinstance(rows, list) or not rows:
        raise InputError("the record has no configuration matrix")
    matrix = tuple(_whole_numbers(row, "a row of the matrix") for row in rows)
    if len({len(row) for row in matrix}) != 1 or not matrix[0] or min(map(min, matrix)) < 0:
        raise InputError("the matrix needs rows of one length, with no negative degree")
    for key in ("numps", "numpol", "h11", "h21", "eta"):
        if values.get(key) is not None and type(values[key]) is not int:
            raise InputError(f"{key} must be a whole number, not {str(values[key])[:40]!r}")
    shape = len(matrix), len(matrix[0])
    announced = values.get("numps", shape[0]), values.get("numpol", shape[1])
    if shape != announced:
        raise InputError("the matrix is {} by {}, but the record announces {} by {}".format(*shape, *announced))
    c2 = None if values.get("c2") is None else _whole_numbers(values["c2"], "c2")
    if c2 is not None and len(c2) != len(matrix):
        raise InputError(f"c2 has {len(c2)} entries for {len(matrix)} rows")
    product = values.get("isprod") is True or values.get("h11") == values.get("h21") == 0
    h11, h21 = (None, None) if product else (values.get("h11"), values.get("h21"))
    listed: dict[str, Any] = {"euler": values.get("eta"), "symmetries": values.get("symmetries")}
    return replace(blank, configuration=matrix, h11=h11, h21=h21, c2=c2, product=product, **listed)


def _whole_numbers(value: Any, what: str) -> tuple[int, ...]:
    if not isinstance(value, list) or any(type(entry) is not int for entry in value):
        raise InputError(f"{what} must be a list of whole numbers, not {str(value)[:60]}")
    return tuple(value)


_FORMATS = (
    (re.compile(r"^[ \t]*+Num[ \t]*+:", re.IGNORECASE | re.MULTILINE), _text_records),
    (re.compile(r"\{\s*[A-Za-z][A-Za-z0-9]*\s*(->|→)"), _mathematica_records),
    (re.compile(r'"\s*[0-9]+\s*"\s*:\s*\{'), _json_records),
)
