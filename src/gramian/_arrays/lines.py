"""Cache lines, for compiled loops that jump about in large arrays.

A line of float64 values is a `simd` vector like any other, but often a narrower one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from gramian._arrays import simd

LINE = 8


class _Line(simd.Vector):
    def __init__(self) -> None:
        self.dtype, self.lanes = types.float64, LINE
        types.Type.__init__(self, "Line")


@register_model(_Line)
class _LineModel(models.PrimitiveModel):
    def __init__(self, manager: Any, line: _Line) -> None:
        super().__init__(manager, line, ir.VectorType(ir.DoubleType(), LINE))


@intrinsic
def load_line(typer: Any, array: Any, offset: Any) -> Any:
    return simd.loader(array, _Line())


@intrinsic
def zero_line(typer: Any) -> Any:
    return _Line()(), lambda context, *_: ir.Constant(context.get_value_type(_Line()), None)


@intrinsic
def prefetch(typer: Any, array: Any, offset: Any) -> Any:
    """Start loading the element at this offset into the cache. No offset can fault."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the cache, as data.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(array, offset), lower


@intrinsic
def transpose_square(typer: Any, x: Any, at: Any, step: Any, out: Any, to: Any, stride: Any) -> Any:
    """Transpose the LINE lines of x that start at `at`, `step` apart, into those of `out`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def addresses(kind: Any, array: Any, start: Any, apart: Any) -> list[Any]:
            data = context.make_array(kind)(context, builder, array).data
            offsets = [builder.add(start, builder.mul(apart, apart.type(k))) for k in range(LINE)]
            pointer = context.get_value_type(_Line()).as_pointer()
            return [builder.bitcast(builder.gep(data, [offset]), pointer) for offset in offsets]

        lines = [builder.load(address, align=1) for address in addresses(x, *values[:3])]
        half, mask = LINE // 2, ir.VectorType(cgutils.int32_t, LINE)
        zips = [mask([low + k // 2 + k % 2 * LINE for k in range(LINE)]) for low in (0, half)]
        # Each perfect shuffle moves one bit of the row's number into the column's.
        for _ in range(half.bit_length()):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in zips]
        for line, address in zip(lines, addresses(out, *values[3:]), strict=True):
            builder.store(line, address, 1)
        return context.get_dummy_value()

    return types.none(x, types.intp, types.intp, out, types.intp, types.intp), lower
