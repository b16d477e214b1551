"""The encoding of rows under k = s / (|x| + |y| − s), where s is their overlap.

Rows of 0 and 1 are packed, and s is a population count. Others take the loops of `Vectors`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from gramian._arrays import Ids, add, count_bits, element, simd
from gramian._gram import Encoding, Fill, Form, Term, Vectors, check_same_width
from gramian._runtime import Array, helper, jit

# So many packed fingerprints of the usual length stay in the second-level cache.
_TILE_COLUMNS = 1024
# Entries to examine at a time, which bounds the temporary arrays.
_CHUNK = 1 << 18
# A stored entry takes the room of 128 bits, and rows of up to 4,096 bits are small in any case.
_BITS_PER_ENTRY, _SHORT_ROW = 128, 4096


@dataclass(frozen=True, eq=False)
class Overlaps(Encoding):
    """`data` is bytes of packed bits, or `Vectors`. `sizes` holds each row's own overlap."""

    kernel: object
    term: Term
    data: Array | Vectors
    sizes: Array
    width: int
    cost: float

    bounded = True

    @classmethod
    def of(cls, kernel: object, term: Term, matrix: Any) -> Self:
        """Encode an array of any real type, or a canonical CSR matrix."""
        n_rows, width = matrix.shape
        if (bits := _packed(matrix)) is None:
            rows = _vectors(kernel, term, matrix)
            return cls(kernel, term, rows, rows.diag(), width, rows.cost + 0.5)
        sizes = np.bitwise_count(bits).sum(axis=1, dtype=np.uint32).astype(np.float64)
        cost = 1 + 0.02 * np.count_nonzero(bits) / max(n_rows, 1)
        return cls(kernel, term, bits, sizes, width, cost)

    @property
    def fewest_columns(self) -> int:
        return self.data.fewest_columns if isinstance(self.data, Vectors) else _TILE_COLUMNS // 2

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, ids: Ids) -> Self:
        data = self.data
        some = data.take(ids) if isinstance(data, Vectors) else np.ascontiguousarray(data[ids])
        return replace(self, data=some, sizes=np.ascontiguousarray(self.sizes[ids]))

    def diag(self) -> Array:
        return np.sign(self.sizes)

    def vectors(self) -> Vectors:
        if isinstance(self.data, Vectors):
            return self.data
        rows = np.unpackbits(self.data, axis=1, count=self.width, bitorder="little")
        return _vectors(self.kernel, self.term, rows)

    def index(self) -> Fill:
        # Which of the two is needed depends on the rows too: bits may meet counts.
        panels: Callable[[], Array] = cache(partial(_panels, self.data))
        overlaps: Callable[[], Fill] = cache(lambda: self.vectors().index())
        # Making the likely one now keeps each thread from making its own.
        (overlaps if isinstance(self.data, Vectors) else panels)()

        def fill(rows: Overlaps, out: Array) -> None:
            check_same_width(rows.width, self.width)
            if isinstance(rows.data, Vectors) or isinstance(self.data, Vectors):
                block = out if out.dtype == np.float64 else np.empty(out.shape)
                overlaps()(rows.vectors(), block)
                _to_ratios(block, rows.sizes, self.sizes)
                if block is not out:
                    out[...] = block
            else:
                _compare_bits(rows.data, rows.sizes, panels(), self.sizes, out)

        return fill


def _vectors(kernel: object, term: Term, matrix: Any) -> Vectors:
    if not sp.issparse(matrix) and matrix.dtype != np.float64:
        # Mostly empty rows of a narrow type never pass through a dense float64 copy.
        few = 4 * np.count_nonzero(matrix) <= matrix.size
        matrix = (sp.csr_array(matrix) if few else matrix).astype(np.float64)
    return Vectors.from_matrix(kernel, Form(term), matrix)


