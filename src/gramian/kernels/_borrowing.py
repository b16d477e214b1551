"""Compiling a loop without reference counts."""

from typing import Any

from gramian._core.jit import Function, jit


def borrowing(function: Function) -> Function:
    """Like `jit`, for a function that neither allocates nor returns an array.

    numba counts a reference for each array passed to a helper, and can't remove the counting from
    a loop with many branches. Those atomic steps can take longer than the loop's own work.
    """
    compiled: Any = jit(function)
    if hasattr(compiled, "targetoptions"):
        compiled.targetoptions["_nrt"] = False
    return compiled
