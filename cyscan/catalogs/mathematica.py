"""Mathematica files that hold records `{Key -> value, ...}`. The text is parsed, never run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from cyscan.errors import InputError

MAX_NESTING = 20
MAX_TOKENS = 20_000_000  # in one record

_TOKEN = re.compile(r'[{},]|[0-9]+|->|\(\*|"(?:[^"\\]|\\.)*"|[A-Za-z$][A-Za-z0-9$]*|\S', re.DOTALL)
_COMMENT_MARK = re.compile(r"\(\*|\*\)")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class Rule(NamedTuple):
    key: str
    value: Any


@dataclass(frozen=True)
class MathematicaRecord:
    """The tokens from one `{Key ->` to the next, unparsed, so that a bad record costs only itself."""

    line: int
    tokens: Sequence[str]

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Values are lists, integers, rules, or else text: a string without its quotes, or a formula as written."""
        items, end = _parse(self.tokens, 0, 0)
        if stray := [token for token in self.tokens[end:] if token not in ",};"][:1]:
            following = self.tokens[end:][self.tokens[end:].index(stray[0]) :]
            if "=" not in following[:2]:  # another assignment may follow the list
                raise InputError(f"unexpected {stray[0][:40]!r} after the record's closing brace")
        fields: dict[str, Any] = {}
        for item in items:
            if not isinstance(item, Rule):
                raise InputError(f"expected Key -> value, not {str(item)[:40]}")
            if item.key in fields:
                raise InputError(f"the key {item.key} is given twice")
            fields[item.key] = item.value
        return fields

    def peek(self, key: str) -> int | None:
        """The first whole number given for the key. It can be had from a damaged record too."""
        for name, arrow, value in zip(self.tokens, self.tokens[1:], self.tokens[2:]):
            if name == key and arrow == "->":
                return int(value) if _INTEGER.fullmatch(value) else None
        return None


def parse_records(lines: Iterable[str]) -> Iterator[MathematicaRecord]:
    """The records, one by one. What comes before the first, such as help strings and `Name =`, is passed over."""
    start = 0
    tokens: list[str] = []
    for number, found in _tokens(lines):
        for token in found:
            if token == "->" and tokens[-2:-1] == ["{"]:
                if start:
                    yield MathematicaRecord(start, tokens[:-2])
                start, tokens = number, tokens[-2:]
            tokens.append(token)
        if len(tokens) > MAX_TOKENS:
            raise InputError(f"line {start}: the record is longer than the limit of {MAX_TOKENS} tokens")
    if start:
        yield MathematicaRecord(start, tokens)


def _tokens(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and tokens. Comments, which nest, are dropped; strings may run over several lines."""
    comments, held = 0, ""
    for number, line in enumerate(lines, start=1):
        text, held, position = held + line.replace("→", "->").replace("−", "-"), "", 0
        if text.endswith("\\\n"):
            held = text[:-2]
            continue
        found: list[str] = []
        while match := (_COMMENT_MARK if comments else _TOKEN).search(text, position):
            token, position = match[0], match.end()
            if token == "(*" or comments:
                comments += 1 if token == "(*" else -1
            elif token == '"':  # not closed on this line
                held = text[match.start() :]
                if len(held) > 20_000:
                    raise InputError(f"line {number}: a string above is never closed")
                break
            else:
                found.append(token)
        yield number, found
    if comments or held.startswith('"'):
        raise InputError(f"the file ends inside a {'comment' if comments else 'string'}")


def _parse(tokens: Sequence[str], position: int, depth: int) -> tuple[Any, int]:
    """The value that starts at `position`, and the position after it."""
    if depth > MAX_NESTING:
        raise InputError(f"lists are nested more than {MAX_NESTING} deep")
    try:
        if tokens[position] == "{":
            items: list[Any] = []
            if tokens[position + 1] == "}":
                return items, position + 2
            while tokens[position] != "}":
                item, position = _parse(tokens, position + 1, depth + 1)
                items.append(item)
                if tokens[position] not in (",", "}"):
                    raise InputError(f"expected a comma or a closing brace, not {tokens[position][:40]!r}")
            return items, position + 1
        end = position
        while tokens[end] not in ("{", "}", ",", "->"):
            end += 1
    except IndexError:
        raise InputError("the record lacks a closing brace") from None
    if end == position:
        raise InputError(f"a value is missing before {tokens[end]!r}")
    if tokens[end] == "->":
        value, after = _parse(tokens, end + 1, depth + 1)
        return Rule(" ".join(tokens[position:end]).strip('"'), value), after
    # Spaces are kept, since "1 2" is a product and not twelve.
    text = " ".join(tokens[position:end])
    if end - position <= 2 and _INTEGER.fullmatch(number := text.replace("- ", "-")):
        return int(number), end
    return text.strip('"'), end
