"""Keys that depend on content alone, so that they agree across data sets and processes."""

import hashlib
from numbers import Rational, Real
from typing import Any

import numpy as np

from gramian._runtime import helper


def _spell(value: object) -> bytes:
    """Spell equal values alike (1, 1.0 and True), and values of different kinds differently."""
    if isinstance(value, np.generic):
        value = value.item()
    elif hasattr(value, "as_py"):  # One of Arrow's scalars.
        value = value.as_py()
    if isinstance(value, str):
        return b"s" + value.encode("utf-8", "surrogatepass")
    if isinstance(value, bytes):
        return b"b" + value
    if isinstance(value, Real):
        if isinstance(value, Rational) and value.denominator == 1:
            return b"i%d" % value.numerator
        number = float(value)
        return b"i%d" % number if number.is_integer() else b"f" + number.hex().encode()
    if isinstance(value, tuple):
        return b"t" + b"".join(b"%d:%b" % (len(part), part) for part in map(_spell, value))
    if isinstance(value, frozenset):
        return b"z" + _spell(tuple(sorted(map(_spell, value))))
    if type(value).__repr__ is object.__repr__ or type(value).__hash__ is None:
        raise TypeError(
            f"A value of type {type(value).__name__} can't serve as a label. "
            "Use a string, a number or a tuple of them."
        )
    return b"r" + repr(value).encode("utf-8", "surrogatepass")


def content_key(value: object) -> int:
    """A signed 64-bit hash of a label."""
    digest = hashlib.blake2b(_spell(value), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@helper
def mix(state: Any, value: Any) -> Any:
    """Fold an integer into a hash, for compiled code. The result is an int64; order matters.

    Saved models hold keys made by this function, so it must never change.
    """
    z = np.uint64(state) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(0xD1B54A32D192ED03)
    z = (z ^ (z >> np.uint64(32))) + np.uint64(value) * np.uint64(0xD6E8FEB86659FD93)
    # The finaliser of SplitMix64.
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))
