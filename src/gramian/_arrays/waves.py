"""Cosines and sines of many angles at once."""

import math

import numpy as np

from gramian._arrays import simd
from gramian._arrays.simd import fma, maximum, minimum
from gramian._runtime import Array, jit


def _constants(dtype: type, n_terms: int) -> tuple[Array, float]:
    """The interleaved Taylor series of cos(πr) and sin(πr), and an addend that rounds to whole."""
    series = [(-1) ** (k // 2) * math.pi**k / math.factorial(k) for k in range(2 * n_terms)]
    return np.array(series, dtype), 1.5 * 2.0 ** np.finfo(dtype).nmant


# For |r| <= 1/2, so many terms reach the last place.
_CONSTANTS = {4: _constants(np.float32, 7), 8: _constants(np.float64, 11)}


def cos_sin(turns: Array, width: int, amplitude: float, out: Array) -> None:
    """Fill each row of `out` with `width` values amplitude * cos(2π turns), and then the sines.

    As many sines are written as there is room for. Both arrays are C-contiguous and of one
    precision, and the rows of `turns` are padded to whole vectors.
    """
    _cos_sin(turns, width, amplitude, *_CONSTANTS[out.itemsize], out)


@jit
def _cos_sin(
    turns: Array, width: int, amplitude: float, series: Array, rounder: float, out: Array
) -> None:
    lanes = simd.lanes(out)
    n_sines = out.shape[1] - width
    spare = np.empty(2 * lanes, out.dtype)
    for row in range(out.shape[0]):
        for at in range(0, width, lanes):
            t = simd.load(turns, row * turns.shape[1] + at)
            # Removing whole turns is exact. The bounds matter only where t has no fraction left.
            r = minimum(maximum(t - ((t + rounder) - rounder), -0.5), 0.5)
            square = r * r
            # These are the cosine and sine of half the angle, whose series are much shorter.
            c = simd.splat(out, series[series.size - 2])
            s = simd.splat(out, series[series.size - 1])
            for power in range(series.size - 4, -1, -2):
                c = fma(c, square, simd.element(series, power))
                s = fma(s, square, simd.element(series, power + 1))
            s = s * r
            doubled = s * (2 * amplitude)
            cosine, sine = amplitude - doubled * s, doubled * c
            if at + lanes <= n_sines:
                simd.store(out, row * out.shape[1] + at, cosine)
                simd.store(out, row * out.shape[1] + width + at, sine)
            else:
                simd.store(spare, 0, cosine)
                simd.store(spare, lanes, sine)
                for j in range(min(lanes, width - at)):
                    out[row, at + j] = spare[j]
                for j in range(min(lanes, n_sines - at)):
                    out[row, width + at + j] = spare[lanes + j]
