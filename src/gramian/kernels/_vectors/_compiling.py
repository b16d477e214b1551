"""Compiling a user's function of one number again, to run on many numbers at once.

Nothing here is kept on disk: the cached loops see only the address of what is compiled.
"""

from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, is_jitted
from numba.np.ufunc.dufunc import DUFunc

from gramian._arrays import overload_for_vectors, simd
from gramian._runtime import Array, helper

_N_KEPT = 256


def source_of(function: object) -> FunctionType | None:
    """The Python function behind `numba.njit` or `numba.vectorize`."""
    compiled = is_jitted(function) or isinstance(function, DUFunc)
    return getattr(function, "__wrapped__", None) if compiled else None


def _inlined(source: FunctionType, callers: tuple[FunctionType, ...] = ()) -> Callable[..., Any]:
    """Compile copies of it and of what it calls, so that our types stay out of the user's cache."""
    names, callers = dict(source.__globals__), (*callers, source)
    for name in source.__code__.co_names:
        if (callee := source_of(names.get(name))) and callee not in callers:
            names[name] = _inlined(callee, callers)
    copy = FunctionType(source.__code__, names, None, source.__defaults__, source.__closure__)
    return helper(copy)


def _reader(count: int) -> Any:
    @intrinsic
    def read(typer: Any, pointer: Any) -> Any:
        kind = types.UniTuple(types.float64, count) if count else types.Tuple(())

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            target = context.get_value_type(kind).as_pointer()
            return builder.load(builder.bitcast(values[0], target), align=8)

        return kind(pointer), lower

    return read


@lru_cache(_N_KEPT)
def tile_function(source: FunctionType, count: int, root: bool, dtype: np.dtype) -> CFunc | None:
    """What the link `CALL` calls, or None if the function can't run on vectors.

    The function takes a sum, or its root, and then `count` floats.
    """
    overload_for_vectors()
    function, read = _inlined(source), _reader(count)

    @helper
    def apply(parameters: Any, tile: Array, width: int) -> None:
        arguments, step = read(parameters), simd.lanes(tile)
        for row in range(tile.shape[0]):
            start = row * tile.shape[1]
            for at in range(start, start + width, step):
                s = simd.load(tile, at)
                simd.store(tile, at, function(simd.sqrt(s) if root else s, *arguments))
            # Padding has weight 0, but must stay finite.
            for at in range(width, -(-width // step) * step):
                tile[row, at] = 0.0

    def link(parameters: Any, values: Any, stride: int, height: int, width: int) -> None:
        tile = numba.carray(values, (height, stride))
        try:
            apply(parameters, tile, width)
        except Exception:
            # No exception can pass through a C function, and NaN is refused.
            for row in range(height):
                tile[row, 0] = np.nan

    pointers = types.CPointer(types.float64), types.CPointer(numba.from_dtype(dtype))
    try:
        return numba.cfunc(types.void(*pointers, *[types.intp] * 3), error_model="numpy")(link)
    except Exception:
        # Whatever is wrong with the function itself shows when it is compiled for numbers.
        return None


@lru_cache(_N_KEPT)
def scalar_loop(source: FunctionType, kinds: tuple[types.Type, ...]) -> Callable[..., Array] | None:
    """`loop(values, *arguments)`, which maps in place, or None if it can't run on one number."""
    function = _inlined(source)

    @numba.njit(nogil=True, error_model="numpy")
    def loop(values: Array, *arguments: object) -> Array:
        for at in range(values.size):
            values[at] = function(np.float64(values[at]), *arguments)
        return values

    try:
        loop.compile((types.float64[::1], types.StarArgTuple.from_types(kinds)))
    except numba.core.errors.NumbaError:
        return None
    return loop
