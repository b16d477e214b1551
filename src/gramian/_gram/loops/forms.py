"""The form that most kernels on vectors share: link(Σ_k term(x_k, y_k)).

A term is a type, so a loop is compiled for just the terms in use. A link is applied to a whole
tile at once, so it is chosen at run time and one compiled function serves them all.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from gramian._arrays import fma, log1p, magnitude, maximum, minimum, simd
from gramian._runtime import INLINE_OPTIONS, Array, jit


class Dot(NamedTuple):
    """x y"""


class Smaller(NamedTuple):
    """min(x, y), for x, y >= 0"""


class Squared(NamedTuple):
    """(x - y)²"""


class Absolute(NamedTuple):
    """|x - y|"""


class ChiSquared(NamedTuple):
    """(x - y)² / (x + y), for x, y >= 0"""


Term = Dot | Smaller | Squared | Absolute | ChiSquared
DISTANCES = (Squared, Absolute, ChiSquared)
_TINY = float(np.finfo(np.float64).tiny)

_TERMS: dict[type, Callable[..., Any]] = {
    Dot: lambda term, total, x, y: fma(x, y, total),
    Smaller: lambda term, total, x, y: total + minimum(x, y),
    Squared: lambda term, total, x, y: fma(y - x, y - x, total),
    Absolute: lambda term, total, x, y: total + magnitude(y - x),
    ChiSquared: lambda term, total, x, y: total + (y - x) * ((y - x) / maximum(x + y, _TINY)),
}
# A distance between sparse rows is their two distances from 0, less twice these overlaps, each of
# which is 0 unless both x and y are stored.
_OVERLAPS: dict[type, Callable[..., Any]] = {
    Dot: lambda term, total, x, y: fma(x, y, total),
    Smaller: lambda term, total, x, y: total + minimum(x, y),
    Squared: lambda term, total, x, y: fma(x, y, total),
    Absolute: lambda term, total, x, y: (
        total + maximum(minimum(x, y), 0.0) - minimum(maximum(x, y), 0.0)
    ),
    ChiSquared: lambda term, total, x, y: total + (x + x) * (y / maximum(x + y, _TINY)),
}


def _by_term(name: str, table: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Make a function for compiled code that runs the entry of `table` for its first argument."""
    # numba names machine code after its function, and cached code is linked by that name.
    for kind, function in table.items():
        function.__qualname__ = f"{name}_{kind.__name__}"

    def add(term: Term, total: Any, x: Any, y: Any) -> Any:
        raise TypeError("This function exists in compiled code only.")

    overload(add, jit_options=INLINE_OPTIONS)(lambda term, total, x, y: table[term.instance_class])
    return add


add_term = _by_term("add_term", _TERMS)
add_overlap = _by_term("add_overlap", _OVERLAPS)

# Links, as functions of the sum s, with parameters a, b, c, ...
IDENTITY = 0
DECAY = 1  # exp(-a s)
MATERN = 2  # (1 + b t + c t²) exp(-t), where t = a √s
POWER = 3  # (a s + b)^c, for a whole number c
TANH = 4  # tanh(a s + b)
SERIES = 5  # a + b s + c s² + ...
CALL = 6  # a's bits are the address of a C function of (&b, tile, stride, height, width)
RATIONAL = 7  # (1 + b a² s)^-c


class Form(NamedTuple):
    """A term and a link. `finish` is an optional last step in NumPy, for rarer functions."""

    term: Term
    link: int = IDENTITY
    parameters: Array = np.zeros(1)
    finish: Callable[[Array], Array] | None = None


@intrinsic
def _call(typer: Any, parameters: Any, values: Any, stride: Any, height: Any, width: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> None:
        first = context.make_array(parameters)(context, builder, given[0]).data
        tile = context.make_array(values)(context, builder, given[1]).data
        arguments = [builder.gep(first, [ir.IntType(32)(1)]), tile, *given[2:]]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        address = builder.load(builder.bitcast(first, given[2].type.as_pointer()))
        builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)

    return types.void(parameters, values, types.intp, types.intp, types.intp), lower


@jit
def apply_link(link: int, parameters: Array, values: Array, height: int, width: int) -> None:
    """Map `values[:height, :width]` in place, running on to the end of each row's last vector."""
    if link == CALL:
        _call(parameters, values, values.shape[1], height, width)
        return
    step = simd.lanes(values)
    a = parameters[0]
    for row in range(height if link != IDENTITY else 0):
        start = row * values.shape[1]
        if link == DECAY:
            for at in range(start, start + width, step):
                simd.store(values, at, simd.exp(simd.load(values, at) * -a))
            continue
        for at in range(start, start + width, step):
            s = simd.load(values, at)
            if link == MATERN:
                # The cap keeps the polynomial finite where the exponential is already 0.
                t = minimum(1e4, simd.sqrt(s) * a)
                result = fma(fma(t, parameters[2], parameters[1]), t, 1.0) * simd.exp(0.0 - t)
            elif link == POWER:
                base = fma(s, a, parameters[1])
                result = simd.splat(values, 1.0)
                remaining = int(parameters[2])
                while remaining:
                    if remaining & 1:
                        result = result * base
                    base = base * base
                    remaining >>= 1
            elif link == RATIONAL:
                result = simd.exp(log1p(s * a * (a * parameters[1])) * -parameters[2])
            elif link == TANH:
                t = fma(s, a, parameters[1])
                e = simd.expm1(magnitude(t) * -2.0)
                result = simd.copysign(e / (e + 2.0), t)
            else:
                result = simd.splat(values, parameters[parameters.size - 1])
                for power in range(parameters.size - 2, -1, -1):
                    result = fma(result, s, parameters[power])
            simd.store(values, at, result)
