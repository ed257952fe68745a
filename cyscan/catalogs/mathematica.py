"""Mathematica files that hold records `{Key -> value, ...}`. The text is parsed, never run."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from cyscan.errors import InputError

MAX_NESTING = 20
MAX_TOKENS = 5_000_000  # in one record
MAX_HELD = 20_000  # characters of a string, or of a line that is continued

_NUMBER = r"[0-9]++(?:\.[0-9]*+)?(?:`++[0-9.]*+)?(?:\*\^-?[0-9]++)?"
_TOKEN = re.compile(rf'[{{}},]|{_NUMBER}|->|\(\*|"(?:[^"\\]++|\\.)*+"|[A-Za-z$][A-Za-z0-9$]*+|\S', re.DOTALL)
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
        """By keys in lower case. Values are lists, integers, rules, or else text: a string's, or a formula's."""
        items, end = _parse(self.tokens, 0, 0)
        stray = list(itertools.dropwhile({",", "}", ";"}.__contains__, self.tokens[end:]))[:2]
        if stray and "=" not in stray:  # another assignment may follow the list
            raise InputError(f"unexpected {stray[0][:40]!r} after the record's closing brace")
        fields: dict[str, Any] = {}
        for item in items:
            if not isinstance(item, Rule):
                raise InputError(f"expected Key -> value, not {str(item)[:40]}")
            if item.key.lower() in fields:
                raise InputError(f"the key {item.key} is given twice")
            fields[item.key.lower()] = item.value
        return fields

    def peek(self, key: str) -> int | None:
        """The first whole number given for the key. It can be had from a damaged record too."""
        for name, arrow, value in zip(self.tokens, self.tokens[1:], self.tokens[2:]):
            if name.lower() == key.lower() and arrow == "->":
                return int(value) if _INTEGER.fullmatch(value) else None
        return None


def parse_records(lines: Iterable[str]) -> Iterator[MathematicaRecord]:
    """The records, one by one. What comes before the first, such as help strings and `Name =`, is passed over."""
    start = 0
    tokens: list[str] = []
    for number, token in _tokens(lines):
        if token == "->" and tokens[-2:-1] == ["{"]:
            if start:
                yield MathematicaRecord(start, tokens[:-2])
            start, tokens = number, tokens[-2:]
        tokens.append(token)
        if len(tokens) > MAX_TOKENS:
            raise InputError(f"line {start}: the record is longer than the limit of {MAX_TOKENS:,} tokens")
    if start:
        yield MathematicaRecord(start, tokens)


def _tokens(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each with its line's number. Comments, which nest, are dropped; strings may run over several lines."""
    comments, held = 0, ""
    for number, line in enumerate(lines, start=1):
        if len(held) > MAX_HELD:
            raise InputError(f"line {number}: a string or a line above runs on past the limit of {MAX_HELD:,}")
        text, held, position = held + line.replace("→", "->").replace("−", "-"), "", 0
        if text.endswith("\\\n"):  # only its last word goes on
            cut = max(text.rfind(" "), text.rfind(",")) + 1
            text, held = text[:cut], text[cut:-2]
        while match := (_COMMENT_MARK if comments else _TOKEN).search(text, position):
            token, position = match[0], match.end()
            if token == "(*" or comments:
                comments += 1 if token == "(*" else -1
            elif token == '"':  # not closed on this line
                held = text[match.start() :] + held
                break
            else:
                yield number, token
    if comments or held.startswith('"'):
        raise InputError(f"the file ends inside a {'comment' if comments else 'string'}")


def _parse(tokens: Sequence[str], position: int, depth: int) -> tuple[Any, int]:
    """The value that starts at `position`, and the position after it."""
    if depth > MAX_NESTING:
        raise InputError(f"lists are nested deeper than the limit of {MAX_NESTING}")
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
