"""Expressions over a table's columns, such as `h11 == 3 and sigma < 0.05`. They are parsed, never run."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from cyscan.errors import InputError, suggestion
from cyscan.store.expressions import known_as, no_column, parsed
from cyscan.store.operators import COMPARISONS, FUNCTIONS, OPERATORS, chain, item
from cyscan.store.tables import CHOICES

_WORDS = {"true": True, "false": False, "none": None, "null": None, "nan": None, "inf": math.inf}

Step = tuple[Callable[..., Any], int]  # a function of so many earlier results or, with none, of the table


class Formula:
    """`columns` are those that it reads, and `type` is that of its values."""

    def __init__(self, text: str, schema: pa.Schema) -> None:
        self.text, self.schema, self.columns = text, schema, set[str]()
        self._names = dict.fromkeys(schema.names)
        try:
            self._steps = list(self._compiled(parsed(text)))
            self.type = self.values(pa.schema(map(schema.field, self.columns)).empty_table()).type
        except InputError:
            raise
        except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
            raise InputError(f"{text[:200]!r} mixes values of different kinds: {str(error).splitlines()[0]}") from None

    def values(self, table: pa.Table) -> pa.ChunkedArray:
        stack: list[Any] = []
        try:
            for function, count in self._steps:
                stack[len(stack) - count :] = [function(*stack[-count:]) if count else function(table)]
        except pa.ArrowInvalid as error:  # such as an overflow
            raise InputError(f"cannot compute {self.text[:200]!r}: {str(error).splitlines()[0]}") from None
        (found,) = stack
        return pa.chunked_array([pa.repeat(found, len(table)) if isinstance(found, pa.Scalar) else found])

    def _compiled(self, node: ast.expr) -> Iterator[Step]:
        match node:
            case _ if name := self._column(node):
                self.columns.add(name)
                yield partial(_column, name), 0
            case ast.Name(id=name) if name.lower() not in _WORDS:
                raise no_column(name, self._names)
            case ast.Name() | ast.Constant() if (value := _literal(node)) is not None:
                yield partial(_constant, value), 0
            case ast.BoolOp(op=op, values=[first, *others]):
                yield from self._compiled(first)
                for other in others:
                    yield from self._applied(OPERATORS[type(op)], 2, other)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                yield from self._compiled(operand)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
                yield from self._applied(OPERATORS[type(op)], 1, operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                yield from self._applied(OPERATORS[type(op)], 2, left, right)
            case ast.Compare():
                yield from self._comparison(node)
            case ast.Subscript(value=lists, slice=index) if type(place := _literal(index)) is int:
                yield from self._applied(partial(item, place), 1, lists)
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name.lower() in FUNCTIONS:
                yield from self._applied(FUNCTIONS[name.lower()], 1, argument)
            case _:
                raise InputError(
                    f"cannot use {ast.unparse(node)[:80]!r}; an expression has columns, numbers, quoted text, "
                    f"comparisons, arithmetic, and, or, not, in, column[index] and {', '.join(FUNCTIONS)}"
                )

    def _applied(self, function: Callable[..., Any], count: int, *operands: ast.expr) -> Iterator[Step]:
        for operand in operands:
            yield from self._compiled(operand)
        yield function, count

    def _column(self, node: ast.expr) -> str | None:
        """Among groups, mean(sigma) stands for the column mean_sigma."""
        match node:
            case ast.Name(id=name):
                return known_as(name, self._names)
            case ast.Call(func=ast.Name(id=name), args=[ast.Name(id=of)], keywords=[]) if name.lower() not in FUNCTIONS:
                return known_as(f"{name}_{of}", self._names)
        return None

    def _comparison(self, node: ast.Compare) -> Iterator[Step]:
        operands = [node.left, *node.comparators]
        for place, (op, operand) in enumerate(zip([None, *node.ops], operands)):
            beside = operands[place - 1 if place else 1]
            is_list = isinstance(operand, ast.List | ast.Tuple | ast.Set)
            is_word = isinstance(operand, ast.Name) and operand.id.lower() in _WORDS and not self._column(operand)
            if not (is_list or is_word or isinstance(operand, ast.Constant)):
                yield from self._compiled(operand)
                continue
            if _is_text(operand) and any(map(_is_text, operands[place + 1 : place + 2])):
                raise InputError(f"{ast.unparse(node)[:80]!r} compares two texts; a column's name takes no quotes")
            value = tuple(map(_literal, getattr(operand, "elts", [operand])))
            if place or not isinstance(node.ops[0], ast.In | ast.NotIn):
                value = tuple(self._chosen(one, self._column(beside)) for one in value)
            yield partial(_constant, value if is_list or isinstance(op, ast.In | ast.NotIn) else value[0]), 0
        yield partial(chain, [COMPARISONS[type(op)] for op in node.ops]), len(operands)

    def _chosen(self, value: Any, column: str | None) -> Any:
        """A misspelt status would match no row, and nobody would know."""
        choices = (self.schema.field(column).metadata or {}).get(CHOICES, b"").decode().split() if column else []
        if not choices or not isinstance(value, str):
            return value
        if value.lower() not in choices:
            raise InputError(f"{column} is never {value[:80]!r}; {suggestion(value, choices)}")
        return value.lower()


def _column(name: str, table: pa.Table) -> pa.Array:
    return table[name].combine_chunks()


def _constant(value: Any, table: pa.Table) -> Any:
    if isinstance(value, tuple | None):
        return value
    return pa.scalar(value) if isinstance(value, str) else pa.repeat(value, len(table))


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name) if name.lower() in _WORDS:
            return _WORDS[name.lower()]
        case ast.Constant(value=int(value)) if value >= 2**63:
            return float(value)
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand) if isinstance(value := _literal(operand), int | float):
            return -value
    raise InputError(f"expected a real number or quoted text, not {ast.unparse(node)[:80]}")


class Condition(Formula):
    """A formula that is true or false of a row. Where it meets an empty value, it does not hold."""

    def __init__(self, text: str, schema: pa.Schema) -> None:
        super().__init__(text, schema)
        if self.type != pa.bool_():
            raise InputError(f"{text[:200]!r} is not a condition")
        self._read = pa.schema([schema.field(name) for name in self.columns or schema.names[:1]])
        self._last: tuple[str, bool] | None = None

    def holds(self, row: Mapping[str, Any]) -> bool:
        """Arrow takes long over a single row, and the rows of one geometry often have the same values."""
        values = {name: row.get(name) for name in self.columns}
        if self._last is None or self._last[0] != repr(values):
            self._last = repr(values), bool(self.values(pa.Table.from_pylist([values], self._read))[0].as_py())
        return self._last[1]
