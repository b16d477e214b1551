"""The few machine operations that string kernels need beyond those of `simd`."""

from typing import Any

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
def at_most(typer: Any, a: Any, b: Any) -> Any:
    """min(a, b) for vectors of unsigned integers."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.icmp_unsigned("<", left, right), left, right)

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