def _packed(matrix: Any) -> Array | None:
    """Eight entries a byte, or None if some aren't 0 or 1, or if the rows are far too empty."""
    n_rows, width = matrix.shape
    if sp.issparse(matrix):
        values, keys = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz]
        roomy = n_rows * (width - _SHORT_ROW) > _BITS_PER_ENTRY * int(matrix.nnz)
        if roomy or not (values == (values != 0)).all():
            return None
        bits = np.zeros((n_rows, -(-width // 8)), np.uint8)
        places = np.repeat(np.arange(n_rows) * bits.shape[1], np.diff(matrix.indptr)) + keys // 8
        np.add.at(bits.reshape(-1), places, values.astype(np.uint8) << (keys % 8).astype(np.uint8))
        return bits
    bits, step = np.empty((n_rows, -(-width // 8)), np.uint8), max(_CHUNK // width, 1)
    for top in range(0, n_rows, step):
        rows = matrix[top : top + step]
        if (present := rows.astype(bool, copy=False)) is not rows and (rows != present).any():
            return None
        bits[top : top + step] = np.packbits(present, axis=1, bitorder="little")
    return bits


def _panels(bits: Any) -> Array:
    """Groups of rows, each transposed, so that a vector holds the same byte of all of a group."""
    lanes, (n_rows, n_bytes) = simd.VECTOR_BYTES, bits.shape
    n_whole, n_left = divmod(n_rows, lanes)
    panels = simd.aligned_zeros((n_whole + bool(n_left)) * n_bytes * lanes, np.uint8)
    groups = panels.reshape(-1, n_bytes, lanes).transpose(0, 2, 1)
    groups[:n_whole] = bits[: n_whole * lanes].reshape(n_whole, lanes, n_bytes)
    groups[n_whole:, :n_left] = bits[n_whole * lanes :]
    return panels


@intrinsic
def _count_shared(typer: Any, vector: Any, byte: Any) -> Any:
    """How many bits each of a vector's bytes shares with one byte."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        kind, name = ir.FunctionType(left.type, [left.type]), f"llvm.ctpop.v{vector.lanes}i8"
        count = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(count, [builder.and_(left, right)])

    return simd.lanewise(emit, vector, byte)


@helper
def _ratio(overlap: float, first: float, second: float) -> float:
    # The floor makes 0 of two empty rows, and the ceiling undoes the rounding of real sums.
    return simd.minimum(overlap / simd.maximum(first + second - overlap, 5e-308), 1.0)


@jit
def _to_ratios(block: Array, row_sizes: Array, sizes: Array) -> None:
    for i in range(block.shape[0]):
        line, size = block[i], row_sizes[i]
        for j in range(line.size):
            line[j] = _ratio(line[j], size, sizes[j])


@jit
def _compare_bits(rows: Array, row_sizes: Array, panels: Array, sizes: Array, out: Array) -> None:
    """A row's empty bytes are skipped, which in a Morgan fingerprint are most of them."""
    lanes, n_bytes = simd.lanes(panels), rows.shape[1]
    places, present = np.empty(256, np.int64), np.empty(256, np.uint8)
    counts, totals = np.empty(_TILE_COLUMNS, np.uint8), np.empty(_TILE_COLUMNS, np.float64)
    for left in range(0, sizes.size, _TILE_COLUMNS):
        width = min(_TILE_COLUMNS, sizes.size - left)
        for i in range(rows.shape[0]):
            for j in range(width):
                totals[j] = 0.0
            k = 0
            while k < n_bytes:
                # Take bytes for as long as a count is sure to fit in one.
                n_present = n_bits = 0
                while k < n_bytes and n_bits < 248:
                    byte = element(rows, i * n_bytes + k)
                    places[np.uintp(n_present)], present[np.uintp(n_present)] = k * lanes, byte
                    n_present += byte != 0
                    n_bits += count_bits(np.int64(byte))
                    k += 1
                for column in range(0, width, lanes):
                    panel, sums = (left + column) * n_bytes, simd.splat(panels, 0)
                    for at in range(n_present):
                        others = simd.load(panels, panel + element(places, at))
                        sums = add(sums, _count_shared(others, element(present, at)))
                    simd.store(counts, column, sums)
                for j in range(width):
                    totals[j] += counts[j]
            line, size = out[i], row_sizes[i]
            for j in range(width):
                line[np.uintp(left + j)] = _ratio(totals[j], size, element(sizes, left + j))
