"""Vector math, sparse and ragged rows, and hashing."""

from gramian._arrays import simd, wide
from gramian._arrays.choosing import partition, scrambled
from gramian._arrays.compensated import add_sparse_rows, add_weighted_rows, weighted_sums
from gramian._arrays.dense import add_rows, gather, inner, read_only, times_transposed
from gramian._arrays.elementary import log1p, overload_for_vectors
from gramian._arrays.hashing import content_key, mix
from gramian._arrays.integers import (
    add,
    at_least,
    bits_above,
    count_bits,
    count_equal,
    excess,
    subtract,
    where_equal,
)
from gramian._arrays.lines import LINE, load_line, prefetch, transpose_square, zero_line
from gramian._arrays.ragged import Ids, Ragged, distinct, find, join, locate, offsets_of, ranges
from gramian._arrays.rows import (
    MAX_WIDTH,
    SLICE,
    Rows,
    add_row,
    as_rows,
    combine,
    compact,
    dot_row,
    fetch_row,
    multiply,
    slices,
    sparse_rows,
    square_norms,
)
from gramian._arrays.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    element,
    fma,
    load,
    load_double,
    magnitude,
    maximum,
    minimum,
    splat,
    store,
    total,
    where_greater,
)
from gramian._arrays.sparse import SparseRows, count_keys
from gramian._arrays.triples import (
    LARGEST_TRIPLE,
    SPARE_BYTES,
    read_number,
    read_numbers,
    write_number,
)
from gramian._arrays.waves import cos_sin
from gramian._arrays.wide import ONE, ZERO, plus, times
