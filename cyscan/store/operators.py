"""The operators and functions of expressions, on Arrow arrays. They give what Python would, and NaN counts as empty.

Text that an expression spells out comes as an Arrow scalar, and a list as a tuple of Python values.
"""

import ast
import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def _is_number(values: Any) -> bool:
    return values.type in (pa.bool_(), pa.int64(), pa.float64())


def _numbers(*operands: Any, real: bool = False) -> list[pa.Array]:
    """Of one type. Arrow by itself would read text as numbers, and refuse to round a large integer."""
    if not all(map(_is_number, operands)):
        raise TypeError("expected numbers")
    kind = pa.float64() if real or any(values.type == pa.float64() for values in operands) else pa.int64()
    return [values.cast(kind, safe=False) for values in operands]


def without_nan(values: pa.Array) -> pa.Array:
    """Also with one zero, for Arrow's hashes."""
    return pc.if_else(pc.is_nan(values), None, pc.add(values, 0.0)) if values.type == pa.float64() else values


def _arithmetic(function: str, *operands: Any, real: bool = False) -> pa.Array:
    return pc.call_function(function, _numbers(*operands, real=real))


def _logic(function: str, *operands: Any) -> pa.Array:
    if any(values.type != pa.bool_() for values in operands):
        raise TypeError("and, or and not take conditions")
    return pc.call_function(function, operands)


def _remainder(a: Any, b: Any) -> pa.Array:
    a, b = _numbers(a, b)
    divisor = b.fill_null(0).to_numpy()
    with np.errstate(all="ignore"):
        found = a.fill_null(0).to_numpy() % divisor
    return pa.array(found, mask=a.is_null().to_numpy(zero_copy_only=False) | (divisor == 0))


def _length(lists: Any) -> pa.Array:
    if not pa.types.is_list(lists.type):
        raise TypeError("expected a list")
    return pc.list_value_length(lists).cast(pa.int64())


def item(index: int, lists: Any) -> pa.Array:
    """Empty where the list is too short."""
    lengths = _length(lists)
    inside = pc.greater(lengths, index if index >= 0 else -index - 1)
    starts = lists.offsets[:-1] if index >= 0 else lists.offsets[1:]
    return lists.values.take(pc.if_else(inside, pc.add(starts, index), None))


def _compared(function: str, a: Any, b: Any) -> pa.Array:
    if isinstance(a, tuple | None) or isinstance(b, tuple | None):
        values, other = (b, a) if isinstance(a, tuple | None) else (a, b)
        if function not in ("equal", "not_equal") or not isinstance(values, pa.Array):
            raise TypeError("a list or none is compared with a column, by == or !=")
        same = values.is_null(nan_is_null=True) if other is None else _same_list(values, other)
        return same if function == "equal" else pc.invert(same)
    if _is_number(a) and _is_number(b):
        a, b = map(without_nan, _numbers(a, b))
    return pc.call_function(function, [a, b])


def _same_list(lists: pa.Array, items: tuple) -> pa.Array:
    same = pc.equal(_length(lists), len(items))
    for index, value in enumerate(items):
        same = pc.and_kleene(same, _compared("equal", item(index, lists), pa.repeat(value, len(lists))))
    return same


def _within(a: Any, b: Any) -> pa.Array:
    """A value in a list of the expression's, a value in a column of lists, or a piece of text in a column of text."""
    if isinstance(a, tuple | None) or b is None:
        raise TypeError("expected a value before in, and a list or text after it")
    if isinstance(b, tuple):
        values, wanted = a, pa.array([value for value in b if value is not None] or pa.nulls(0, a.type))
        if _is_number(values):
            values, wanted = map(without_nan, _numbers(values, wanted))
        elif wanted.type != values.type:
            raise TypeError(f"{values.type} against {wanted.type}")
        return pc.if_else(values.is_valid(), pc.is_in(values, wanted), True if None in b else None)
    if pa.types.is_list(b.type):
        owners = pc.list_parent_indices(b)
        equal = _compared("equal", b.flatten(), a if isinstance(a, pa.Scalar) else a.take(owners))
        empty = pc.or_(b.is_null(), pc.is_null(a, nan_is_null=True))
        return pc.if_else(empty, None, pc.is_in(pa.array(np.arange(len(b))), owners.filter(equal)))
    if not isinstance(a, pa.Scalar):
        raise TypeError("expected quoted text before in, or a list after it")
    return pc.match_substring(b, a.as_py())


def _outside(a: Any, b: Any) -> pa.Array:
    return pc.invert(_within(a, b))


def chain(tests: Sequence[Callable[..., pa.Array]], *operands: Any) -> pa.Array:
    """As in 1 < x <= 2."""
    return functools.reduce(pc.and_kleene, (test(a, b) for test, a, b in zip(tests, operands, operands[1:])))


COMPARISONS: dict[type, Callable[..., pa.Array]] = {
    ast.Eq: partial(_compared, "equal"),
    ast.Is: partial(_compared, "equal"),
    ast.NotEq: partial(_compared, "not_equal"),
    ast.IsNot: partial(_compared, "not_equal"),
    ast.Lt: partial(_compared, "less"),
    ast.LtE: partial(_compared, "less_equal"),
    ast.Gt: partial(_compared, "greater"),
    ast.GtE: partial(_compared, "greater_equal"),
    ast.In: _within,
    ast.NotIn: _outside,
}
OPERATORS: dict[type, Callable[..., pa.Array]] = {
    ast.And: partial(_logic, "and_kleene"),
    ast.Or: partial(_logic, "or_kleene"),
    ast.Not: partial(_logic, "invert"),
    ast.Add: partial(_arithmetic, "add_checked"),
    ast.Sub: partial(_arithmetic, "subtract_checked"),
    ast.Mult: partial(_arithmetic, "multiply_checked"),
    ast.USub: partial(_arithmetic, "negate_checked"),
    ast.Div: partial(_arithmetic, "divide", real=True),
    ast.Pow: partial(_arithmetic, "power", real=True),
    ast.Mod: _remainder,
}
FUNCTIONS: dict[str, Callable[..., pa.Array]] = {
    "abs": partial(_arithmetic, "abs_checked"),
    "sqrt": partial(_arithmetic, "sqrt", real=True),
    "log": partial(_arithmetic, "ln", real=True),
    "log10": partial(_arithmetic, "log10", real=True),
    "len": _length,
}
