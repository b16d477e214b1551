"""Where a feature keeps its weights for many classes: h(i, j) = h(i) + π_i(j).

Saved models depend on these permutations, so they must never change.
"""

from functools import lru_cache

import numpy as np

from gramian._runtime import Array
from gramian._solvers.linear import N_KEYS, Table

# With many classes a feature's hash is this long, so that its low bits can choose π.
_CODE_BITS = 30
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
def permutations(n_machines: int) -> Array:
    """π for each of the keys that a feature's hash can choose, as rows of int32.

    Looking one up is quicker than running the network for each feature and class.
    """
    half = max(((n_machines - 1).bit_length() + 1) // 2, 1)
    keys, values = np.indices((N_KEYS, n_machines), np.uint64)
    outside = np.ones(values.shape, bool)
    # Enciphering again until a value is in range keeps the map one to one.
    while outside.any():
        values[outside] = _encipher(values[outside], keys[outside], half)
        outside = values >= n_machines
    return values.astype(np.int32)


def count_machines(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def code_bits(n_bits: int, n_machines: int) -> int:
    """How many bits of each feature's hash the rows need."""
    return n_bits if n_machines == 1 else _CODE_BITS


def table_of(weights: Array, intercepts: Array) -> Table:
    n_bits, n_machines = len(weights).bit_length() - 1, len(intercepts)
    shift = code_bits(n_bits, n_machines) - n_bits
    return Table(np.asarray(weights), np.asarray(intercepts), permutations(n_machines), shift)
