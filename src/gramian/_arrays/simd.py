"""A vector type for compiled loops, so that they don't depend on the auto-vectoriser.

A `Vector` spans several machine registers, which gives each operation independent work to
overlap. LLVM splits it into whatever instructions the processor has. Vectors support `+ - * /`
with each other and with numbers, and the functions below, all from compiled code only.

Offsets count elements from the start of a C-contiguous array, and are not bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import chebyshev

from gramian._runtime import Array


def _vector_bytes() -> int:
    """Size vectors so that six accumulators and their operands fill the register file."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return 256 if "+avx512f" in features else 64


VECTOR_BYTES = _vector_bytes()
DOUBLE_LANES = VECTOR_BYTES // 8
MAX_LANES = VECTOR_BYTES // 4


def padded(count: int) -> int:
    """Round up to a whole number of vectors of either precision."""
    return -(-count // MAX_LANES) * MAX_LANES


def aligned_zeros(size: int, dtype: Any) -> Array:
    """Allocate zeros that start on a cache line, so that no load straddles two."""
    itemsize = np.dtype(dtype).itemsize
    spare = np.zeros(size + 64 // itemsize, dtype)
    start = -spare.__array_interface__["data"][0] % 64 // itemsize
    return spare[start : start + size]


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Cast a number to `target`, copying it into every lane if that is a vector."""
    if source == target:
        return value
    if not isinstance(target, Vector):
        return context.cast(builder, value, source, target)
    blank = ir.Constant(context.get_value_type(target), ir.Undefined)
    number = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(blank, number, cgutils.int32_t(0))
    zeros = ir.Constant(ir.VectorType(cgutils.int32_t, target.lanes), None)
    return builder.shuffle_vector(first, blank, zeros)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make numba's code generator from `emit(builder, *operands)`, on operands of one type."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            _convert(context, builder, value, source, signature.return_type)
            for value, source in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    return lower


def _common(*operands: Any) -> Any:
    """The vector type among the operands, or else the type of the first."""
    return next((each for each in operands if isinstance(each, Vector)), operands[0])


def lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    return _common(*operands)(*operands), _lowering(emit)


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    """Call an LLVM intrinsic whose result has the type of its operands."""
    kind = operands[0].type
    suffix = (
        f"v{kind.count}{kind.element.intrinsic_name}"
        if isinstance(kind, ir.VectorType)
        else kind.intrinsic_name
    )
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, operands)


def _register_operator(function: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        result = _common(left, right)
        return result if isinstance(result, Vector) else None

    type_callable(function)(lambda context: typer)
    lower = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """Point at `count` elements, given an array and an offset as the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), count)
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())


@intrinsic
def lanes(typer: Any, array: Any) -> Any:
    """The number of this array's elements in a vector."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def splat(typer: Any, array: Any, number: Any) -> Any:
    """A vector of this array's precision with `number` in every lane."""
    vector = Vector(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[1], number, vector)

    return vector(array, number), lower


@intrinsic
def element(typer: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that `array[i]` makes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return array.dtype(array, types.intp), lower


def loader(array: Any, vector: Vector) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature, values, vector.lanes), align=1)
        if array.dtype == vector.dtype:
            return loaded
        return builder.fpext(loaded, context.get_value_type(vector))

    return vector(array, types.intp), lower


@intrinsic
def load(typer: Any, array: Any, offset: Any) -> Any:
    return loader(array, Vector(array.dtype))


@intrinsic
def load_double(typer: Any, array: Any, offset: Any) -> Any:
    """Load `DOUBLE_LANES` elements of either precision as float64."""
    return loader(array, Vector(types.float64))


@intrinsic
def store(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.lanes), 1)

    return (types.void(array, types.intp, vector), lower) if vector.dtype == array.dtype else None


