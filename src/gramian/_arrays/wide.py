"""Non-negative numbers beyond the range of float64, for compiled code.

A wide number is kept in a complex one: it stands for `real * 2**(256 * imag)`. That is several
times quicker than adding logarithms. `plus` and `times` take two wide numbers or two floats, so
that one loop serves both. A float of moderate size may stand for a wide number on the right.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from gramian._runtime import INLINE_OPTIONS, Array, helper

ZERO = complex(0, -np.inf)
ONE = complex(1, 0)

_UNIT = 2.0**256
_LOG_UNIT = float(np.log(_UNIT))
_LARGEST = 2.0**128


def from_logs(logs: Array) -> Array:
    """The wide numbers with these finite logarithms."""
    exponents = np.round(logs / _LOG_UNIT)
    return np.exp(logs - exponents * _LOG_UNIT) + 1j * exponents


def from_floats(numbers: Array) -> Array:
    return np.where(numbers > 0, from_logs(np.log(np.where(numbers > 0, numbers, 1))), ZERO)


def to_logs(numbers: Array) -> Array:
    """The logarithms of wide numbers or floats."""
    with np.errstate(divide="ignore"):
        return np.log(numbers.real) + numbers.imag * _LOG_UNIT


@helper
def _balanced(mantissa: float, exponent: float) -> complex:
    if mantissa > _LARGEST:
        return complex(mantissa * (1 / _UNIT), exponent + 1)
    if mantissa < 1 / _LARGEST:
        return complex(mantissa * _UNIT, exponent - 1)
    return complex(mantissa, exponent)


def plus(a: Any, b: Any) -> Any:
    raise TypeError("This function exists in compiled code only.")


def times(a: Any, b: Any) -> Any:
    raise TypeError("This function exists in compiled code only.")


def _wide_plus(a, b):  # type: ignore[no-untyped-def]
    if a.imag == b.imag:
        return _balanced(a.real + b.real, a.imag)
    if a.imag < b.imag:
        a, b = b, a
    return _balanced(a.real + b.real * (1 / _UNIT), a.imag) if a.imag == b.imag + 1 else a


@overload(plus, jit_options=INLINE_OPTIONS)
def _plus(a, b):  # type: ignore[no-untyped-def]
    return _wide_plus if isinstance(a, types.Complex) else lambda a, b: a + b


@overload(times, jit_options=INLINE_OPTIONS)
def _times(a, b):  # type: ignore[no-untyped-def]
    if isinstance(a, types.Complex):
        return lambda a, b: _balanced(a.real * b.real, a.imag + b.imag)
    return lambda a, b: a * b
