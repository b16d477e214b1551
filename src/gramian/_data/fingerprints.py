"""RDKit's fingerprints as rows of a matrix. They are known by their methods, without an import."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._arrays import offsets_of

# SciPy's limit, which the keys of an unfolded fingerprint may pass.
_MOST_COLUMNS = 2**63 - 1


def is_fingerprint(value: object) -> bool:
    return hasattr(type(value), "GetOnBits") or hasattr(type(value), "GetNonzeroElements")


def _is_explicit(value: object) -> bool:
    """Whether this is the one kind that stores its zeros. `SparseBitVect` has all its methods."""
    return type(value).__name__ == "ExplicitBitVect"


def _length(row: Any, position: int) -> int:
    if is_fingerprint(row):
        length = row.GetLength() if hasattr(row, "GetLength") else row.GetNumBits()
        return min(length, _MOST_COLUMNS)
    if not (shape := np.shape(row)) or shape[:-1] not in ((), (1,)):
        raise ValueError(
            f"Sample {position} is neither a fingerprint nor a row of numbers: {row!r:.80}"
        )
    return shape[-1]


def _entries(row: Any) -> dict[int, Any]:
    if hasattr(row, "GetNonzeroElements"):
        return row.GetNonzeroElements()
    if is_fingerprint(row):
        # RDKit hands these out as signed 32-bit integers.
        return {key & 0xFFFFFFFF: 1 for key in row.GetOnBits()}
    if not sp.issparse(row):
        row = np.asarray(row, np.float64).ravel()
        keys = np.flatnonzero(row)
        return dict(zip(keys.tolist(), row[keys].tolist(), strict=True))
    if not (row := row.tocsr()).has_canonical_format:
        (row := row.copy()).sum_duplicates()
    return dict(zip(row.indices.tolist(), row.data.tolist(), strict=True))


def stacked(rows: Sequence[Any]) -> Any:
    """Fingerprints, among which may be dense or sparse rows, as a bool array or a CSR array."""
    lengths = [_length(row, position) for position, row in enumerate(rows)]
    width = lengths[0]
    for position, length in enumerate(lengths):
        if length != width:
            raise ValueError(
                f"Sample {position} has the length {length:,}, and sample 0 has {width:,}. "
                "Make all fingerprints with the same generator and method."
            )
    if all(map(_is_explicit, rows)):
        text = bytearray()
        for row in rows:
            text += row.ToBitString().encode()
        digits = np.frombuffer(text, np.uint8).reshape(len(rows), width)
        digits &= 1
        return digits.view(bool)

    entries = list(map(_entries, rows))
    offsets = offsets_of(list(map(len, entries)))
    keys = np.fromiter(chain.from_iterable(entries), np.uint64, offsets[-1])
    values = np.fromiter(chain.from_iterable(map(dict.values, entries)), np.float64, offsets[-1])
    # Saved models hold these columns, so the hash must never change.
    beyond = keys >= width
    keys[beyond] = (keys[beyond] * 0x9E3779B97F4A7C15 + 0xD1B54A32D192ED03) % width
    matrix = sp.csr_array((values, keys.view(np.int64), offsets), (len(rows), width))
    matrix.sum_duplicates()
    return matrix


def plain_row(fingerprint: object) -> Any:
    """What a model keeps of one fingerprint: a bool vector, or a sparse matrix of one row."""
    row = stacked([fingerprint])
    return row if sp.issparse(row) else row[0]