def _select(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@intrinsic
def fma(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c. This and the next five take plain numbers too."""
    return lanewise(lambda builder, *operands: _llvm(builder, "fmuladd", *operands), a, b, c)


@intrinsic
def magnitude(typer: Any, a: Any) -> Any:
    return lanewise(lambda builder, value: _llvm(builder, "fabs", value), a)


@intrinsic
def sqrt(typer: Any, a: Any) -> Any:
    return lanewise(lambda builder, value: _llvm(builder, "sqrt", value), a)


@intrinsic
def copysign(typer: Any, a: Any, b: Any) -> Any:
    return lanewise(lambda builder, *operands: _llvm(builder, "copysign", *operands), a, b)


@intrinsic
def minimum(typer: Any, a: Any, b: Any) -> Any:
    """The smaller value, or `b` where either is NaN."""
    return lanewise(_select("<"), a, b)


@intrinsic
def maximum(typer: Any, a: Any, b: Any) -> Any:
    """The larger value, or `b` where either is NaN."""
    return lanewise(_select(">"), a, b)


@intrinsic
def where_greater(typer: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a > b, and `no` in the others."""

    def emit(builder: Any, left: Any, right: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), *choices)

    return lanewise(emit, a, b, yes, no)


def _reduction(vector: Vector, combine: Callable[..., Any]) -> Any:
    """Fold the upper half of the lanes onto the lower until one is left."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while half := value.type.count // 2:
            mask = ir.VectorType(cgutils.int32_t, half)
            low, high = (
                builder.shuffle_vector(value, value, mask(list(range(start, start + half))))
                for start in (0, half)
            )
            value = combine(builder, low, high)
        return builder.extract_element(value, cgutils.int32_t(0))

    return vector.dtype(vector), lower


@intrinsic
def total(typer: Any, vector: Any) -> Any:
    return _reduction(vector, lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def largest(typer: Any, vector: Any) -> Any:
    return _reduction(vector, _select(">"))


@intrinsic
def smallest(typer: Any, vector: Any) -> Any:
    return _reduction(vector, _select("<"))


# ln 2 in two parts. The first is short enough for its product with any exponent to be exact.
_LN2 = {32: (0.693359375, -2.1219444005469057e-4), 64: (0.6931471803691238, 1.9082149292705877e-10)}
# Where the Taylor series on [-ln 2 / 2, ln 2 / 2] falls below half a unit in the last place.
_DEGREE = {32: 7, 64: 13}


def _exponential(vector: Vector, offset: float) -> Any:
    """Emit exp(x) + offset for x <= 0, as 2**n * exp(r) with x = n ln 2 + r."""
    bits = vector.dtype.bitwidth
    info = np.finfo(f"float{bits}")

    def emit(builder: Any, x: Any) -> Any:
        integers = ir.VectorType(ir.IntType(bits), vector.lanes)

        def constant(value: float, kind: Any = x.type) -> Any:
            return kind([value] * vector.lanes)

        # Adding this rounds to an integer and leaves n + bias in the low bits.
        rounder = constant(1.5 * 2.0**info.nmant + info.maxexp - 1)
        shifted = _llvm(builder, "fmuladd", x, constant(1 / math.log(2)), rounder)
        n = builder.fsub(shifted, rounder)
        r = x
        for part in _LN2[bits]:
            r = _llvm(builder, "fmuladd", n, constant(-part), r)
        series = constant(1 / math.factorial(_DEGREE[bits]))
        for power in range(_DEGREE[bits] - 1, 0, -1):
            series = _llvm(builder, "fmuladd", series, r, constant(1 / math.factorial(power)))
        exponent = builder.shl(builder.bitcast(shifted, integers), constant(info.nmant, integers))
        scale = builder.bitcast(exponent, x.type)
        if offset:
            base = builder.fadd(scale, constant(offset))
            value = _llvm(builder, "fmuladd", builder.fmul(series, r), scale, base)
        else:
            value = builder.fmul(_llvm(builder, "fmuladd", series, r, constant(1.0)), scale)
        underflows = builder.fcmp_ordered("<", x, constant(math.ceil(math.log(info.tiny))))
        return builder.select(underflows, constant(offset), value)

    return lanewise(emit, vector)


@intrinsic
def exp(typer: Any, x: Any) -> Any:
    """exp(x) for x <= 0. Results too small for a normal number are 0."""
    return _exponential(x, 0.0)


@intrinsic
def expm1(typer: Any, x: Any) -> Any:
    """exp(x) - 1 for x <= 0, accurate near 0."""
    return _exponential(x, -1.0)


def _power_of_two_series(degree: int) -> list[float]:
    """2**r on [−½, ½], from r**0 up. Chebyshev's polynomials fold Taylor's tail into its head."""
    taylor = np.array([math.log(2) ** k / math.factorial(k) for k in range(1, degree + 8)])
    halves = 0.5 ** np.arange(len(taylor))
    tail = chebyshev.poly2cheb(np.where(np.arange(len(taylor)) < degree, 0, taylor * halves))
    return [1.0, *(taylor[:degree] + chebyshev.cheb2poly(tail[:degree]) / halves[:degree]).tolist()]


@intrinsic
def powers_of_two(typer: Any, vectors: Any) -> Any:
    """2**x for each of a tuple of vectors, within four units in the last place, for x < 100.

    It takes half the time of `exp`, since the vectors' steps are interleaved and nothing is 0: the
    least result is 2**−80 in float32, whose products stay normal, and 2**−1021 in float64.
    """
    vector = vectors.dtype
    bits = vector.dtype.bitwidth
    degree, floor, n_digits = {32: (5, -80.0, 23), 64: (10, -1021.0, 52)}[bits]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = (
            context.get_value_type(vector),
            ir.VectorType(ir.IntType(bits), vector.lanes),
        )

        def each(operation: Callable[..., Any], *operands: Any) -> list[Any]:
            return [operation(*group) for group in zip(*operands, strict=True)]

        def constant(number: float, kind: Any = floats) -> list[Any]:
            return [kind([number] * vector.lanes)] * vectors.count

        def horner(coefficients: list[float], x: list[Any]) -> list[Any]:
            if len(coefficients) == 1:
                return constant(coefficients[0])
            return each(multiply_add, horner(coefficients[1:], x), x, constant(coefficients[0]))

        multiply_add = partial(_llvm, builder, "fmuladd")
        as_integers = partial(builder.bitcast, typ=integers)
        x = each(
            partial(_select(">"), builder),
            cgutils.unpack_tuple(builder, values[0]),
            constant(floor),
        )
        rounder = constant(1.5 * 2.0**n_digits)
        shifted = each(builder.fadd, x, rounder)
        r = each(builder.fsub, x, each(builder.fsub, shifted, rounder))
        series, square = _power_of_two_series(degree), each(builder.fmul, r, r)
        fraction = each(multiply_add, horner(series[1::2], square), r, horner(series[::2], square))
        exponent = each(builder.shl, each(as_integers, shifted), constant(n_digits, integers))
        patterns = each(builder.add, each(as_integers, fraction), exponent)
        return context.make_tuple(
            builder, vectors, each(partial(builder.bitcast, typ=floats), patterns)
        )

    return vectors(vectors), lower
