"""Powers of two for kernel sums, and vectors of as many float32 lanes as a tile has queries."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model
from numpy.polynomial import Polynomial

from gramian._arrays import DOUBLE_LANES, fma, simd
from gramian._runtime import helper
from gramian._solvers.density.distances import fitted, polynomial

# 2**x from -1/2 to 1/2: to rounding, and within a relative error.
PRECISE = (*fitted(Polynomial(np.cumprod(math.log(2) / np.arange(1, 20))), 10, -0.5, 0.5), 1.0)
ROUGH = fitted(np.exp2, 5, -0.5, 0.5)
ROUGH_ERROR = 1.2e-7


@intrinsic
def _to_exponent(typer: Any, x: Any) -> Any:
    bits, shift = x.dtype.bitwidth, np.finfo(str(x.dtype)).nmant

    def emit(builder: Any, value: Any) -> Any:
        integers = ir.VectorType(ir.IntType(bits), x.lanes)
        shifted = builder.shl(builder.bitcast(value, integers), integers([shift] * x.lanes))
        return builder.bitcast(shifted, value.type)

    return simd.lanewise(emit, x)


def rounder(dtype: Any, offset: int) -> float:
    """Adding this rounds to an integer n, with the exponent of 2^(n + offset) in the low bits."""
    info = np.finfo(dtype)
    return 1.5 * 2.0**info.nmant + info.maxexp - 1 + offset


@helper
def add_power(total: Any, factor: Any, x: Any, rate: float, series: Any, rounder: float) -> Any:
    """total + factor · 2^(rate · x + the rounder's offset). The power must be a normal number."""
    shifted = fma(x, rate, rounder)
    fraction = polynomial(series, fma(x, rate, rounder - shifted))
    return fma(fraction, _to_exponent(shifted) * factor, total)


class _Narrow(simd.Vector):
    def __init__(self) -> None:
        self.dtype, self.lanes = types.float32, DOUBLE_LANES
        types.Type.__init__(self, f"Narrow({self.lanes})")


@register_model(_Narrow)
class _NarrowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Narrow) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


@intrinsic
def narrow(typer: Any, vector: Any) -> Any:
    kind = ir.VectorType(ir.FloatType(), DOUBLE_LANES)
    return _Narrow()(vector), lambda context, builder, _, values: builder.fptrunc(*values, kind)


@intrinsic
def widen(typer: Any, vector: Any) -> Any:
    kind, wide = ir.VectorType(ir.DoubleType(), DOUBLE_LANES), simd.Vector(types.float64)
    return wide(vector), lambda context, builder, _, values: builder.fpext(*values, kind)


@intrinsic
def load_narrow(typer: Any, array: Any, offset: Any) -> Any:
    return simd.loader(array, _Narrow())
