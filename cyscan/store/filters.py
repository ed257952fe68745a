"""Expressions over a table's columns, such as `h11 == 3 and sigma < 0.05`. They are parsed, never run."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cyscan.errors import InputError, suggestion

MAX_LENGTH = 100_000

_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.And: operator.and_, ast.Or: operator.or_},
    **{
        ast.Add: operator.add,
        ast.Sub: operator.sub,
        ast.Mult: operator.mul,
        ast.USub: pc.negate,
        ast.Not: operator.inv,
    },
    ast.Div: lambda a, b: pc.divide(_real(a), _real(b)),
    ast.Pow: lambda a, b: pc.power(_real(a), _real(b)),
    ast.Mod: lambda a, b: pc.subtract(a, pc.multiply(b, pc.floor(pc.divide(_real(a), _real(b))))),
}
_FUNCTIONS = {"abs": pc.abs, "sqrt": pc.sqrt, "log": pc.ln, "log10": pc.log10, "len": pc.list_value_length}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def _real(value: Any) -> Any:
    return value.cast(pa.float64(), safe=False)


class Formula:
    """`expression` is for Arrow, and `columns` are those that it reads."""

    def __init__(self, text: str, schema: pa.Schema) -> None:
        self.text, self.schema, self.columns = text, schema, set[str]()
        try:
            self.expression = self._convert(_parsed(text))
            self.type = self.values(schema.empty_table()).type
        except (RecursionError, MemoryError):
            raise InputError("the expression is nested too deeply") from None
        except InputError:
            raise
        except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
            raise InputError(f"{text[:200]!r} mixes values of different kinds: {str(error).splitlines()[0]}") from None

    def values(self, table: pa.Table) -> pa.ChunkedArray:
        import pyarrow.dataset

        try:
            found = pyarrow.dataset.dataset(table).to_table(columns={"value": self.expression}, use_threads=False)
        except pa.ArrowInvalid as error:  # such as an overflow
            raise InputError(f"cannot compute {self.text[:200]!r}: {str(error).splitlines()[0]}") from None
        return found["value"]

    def _convert(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name) if name in self.schema.names:
                self.columns.add(name)
                return pc.field(name)
            case ast.Name(id=name) if name.lower() not in _WORDS:
                raise InputError(
                    f"there is no column {name!r} (text goes in quotes); {suggestion(name, self.schema.names)}"
                )
            case ast.Name() | ast.Constant():
                return pc.scalar(_literal(node))
            case ast.BoolOp(op=op, values=values):
                return functools.reduce(_OPERATORS[type(op)], map(self._convert, values))
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._convert(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._convert(left), self._convert(right))
            case ast.Compare(left=left, ops=ops, comparators=rights):
                return functools.reduce(operator.and_, map(self._compare, [left, *rights], ops, rights))
            case ast.Subscript(value=value, slice=ast.Constant(value=int(index))):
                padded = pc.list_slice(self._convert(value), index, index + 1, return_fixed_size_list=True)
                return pc.list_element(padded, 0)
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._convert(argument))
        raise InputError(
            f"cannot use {ast.unparse(node)[:80]!r}; an expression has columns, numbers, quoted text, comparisons, "
            f"arithmetic, and, or, not, in, column[index] and {', '.join(_FUNCTIONS)}"
        )

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        if isinstance(op, ast.In | ast.NotIn):
            if isinstance(right, ast.List | ast.Tuple | ast.Set):
                tests = [self._compare(left, ast.Eq(), item) for item in right.elts]
                found = _any(tests) if tests else pc.scalar(False)
            else:
                found = pc.match_substring(self._convert(right), str(_literal(left)))
            return found if isinstance(op, ast.In) else ~found
        if ast.unparse(right).lower() in ("none", "null") and isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
            return self._convert(left).is_null() if isinstance(op, ast.Eq | ast.Is) else self._convert(left).is_valid()
        kind = {ast.Is: ast.Eq, ast.IsNot: ast.NotEq}.get(type(op), type(op))
        return _OPERATORS[kind](self._convert(left), self._convert(right))


def _any(tests: list[Any]) -> Any:
    """A balanced tree, since Arrow recurses through it. Its `isin` would differ from == on empty and real values."""
    half = len(tests) // 2
    return _any(tests[:half]) | _any(tests[half:]) if half else tests[0]


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id.lower() in _WORDS:
        return _WORDS[node.id.lower()]
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise InputError(f"expected a number or quoted text, not {ast.unparse(node)[:80]}") from None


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


def names_in(text: str) -> set[str]:
    """The names in an expression, before there is a table to check it against.

    >>> sorted(names_in("h11 == 2 and source != 'sigma'"))
    ['h11', 'source']
    """
    return {node.id for node in ast.walk(_parsed(text)) if isinstance(node, ast.Name)}


def _parsed(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is longer than the limit of {MAX_LENGTH} characters")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        hint = "; compare with ==" * bool(re.search("(?<![=<>!])=(?!=)", text))
        raise InputError(f"{text[:200]!r} is not an expression: {getattr(error, 'msg', error)}{hint}") from None
    except (RecursionError, MemoryError):
        raise InputError("the expression is nested too deeply") from None
