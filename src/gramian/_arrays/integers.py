"""The few machine operations that string kernels need beyond those of `simd`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gramian._arrays.simd import lanewise


@intrinsic
def add(typer: Any, a: Any, b: Any) -> Any:
    """a + b for vectors of integers."""
    return lanewise(lambda builder, left, right: builder.add(left, right), a, b)


@intrinsic
def excess(typer: Any, a: Any, b: Any) -> Any:
    """max(a - b, 0) for vectors of unsigned integers."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        larger = builder.select(builder.icmp_unsigned(">", left, right), left, right)
        return builder.sub(larger, right)

    return lanewise(emit, a, b)


@intrinsic
def at_least(typer: Any, a: Any, b: Any) -> Any:
    """max(a, b) for vectors of unsigned integers."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.icmp_unsigned(">", left, right), left, right)

    return lanewise(emit, a, b)


@intrinsic
def where_equal(typer: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where the floats a and b are equal, and `no` in the others."""

    def emit(builder: Any, left: Any, right: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", left, right), *choices)

    return lanewise(emit, a, b, yes, no)


@intrinsic
def count_bits(typer: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def subtract(typer: Any, a: Any, b: Any) -> Any:
    """a - b for vectors of integers."""
    return lanewise(lambda builder, left, right: builder.sub(left, right), a, b)


@intrinsic
def count_equal(typer: Any, counts: Any, a: Any, b: Any) -> Any:
    """`counts`, and 1 more in the lanes where the integers a and b are equal."""

    def emit(builder: Any, so_far: Any, left: Any, right: Any) -> Any:
        equal = builder.icmp_unsigned("==", left, right)
        return builder.sub(so_far, builder.sext(equal, so_far.type))

    return lanewise(emit, counts, a, b)


@intrinsic
def bits_above(typer: Any, array: Any, offset: Any, limit: Any) -> Any:
    """Which of the 64 unsigned integers from this offset on are above `limit`, as bits."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(context.get_value_type(array.dtype), 64)
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())
        first = builder.insert_element(kind(ir.Undefined), values[2], ir.IntType(32)(0))
        limits = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
        above = builder.icmp_unsigned(">", builder.load(address, align=1), limits)
        return builder.bitcast(above, ir.IntType(64))

    return types.uint64(array, types.intp, array.dtype), lower
