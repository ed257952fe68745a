"""Plain values from the events of libyaml's parser. No tag is followed, so a file cannot build an object.

Scalars are those of YAML 1.2, where 1e5 is a number and `no` is text. Dates, and numbers such as 010, stay text.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from cyscan.catalogs.expressions import as_written
from cyscan.errors import InputError

_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99}+(?:_[0-9]{3}){0,9}+)")
_FLOAT = re.compile(r"[-+]?(?=[0-9]*+[.eE])(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_HINTS = {
    "unknown escape": "put LaTeX and Windows paths in single quotes",
    "mapping values are not allowed": "check the indentation and the space after each colon; a title needs a #",
    "could not find expected ':'": "a key is followed by a colon and a space",
    "did not find expected ','": "inside brackets, quote text that has brackets, colons or commas",
}


def yaml_values(data: bytes, max_values: int, max_nesting: int) -> Any:
    """The one document in UTF-8, or in UTF-16 with a byte order mark. An alias is the same object as its anchor."""
    try:
        return _Builder(data, max_values, max_nesting).document()
    except yaml.MarkedYAMLError as error:
        line, problem = error.problem_mark.line if error.problem_mark else 0, str(error.problem)
        text = b"".join(data.splitlines()[line : line + 1]).decode(errors="ignore").replace("\0", "")
        hint = next((f"; {hint}" for start, hint in _HINTS.items() if start in problem), "")
        if re.match(" *\t", text):
            hint = "; YAML is indented with spaces, not tabs"
        elif b"\xc2\xa0" in data:
            hint += "; the file has no-break spaces, which YAML takes for text"
        raise InputError(f"line {line + 1}, {text.strip()[:40]!r}: {problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"at byte {error.position}: {error.reason}; save the file as UTF-8 text") from None


class _Builder:
    def __init__(self, data: bytes, max_values: int, max_nesting: int) -> None:
        self.events = yaml.parse(data, yaml.CBaseLoader)
        self.anchors: dict[str, Any] = {}
        self.count, self.max_values, self.max_nesting = 0, max_values, max_nesting

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), 0)
                if found is not None and value is not None:
                    raise _error(event, "a second document starts here, and a file holds one")
                found = value if found is None else found
        return found

    def add(self, event: Any, count: int) -> None:
        self.count += count
        if self.count > self.max_values:
            raise _error(event, f"the file holds more than the limit of {self.max_values:,} values")

    def value(self, event: Any, depth: int) -> Any:
        self.add(event, 1)
        if depth > self.max_nesting:
            raise _error(event, f"the values are nested deeper than the limit of {self.max_nesting}")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _error(event, f"*{event.anchor:.40} repeats no anchor above it; quote text that starts with *")
            return self.anchors[event.anchor]
        if event.tag:
            raise _error(event, f"tags such as {event.tag:.60} are not read; quote text that starts with !")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [item for _, item in self.items(depth + 1)]
        else:
            value = self.mapping(event, list(self.items(depth + 1)))
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def items(self, depth: int) -> Iterator[tuple[Any, Any]]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event, self.value(event, depth)

    def mapping(self, start: Any, items: list[tuple[Any, Any]]) -> dict[Any, Any] | list[Any]:
        """Braces around numbers, with no values after them, are Mathematica's list."""
        keys, values = items[::2], [value for _, value in items[1::2]]
        odd = [not (isinstance(key, str) and key[:1].isalpha()) for _, key in keys]
        if start.flow_style and any(odd) and all(value is None for value in values):
            return [key for _, key in keys]
        own: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        for (event, key), value, is_odd in zip(keys, values, odd):
            if isinstance(key, dict | list) or (start.flow_style and is_odd and value is None):
                hint = "a comma ends a value, so write 50000 for 50,000, and a list in brackets"
                raise _error(event, f"{getattr(event, 'value', 'a list')!s:.40} stands where a key should; {hint}")
            if key in own:
                raise _error(event, f"the key {key!r:.80} is given twice")
            if key != "<<":
                own[key] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise _error(event, "<< merges keys and values, and nothing else")
                self.add(event, 1 + len(other))
                merged.update({name: item for name, item in other.items() if name not in merged})
        return merged | own


def _scalar(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    return as_written(float(text), text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def _error(event: Any, cause: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {cause}")
