"""Labels that come in parts, each with its own type."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gramian._runtime import Array

# From here on, a float may stand for several integers.
EXACT = 2.0**53


def join_labels(parts: Sequence[Array]) -> Array:
    """Concatenate, and keep large integers exact where NumPy would turn them into floats."""
    joined = np.concatenate(parts)
    if joined.dtype.kind != "f" or all(part.dtype.kind == "f" for part in parts):
        return joined
    if abs(joined).max(initial=0) >= EXACT and not (joined % 1).any():
        whole = [int(label) for part in parts for label in part.tolist()]
        with suppress(OverflowError):
            return np.array(whole, np.int64 if max(whole) < 2**63 else np.uint64)
    return joined


def join_classes(parts: Sequence[Array]) -> Array:
    """`join_labels` for classes, which must neither merge nor change."""
    if len({isinstance(part[0], str) for part in parts if len(part)}) > 1:
        raise ValueError("The labels mix strings and numbers. Give them all one type.")
    joined = join_labels(parts)
    if joined.dtype.kind == "f" and any(
        part.dtype.kind in "iu" and abs(part.astype(float)).max() >= EXACT for part in parts
    ):
        raise ValueError("No 64-bit type holds all the labels exactly. Give them as text.")
    return joined
