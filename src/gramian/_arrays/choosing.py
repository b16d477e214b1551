"""Random numbers and partial sorting for compiled loops. NumPy's take seconds to compile."""

import numpy as np

from gramian._arrays.simd import element
from gramian._runtime import Array, borrowing, helper


@helper
def scrambled(number: int, seed: int) -> float:
    """A share from 0 to 1 that looks random."""
    bits = np.uint64((number + 1) * 0x1E3779B97F4A7C15 + seed * 0x2545F4914F6CDD1D)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x2545F4914F6CDD1D)
    return np.int64(bits >> np.uint64(40)) * 2.0**-24


@borrowing
def partition(keys: Array, order: Array, low: int, high: int, cut: int) -> None:
    """Rearrange both from `low` to `high`, so that no key before `cut` exceeds a later one."""
    high -= 1
    while low < high:
        pivot = keys[low + int(scrambled(low, high) * (high - low))]
        # Two passes without branches are quicker than one with them. The second gathers ties.
        less = equal = low
        for at in range(low, high + 1):
            key, a, b = element(keys, at), np.uintp(at), np.uintp(less)
            keys[a], keys[b], order[a], order[b] = keys[b], key, order[b], order[a]
            less += key < pivot
        if cut <= less:
            high = less - 1 if cut < less else low
            continue
        equal = less
        for at in range(less, high + 1):
            if not element(keys, at) > pivot:
                keys[at], keys[equal] = keys[equal], keys[at]
                order[at], order[equal] = order[equal], order[at]
                equal += 1
        low = equal if cut > equal else high
