"""The lists that a query's options hold, such as `h11, ratio = sigma / sigma_reference`."""

import re
from collections.abc import Sequence

import pyarrow as pa

from cyscan.errors import InputError
from cyscan.store.filters import Formula

Terms = str | Sequence[str] | None

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)


def split(terms: Terms) -> list[str]:
    """
    >>> split("h11, h21 in [86, 128], ',' in reason,")
    ['h11', 'h21 in [86, 128]', "',' in reason"]
    """
    if isinstance(terms, str):
        parts: list[list[str]] = [[]]
        depth = 0
        for token in _TOKEN.findall(terms):
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            parts.append([]) if token == "," and depth == 0 else parts[-1].append(token)
        terms = ["".join(part) for part in parts]
    return list(dict.fromkeys(term.strip() for term in terms or () if term.strip()))


def named(term: str) -> tuple[str | None, str]:
    """
    >>> named("big = volume >= 100"), named("h11 == 2")
    (('big', 'volume >= 100'), (None, 'h11 == 2'))
    """
    match = re.fullmatch(r"([^\W\d]\w*)\s*=(?!=)\s*(.*)", term, re.DOTALL)
    return (match[1], match[2]) if match else (None, term)


class Column:
    """A stored column, or an expression, which may be given a name."""

    def __init__(self, term: str, schema: pa.Schema) -> None:
        name, self.text = named(term)
        self.name = name or self.text
        self.formula = None if self.text in schema.names else Formula(self.text, schema)
        self.type = self.formula.type if self.formula else schema.field(self.text).type
        self.reads = self.formula.columns if self.formula else {self.text}

    def values(self, table: pa.Table) -> pa.ChunkedArray:
        return self.formula.values(table) if self.formula else table[self.text]

    def single(self) -> "Column":
        """For sorting, grouping and aggregating, which take no lists."""
        if pa.types.is_list(self.type):
            raise InputError(f"{self.text} is a list; use one of its entries, such as {self.text}[0]")
        return self


def schema_of(columns: Sequence[tuple[str, pa.DataType]]) -> pa.Schema:
    names = [name for name, _ in columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two columns would be called {twice[0]!r}; rename one, as in other = ...")
    return pa.schema(columns)
