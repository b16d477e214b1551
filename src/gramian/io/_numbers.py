"""Decimal numbers from bytes, in compiled code, rounded exactly as Python's `float` does."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from gramian._arrays import element
from gramian._runtime import Array, helper

_LOWEST, _HIGHEST = -330, 308
_EXACT_TENS = np.array([float(10**k) for k in range(23)])
_ZERO, _PLUS, _MINUS, _POINT, _E = b"0+-.e"


@cache
def powers_of_ten() -> Array:
    """The leading 64 bits of each power, rounded down, and its binary exponent plus 2048."""
    table = []
    for power in range(_LOWEST, _HIGHEST + 1):
        scaled = (10 ** max(power, 0) << 2048) // 10 ** max(-power, 0)
        table += [scaled >> (scaled.bit_length() - 64), scaled.bit_length() - 1]
    return np.array(table, np.uint64)


@intrinsic
def _high_product(typer: Any, a: Any, b: Any) -> Any:
    """The upper half of a 128-bit product."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), lower


@intrinsic
def _from_bits(typer: Any, bits: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.DoubleType())

    return types.float64(types.int64), lower


@helper
def digit(text: Array, at: int) -> Any:
    """The digit's value, or more than 9 for any other byte."""
    return np.uint64(np.int64(element(text, at)) - _ZERO)


@helper
def _scaled(digits: Any, power: int, doubt: int, tens: Array) -> float:
    """digits·10^power, or NaN unless its rounding is certain (after Lemire, SPE 2021).

    The product's leading 64 bits are computed less than `doubt` units too low.
    """
    if not _LOWEST <= power <= _HIGHEST:
        return np.nan
    zeros = leading_zeros(digits)
    high = _high_product(digits << zeros, element(tens, 2 * (power - _LOWEST)))
    spare = 10 + np.int64(high >> np.uint64(63))
    rest, half = np.int64(high) & ((1 << spare) - 1), 1 << (spare - 1)
    exponent = np.int64(element(tens, 2 * (power - _LOWEST) + 1)) - np.int64(zeros) + spare - 972
    if half - doubt <= rest <= half or not 0 < exponent < 2046:
        return np.nan
    # The mantissa's leading bit adds one to the exponent, and a carry out of it another.
    return _from_bits(((exponent - 1) << 52) + np.int64(high >> np.uint64(spare)) + (rest > half))


@helper
def parse_float(text: Array, at: int, tens: Array) -> tuple[float, int]:
    """The number that starts here, and where it ends. The text must go on after it.

    The number is NaN where only Python can tell: near a tie, at the ends of the range, or for
    what is no plain decimal.
    """
    sign = element(text, at)
    at += (sign == _MINUS) | (sign == _PLUS)
    start, digits, power, doubt = at, np.uint64(0), 0, 2
    ten, room = np.uint64(10), np.uint64(10**18)
    while digit(text, at) < ten:
        if digits < room:
            digits = digits * ten + digit(text, at)
        else:
            power, doubt = power + 1, 24
        at += 1
    if element(text, at) == _POINT:
        at, start = at + 1, start + 1
        while digit(text, at) < ten:
            if digits < room:
                digits, power = digits * ten + digit(text, at), power - 1
            else:
                doubt = 24
            at += 1
    if at == start:
        return np.nan, at
    if element(text, at) | 32 == _E:
        direction = element(text, at + 1)
        at += 1 + ((direction == _MINUS) | (direction == _PLUS))
        start, exponent = at, 0
        while at < start + 6 and digit(text, at) < ten:
            exponent = 10 * exponent + element(text, at) - _ZERO
            at += 1
        if at == start:
            return np.nan, at
        power += -exponent if direction == _MINUS else exponent
    if digits == 0:
        number = 0.0
    elif digits <= np.uint64(1 << 53) and -22 <= power <= 22:
        # Both operands are exact, so the one rounding is right (Clinger, PLDI 1990).
        number = float(np.int64(digits))
        number = number / _EXACT_TENS[-power] if power < 0 else number * _EXACT_TENS[power]
    else:
        number = _scaled(digits, power, doubt, tens)
    return (-number if sign == _MINUS else number), at
