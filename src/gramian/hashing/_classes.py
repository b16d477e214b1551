"""Where a feature keeps its weights for many classes: h(i, j) = h(i) + π_i(j).

Saved models depend on these permutations, so they must never change.
"""

from functools import lru_cache

import numpy as np

from gramian._core.jit import Array

N_KEYS = 256
_N_ROUNDS = 6


def _encipher(values: Array, keys: Array, half: int) -> Array:
    """A Feistel network on numbers of 2 * half bits."""
    left, right = values >> half, values & (1 << half) - 1
    for step in range(_N_ROUNDS):
        noise = (keys * _N_ROUNDS + step + 1 << 32 | right) * 0x9E3779B97F4A7C15
        noise = (noise ^ noise >> 29) * 0xBF58476D1CE4E5B9
        left, right = right, left ^ noise >> 64 - half
    return left << half | right


@lru_cache(4)
def permutations(n_outputs: int) -> Array:
    """π for each of the keys that a feature's hash can choose, as rows of int32.

    Looking one up is quicker than running the network for each feature and class.
    """
    half = max(((n_outputs - 1).bit_length() + 1) // 2, 1)
    keys, values = np.indices((N_KEYS, n_outputs), np.uint64)
    outside = np.ones(values.shape, bool)
    # Enciphering again until a value is in range keeps the map one to one.
    while outside.any():
        values[outside] = _encipher(values[outside], keys[outside], half)
        outside = values >= n_outputs
    return values.astype(np.int32)
