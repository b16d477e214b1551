"""How every inner loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted
from numpy.typing import NDArray

from gramian._runtime.machine_code import MachineCode

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model drops the test for zero that would otherwise guard each division.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINE_OPTIONS = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}


def jit(function: Function) -> Function:
    """Compile on first use, free of the GIL, and keep the machine code on disk if possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    if is_jitted(compiled):
        compiled._cache = MachineCode(function)  # noqa: SLF001 - numba has no public hook
    return compiled


def borrowing(function: Function) -> Function:
    """Like `jit`, for a function that neither allocates nor returns an array.

    numba counts a reference for each array passed to a helper, and can't remove the counting from
    a loop with many branches. Those atomic steps can take longer than the loop's own work.
    """
    compiled: Any = jit(function)
    if is_jitted(compiled):
        compiled.targetoptions["_nrt"] = False
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is inlined into its callers."""
    return numba.njit(**INLINE_OPTIONS)(function)
