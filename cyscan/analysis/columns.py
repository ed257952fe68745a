"""The columns of a query's answer, such as `h11` or `ratio = sigma / sigma_reference`."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from cyscan.errors import InputError
from cyscan.store.expressions import known_as, named
from cyscan.store.filters import Formula


class Column:
    """A stored column, or an expression."""

    def __init__(self, text: str, schema: pa.Schema, name: str | None = None) -> None:
        stored = known_as(text, schema.names)
        self.text = stored or text
        self.name = name or self.text
        self.formula = None if stored else Formula(text, schema)
        self.type = self.formula.type if self.formula else schema.field(self.text).type
        self.reads = self.formula.columns if self.formula else {self.text}

    @classmethod
    def of(cls, term: str, schema: pa.Schema) -> "Column":
        """From `EXPRESSION` or `NAME = EXPRESSION`. What was likely meant as a comparison or a column is refused."""
        name, text = named(term)
        column = cls(text, schema, name)
        if name and (hidden := known_as(name, schema.names)) and hidden not in column.reads:
            raise InputError(f"{term[:80]!r} would hide the column {hidden}; compare with ==, or take another name")
        if not name and not column.reads:
            raise InputError(f"{term[:80]} is the same in every row; name a column, without quotes")
        return column

    def values(self, table: pa.Table) -> pa.ChunkedArray:
        return self.formula.values(table) if self.formula else table[self.text]

    def single(self) -> "Column":
        """For sorting, grouping and aggregating, which take no lists."""
        if pa.types.is_list(self.type):
            raise InputError(f"{self.text} is a list; use one of its entries, such as {self.text}[0]")
        return self


def schema_of(columns: Sequence[tuple[str, pa.DataType]]) -> pa.Schema:
    if twice := [name for name, count in Counter(name for name, _ in columns).items() if count > 1]:
        raise InputError(f"two columns would be called {twice[0]!r}; rename one, as in other = ...")
    return pa.schema(columns)
