"""Compiled loops, and a number type for them that holds one value per lane of a vector register.

Numba vectorises few of our inner loops by itself. With `lanes(array)`, a kernel is written for one point and runs for
a register's worth of points, with ordinary arithmetic operators. LLVM splits the register on narrower processors.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, overload_attribute, register_model
from numba.np.arrayobj import populate_array

from cyscan.kernel_cache import KernelCache

DOUBLES, SINGLES = 8, 16  # lanes of float64 and of float32
WIDE_REGISTERS = "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features())

# Fast arithmetic, but NaN and infinity keep their meaning: failures travel as NaN.
_FLAGS = ("contract", "reassoc", "arcp", "nsz")
_INLINE = {"forceinline": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile with Numba on first use, and keep the result on disk."""
    compiled = numba.njit(fastmath=set(_FLAGS), error_model="numpy")(function)
    compiled._cache = KernelCache(function, __file__)
    return compiled


def part[F: Callable[..., Any]](function: F) -> F:
    """A piece of a kernel: callable from compiled code only, and kept on disk inside its callers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(fastmath=set(_FLAGS), error_model="numpy", **options)(function)


@part
def aligned(shape: tuple[Any, ...]) -> Any:
    """Zeros in float64 that start a cache line. Numba's own arrays can put every wide register across two lines."""
    size = 1
    for length in shape:
        size *= length
    memory = np.zeros(size + DOUBLES)
    start = -np.int64(memory.ctypes.data // 8) % DOUBLES
    return memory[start : start + size].reshape(shape)


class Lanes(types.Type):
    def __init__(self, scalar: Any, is_complex: bool = False) -> None:
        self.scalar, self.is_complex = scalar, is_complex
        super().__init__(f"lanes({scalar}, complex={is_complex})")

    @property
    def vector(self) -> Any:
        single = self.scalar == types.float32
        return ir.VectorType(ir.FloatType(), SINGLES) if single else ir.VectorType(ir.DoubleType(), DOUBLES)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.vector, 2) if kind.is_complex else kind.vector)


def _view(array: Any, is_complex: bool) -> Any:
    """Reinterpret a contiguous array's last axis (with the one before, if complex) as the element."""
    result = types.Array(Lanes(array.dtype, is_complex), array.ndim - 1 - is_complex, "C", aligned=False)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, view = (
            context.make_array(array)(context, builder, arguments[0]),
            context.make_array(result)(context, builder),
        )
        shape, strides = (cgutils.unpack_tuple(builder, axes)[: result.ndim] for axes in (source.shape, source.strides))
        data = builder.bitcast(source.data, view.data.type)
        populate_array(view, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=source.meminfo)
        context.nrt.incref(builder, result, view._getvalue())
        return view._getvalue()

    return (result(array), generate) if array.layout == "C" else None


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """View an array (..., DOUBLES or SINGLES) as an array (...) of real lanes."""
    return _view(array, False)


@intrinsic
def complex_lanes(_: Any, array: Any) -> Any:
    """View a real array (..., 2, DOUBLES) as an array (...) of complex lanes."""
    return _view(array, True)


@intrinsic
def pair(_: Any, real: Any, imag: Any) -> Any:
    """Complex lanes from their real and imaginary parts."""
    return Lanes(real.scalar, True)(real, imag), lambda _, builder, __, parts: cgutils.pack_array(builder, parts)


@intrinsic
def _parts(_: Any, value: Any) -> Any:
    return types.UniTuple(Lanes(value.scalar), 2)(value), lambda _, __, ___, arguments: arguments[0]


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    first = builder.insert_element(
        kind.vector(ir.Undefined), context.cast(builder, value, given, kind.scalar), cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.vector.count)(None))


def _call(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    vector = arguments[-1].type
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, fastmath=_FLAGS)


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on real lanes, where either side may be a plain number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        kind = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(
                builder, *(_spread(context, builder, v, given, kind) for v, given in zip(values, (left, right)))
            )

        return kind(left, right), generate

    return operation


_add = _binary(lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_subtract = _binary(lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
_multiply = _binary(lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_divide = _binary(lambda builder, a, b: builder.fdiv(a, b, flags=_FLAGS))
filled = _binary(lambda builder, _, number: number)  # filled(like, number): that number in every lane
maximum = _binary(lambda builder, a, b: _call(builder, "maxnum", a.type, [a, b]))  # NaN loses


def _unary(name: str) -> Any:
    @intrinsic
    def operation(_: Any, value: Any) -> Any:
        return value(value), lambda _, builder, __, arguments: _call(builder, name, value.vector, arguments)

    return operation


sqrt, log, exp = map(_unary, ("sqrt", "log", "exp"))


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum over the lanes."""
    element = value.vector.element
    return value.scalar(value), lambda _, b, __, v: _call(b, "vector.reduce.fadd", element, [element(0), v[0]])


@numba.njit(**_INLINE)
def conjugate(z: Any) -> Any:
    return pair(z.real, 0 - z.imag)


@numba.njit(**_INLINE)
def square(z: Any) -> Any:
    """|z|^2."""
    return z.real * z.real + z.imag * z.imag


def _is_complex(kind: Any) -> bool:
    return isinstance(kind, types.Complex) or getattr(kind, "is_complex", False)


def _define(names: str, real: Any, complex_real: Any, real_complex: Any, both: Any) -> None:
    def choose(a: Any, b: Any) -> Any:
        if not isinstance(a, Lanes) and not isinstance(b, Lanes):
            return None
        return ((real, real_complex), (complex_real, both))[_is_complex(a)][_is_complex(b)]

    for name in names.split():
        overload(getattr(operator, name), jit_options=_INLINE, strict=False)(choose)


_define(
    "add iadd",
    lambda a, b: _add(a, b),
    lambda a, b: pair(a.real + b, a.imag),
    lambda a, b: pair(a + b.real, filled(a + b.real, b.imag)),
    lambda a, b: pair(a.real + b.real, a.imag + b.imag),
)
_define(
    "sub isub",
    lambda a, b: _subtract(a, b),
    lambda a, b: pair(a.real - b, a.imag),
    lambda a, b: pair(a - b.real, filled(a - b.real, 0 - b.imag)),
    lambda a, b: pair(a.real - b.real, a.imag - b.imag),
)
_define(
    "mul imul",
    lambda a, b: _multiply(a, b),
    lambda a, b: pair(a.real * b, a.imag * b),
    lambda a, b: pair(a * b.real, a * b.imag),
    lambda a, b: pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real),
)
_define(
    "truediv itruediv",
    lambda a, b: _divide(a, b),
    lambda a, b: a * (1 / b),
    lambda a, b: conjugate(b) * (a / square(b)),
    lambda a, b: a * (1 / b),
)
overload_attribute(Lanes, "real", jit_options=_INLINE)(lambda value: lambda value: _parts(value)[0])
overload_attribute(Lanes, "imag", jit_options=_INLINE)(lambda value: lambda value: _parts(value)[1])


@numba.njit(**_INLINE)
def complex_zero() -> Any:
    return complex_lanes(np.zeros((1, 2, DOUBLES)))[0]
