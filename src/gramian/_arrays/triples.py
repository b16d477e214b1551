"""Arrays of numbers for compiled code, which may be whole numbers of three bytes each.

As multiples of a fitting unit, those are as exact as float32 in three quarters of the room. An
array of uint8 holds them, and any other array its own type. Offsets count numbers, and are not
checked. Reading may touch `SPARE_BYTES` past the last number.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gramian._arrays import simd

LARGEST_TRIPLE = 2**23 - 1
SPARE_BYTES = simd.VECTOR_BYTES


def _pointer(context: Any, builder: Any, array: Any, values: Any, target: Any) -> Any:
    data, offset = context.make_array(array)(context, builder, values[0]).data, values[1]
    if array.dtype == types.uint8:
        offset = builder.mul(offset, offset.type(3))
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


@intrinsic
def read_number(typer: Any, array: Any, offset: Any) -> Any:
    """One number, as float64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array.dtype != types.uint8:
            pointer = _pointer(context, builder, array, values, context.get_value_type(array.dtype))
            return context.cast(builder, builder.load(pointer), array.dtype, types.float64)
        word = builder.load(_pointer(context, builder, array, values, cgutils.int32_t), align=1)
        triple = builder.trunc(word, ir.IntType(24))
        return builder.sitofp(builder.sext(triple, word.type), ir.DoubleType())

    return types.float64(array, types.intp), lower


@intrinsic
def read_numbers(typer: Any, array: Any, offset: Any) -> Any:
    """A vector of float64."""
    vector = simd.Vector(types.float64)
    if array.dtype != types.uint8:
        return simd.loader(array, vector)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size, words = 4 * vector.lanes, ir.VectorType(cgutils.int32_t, vector.lanes)
        pointer = _pointer(context, builder, array, values, ir.VectorType(cgutils.int8_t, size))
        raw = builder.load(pointer, align=1)
        # Each triple goes to the top of a word, and shifting it down extends its sign.
        places = [3 * (at // 4) + max(at % 4 - 1, 0) for at in range(size)]
        spread = builder.shuffle_vector(raw, raw, ir.VectorType(cgutils.int32_t, size)(places))
        whole = builder.ashr(builder.bitcast(spread, words), words([8] * vector.lanes))
        return builder.sitofp(whole, context.get_value_type(vector))

    return vector(array, types.intp), lower


@intrinsic
def write_number(typer: Any, array: Any, offset: Any, number: Any) -> Any:
    """Store the nearest number that the array can hold. It must be within range."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array.dtype == types.uint8:
            # Adding this rounds to a whole number, and leaves it in the low bits.
            shifted = builder.fadd(values[2], ir.DoubleType()(1.5 * 2.0**52))
            value = builder.trunc(builder.bitcast(shifted, ir.IntType(64)), ir.IntType(24))
        else:
            value = context.cast(builder, values[2], types.float64, array.dtype)
        builder.store(value, _pointer(context, builder, array, values, value.type), 1)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.float64), lower
