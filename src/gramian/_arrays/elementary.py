"""NumPy's and `math`'s functions on `simd` vectors, so that code for one number runs on many."""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from gramian._arrays import simd
from gramian._arrays.simd import Vector, fma, maximum, minimum, where_greater
from gramian._runtime import INLINE_OPTIONS, helper

# For a significand within a factor √2 of 1, so many terms of atanh reach the last place.
_LOG_TERMS = {32: 5, 64: 11}


@intrinsic
def _exp(typer: Any, x: Any) -> Any:
    """exp(x) for any x. At the cap, the power of two in `simd.exp` is infinite."""
    cap = np.finfo(str(x.dtype)).maxexp * math.log(2)
    signature = x(x)
    return signature, lambda context, builder, _, values: context.compile_internal(
        builder, lambda value: simd.exp(minimum(cap, value)), signature, values
    )


@intrinsic
def _normal_log(typer: Any, x: Any) -> Any:
    """n ln 2 + 2 atanh((m − 1) / (m + 1)) for a positive, normal x = m 2**n."""
    bits, info = x.dtype.bitwidth, np.finfo(str(x.dtype))
    least = int(np.array(math.sqrt(0.5), info.dtype).view(f"int{bits}"))

    def emit(builder: Any, value: Any) -> Any:
        integers = ir.VectorType(ir.IntType(bits), x.lanes)

        def constant(number: float, kind: Any = value.type) -> Any:
            return kind([number] * x.lanes)

        pattern, shift = builder.bitcast(value, integers), constant(info.nmant, integers)
        n = builder.ashr(builder.sub(pattern, constant(least, integers)), shift)
        m = builder.bitcast(builder.sub(pattern, builder.shl(n, shift)), value.type)
        s = builder.fdiv(builder.fsub(m, constant(1.0)), builder.fadd(m, constant(1.0)))
        square, series = builder.fmul(s, s), constant(0.0)
        for k in reversed(range(_LOG_TERMS[bits])):
            series = builder.fadd(builder.fmul(series, square), constant(2 / (2 * k + 1)))
        whole = builder.fmul(builder.sitofp(n, value.type), constant(math.log(2)))
        return builder.fadd(whole, builder.fmul(series, s))

    return simd.lanewise(emit, x)


@helper
def _log(x: Any) -> Any:
    # The factor makes subnormal numbers normal, in either precision.
    lifted = where_greater(1e-30, x, x * 2.0**64, x)
    value = _normal_log(lifted) - where_greater(1e-30, x, 64 * math.log(2), 0.0)
    value = where_greater(np.inf, x, value, x)
    return where_greater(x, 0.0, value, simd.sqrt(x) - np.inf)


@helper
def log1p(x: Any) -> Any:
    # The second term restores what the sum rounded away.
    u = x + 1.0
    lost = where_greater(np.inf, u, (x - (u - 1.0)) / u, 0.0)
    return _log(u) + where_greater(u, 0.0, lost, 0.0)


@helper
def _expm1(x: Any) -> Any:
    below = simd.expm1(simd.magnitude(x) * -1.0)
    return where_greater(x, 0.0, below * _exp(x) * -1.0, below)


@helper
def _tanh(x: Any) -> Any:
    e = simd.expm1(simd.magnitude(x) * -2.0)
    return simd.copysign(e / (e + 2.0), x)


@helper
def _power(x: Any, exponent: Any) -> Any:
    """x ** exponent, for a number as the exponent."""
    size = abs(float(exponent))
    if size == 0.5:
        result = simd.sqrt(x)
    elif size < 2**31 and size == int(size):
        result, remaining = where_greater(x, x, x, 1.0), int(size)
        while remaining:
            if remaining & 1:
                result = result * x
            x = x * x
            remaining >>= 1
    else:
        return _exp(_log(x) * exponent)
    return 1.0 / result if exponent < 0 else result


@helper
def _or_nan(value: Any, a: Any) -> Any:
    """`value`, but NaN where `a` is."""
    return where_greater(fma(simd.magnitude(a), 1.0, 1.0), 0.0, value, a)


_UNARY: dict[tuple[object, ...], Callable[..., Any]] = {
    (np.exp, math.exp): lambda x: _exp(x),
    (np.expm1, math.expm1): lambda x: _expm1(x),
    (np.log, math.log): lambda x: _log(x),
    (np.log1p, math.log1p): lambda x: log1p(x),
    (np.tanh, math.tanh): lambda x: _tanh(x),
    (np.sqrt, math.sqrt): lambda x: simd.sqrt(x),
    (abs, np.abs, np.fabs, math.fabs): lambda x: simd.magnitude(x),
    (np.square,): lambda x: x * x,
    (operator.neg, np.negative): lambda x: x * -1.0,
    (operator.pos,): lambda x: x,
}
_BINARY: dict[tuple[object, ...], Callable[..., Any]] = {
    (min,): lambda x, y: minimum(y, x),
    (max,): lambda x, y: maximum(y, x),
    (np.minimum,): lambda x, y: _or_nan(minimum(x, y), x),
    (np.maximum,): lambda x, y: _or_nan(maximum(x, y), x),
    (operator.iadd,): lambda x, y: x + y,
    (operator.isub,): lambda x, y: x - y,
    (operator.imul,): lambda x, y: x * y,
    (operator.itruediv,): lambda x, y: x / y,
    (operator.pow, operator.ipow, pow, np.power, math.pow): lambda x, y: _power(x, y),
}


def _register(function: object, body: Callable[..., Any]) -> None:
    def unary(x: Any) -> Any:
        return body if isinstance(x, Vector) else None

    def binary(x: Any, y: Any) -> Any:
        real = all(isinstance(each, Vector | types.Float | types.Integer) for each in (x, y))
        return body if real and Vector in (type(x), type(y)) else None

    typer = unary if body.__code__.co_argcount == 1 else binary
    overload(function, jit_options=INLINE_OPTIONS, strict=False)(typer)


@cache
def overload_for_vectors() -> None:
    """Teach numba these functions. That waits until needed, since each slows all typing a bit."""
    for functions, body in (_UNARY | _BINARY).items():
        for function in functions:
            _register(function, body)
