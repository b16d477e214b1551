"""The encoding of dense or sparse rows under a `Form`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from gramian._arrays import (
    Ids,
    SparseRows,
    add_weighted_rows,
    read_only,
    simd,
    times_transposed,
    weighted_sums,
)
from gramian._gram.encoding import SINGLE_ROUNDING, Encoding, Fill, Score
from gramian._gram.loops import (
    DISTANCES,
    Absolute,
    DenseIndex,
    Dot,
    Form,
    Selection,
    Sink,
    SparseIndex,
    Squared,
    Table,
    WeightTable,
    WideIndex,
    forms,
    products_with,
    self_overlaps,
)
from gramian._runtime import Array

# The sparse loop does a step in about the time that the dense one takes for four.
_SPARSE_DENSITY = 0.25
# Below this many values, the dense loop is done before the sparse one is set up.
_SPARSE_SIZE = 1 << 15
_NO_WEIGHTS = np.empty((0, 0))

WIDE = 160
"""From so many dense features on, a matrix product is quicker than the dense loop."""
# The most that expanding a squared distance magnifies its rounding, in a Gaussian or Matérn kernel.
_EXPANSION_GAIN = 6.0
_N_TRIED = 24
# In nanoseconds: looking up a sparse row's keys once more, and starting on their postings.
_LOOK_UP_COST = 2500


@dataclass(eq=False)
class Vectors(Encoding):
    """`n_features` is None for hashed keys, which have no dense form."""

    kernel: object
    form: Form
    data: Array | SparseRows
    n_features: int | None
    cost: float

    @classmethod
    def from_rows(
        cls, kernel: object, form: Form, data: Array | SparseRows, n_features: int | None
    ) -> Self:
        if isinstance(data, SparseRows):
            cost = 0.5 + 0.02 * data.n_stored() / max(len(data.starts), 1)
        else:
            cost = 0.2 + 0.009 * data.shape[1]
        return cls(kernel, form, data, n_features, cost + (100 if form.finish else 0))

    @classmethod
    def from_matrix(cls, kernel: object, form: Form, matrix: Any) -> "Vectors":
        """Encode an array or a canonical float64 CSR matrix in whichever layout is faster."""
        size = matrix.shape[0] * matrix.shape[1]
        data: Array | SparseRows
        if isinstance(matrix, np.ndarray):
            data = matrix
            if size >= _SPARSE_SIZE and _is_sparse(data):
                data = SparseRows.from_dense(np.require(data, np.float64, ["C", "W", "A"]))
        elif matrix.nnz > _SPARSE_DENSITY * size:
            data = matrix.toarray()
        else:
            data = SparseRows.from_csr(matrix)
        if isinstance(data, np.ndarray):
            if data.shape[1] >= WIDE and isinstance(form.term, Dot | Squared):
                return WideVectors.from_rows(kernel, form, data, data.shape[1]).in_double()
            data = np.require(data, np.float64, ["C", "W", "A"])
        return cls.from_rows(kernel, form, data, matrix.shape[1])

    def __post_init__(self) -> None:
        form = self.form
        self.collapses = type(form.term) is Dot and form.link == forms.IDENTITY and not form.finish
        self.bounded = form.link == forms.DECAY and 0 < form.parameters[0] < math.inf

    @property
    def slope(self) -> float | None:
        """a, if the kernel is a ⟨x, y⟩ + b on coordinates, as a polynomial of degree 1 is."""
        term, link, parameters, finish = self.form
        if type(term) is not Dot or finish or self.n_features is None:
            return None
        if link == forms.POWER and parameters[2] == 1:
            return float(parameters[0])
        if link == forms.SERIES and not parameters[2:].any():
            return float(parameters[1]) if len(parameters) > 1 else 0.0
        return 1.0 if link == forms.IDENTITY else None

    @property
    def fewest_columns(self) -> int:
        return int(_LOOK_UP_COST / self.cost) if isinstance(self.data, SparseRows) else 0

    def __len__(self) -> int:
        return len(self.data.starts if isinstance(self.data, SparseRows) else self.data)

    @property
    def dtype(self) -> np.dtype:
        return (self.data.values if isinstance(self.data, SparseRows) else self.data).dtype

    def _holding(self, data: Array | SparseRows) -> Self:
        return type(self)(self.kernel, self.form, data, self.n_features, self.cost)

    def take(self, ids: Ids) -> Self:
        if isinstance(self.data, SparseRows):
            return self._holding(self.data.take(ids))
        return self._holding(self.data[ids] if isinstance(ids, slice) else self.data.take(ids, 0))

    def sparse(self) -> SparseRows:
        return self.data if isinstance(self.data, SparseRows) else SparseRows.from_dense(self.data)

    def dense(self) -> Array:
        if not isinstance(self.data, SparseRows):
            return self.data
        assert self.n_features is not None
        return self.data.to_dense(self.n_features)

    def _norms(self) -> Array:
        return _squared_norms(self.data)

    def diag(self) -> Array:
        term, link, parameters, finish = self.form
        values = np.zeros((1, simd.padded(len(self))))
        if type(term) is Dot:
            values[0, : len(self)] = self._norms()
        elif not isinstance(term, DISTANCES):
            values[0, : len(self)] = self_overlaps(term, self.sparse())
        forms.apply_link(link, parameters, values, 1, len(self))
        diagonal = values[0, : len(self)]
        return finish(diagonal) if finish else diagonal

    def _arrange(self, rows: "Vectors") -> Any:
        """Other rows, in the layout of these."""
        check_same_width(rows.n_features, self.n_features)
        return rows.sparse() if isinstance(self.data, SparseRows) else rows.dense()

    def _sweeper(self) -> Any:
        if isinstance(self.data, SparseRows):
            return SparseIndex(self.form.term, self.data, self.n_features)
        return DenseIndex(self.data)

    def index(self) -> Fill:
        term, link, parameters, finish = self.form
        index, dtype = self._sweeper(), self.dtype

        def fill(rows: Vectors, out: Array) -> None:
            block = out if out.dtype == dtype else np.empty(out.shape, dtype)
            sink = Sink(link, parameters, block, _NO_WEIGHTS, _NO_WEIGHTS)
            index.sweep(term, self._arrange(rows), sink)
            if finish or block is not out:
                out[...] = finish(block) if finish else block

        return fill

    def scorer(self, weights: Array) -> Score:
        term, link, parameters, finish = self.form
        if finish:
            return super().scorer(weights)
        if self.collapses:
            return self._collapsed(weights)

        index, dtype = self._sweeper(), self.dtype
        n_outputs = weights.shape[1]
        padded = simd.aligned_zeros(n_outputs * simd.padded(len(self)), np.float64)
        padded = padded.reshape(n_outputs, -1)
        padded[:, : len(self)] = weights.T
        no_block = np.empty((0, 0), dtype)

        def score(rows: Vectors) -> Array:
            scores = np.zeros((len(rows), n_outputs))
            index.sweep(term, self._arrange(rows), Sink(link, parameters, no_block, padded, scores))
            return scores

        return score

    def _collapsed(self, weights: Array) -> Score:
        if isinstance(self.data, SparseRows):
            table = WeightTable(self.data, np.array(weights, order="C"), self.n_features)
            return lambda rows: table.dot(self._arrange(rows))
        sums = weighted_sums(weights, self.dense())
        return lambda rows: times_transposed(self._arrange(rows), sums)

    def radial(self) -> tuple[Encoding, float] | None:
        return (self, 1.0) if isinstance(self.form.term, DISTANCES) else None

    def rounded(self) -> tuple[Self, float] | None:
        """These rows in float32, centred if that changes no value, and their largest norm."""
        term, data = self.form.term, self.data
        if not isinstance(term, Dot | Squared | Absolute):
            return None
        if isinstance(data, np.ndarray) and type(term) is not Dot:
            data = data - data.mean(axis=0)
        radius = math.sqrt(_squared_norms(data).max())
        if not 1e-12 < radius < 1e12:
            return None
        if isinstance(data, SparseRows):
            return self._holding(data._replace(values=data.values.astype(np.float32))), radius
        return self._holding(data.astype(np.float32)), radius

    def single(self) -> tuple[Encoding, float]:
        if self.form.finish or self.collapses or (found := self.rounded()) is None:
            return super().single()
        rounded, radius = found
        return rounded, SINGLE_ROUNDING * (2 + self._gain(radius, self.data))

    def _gain(self, radius: float, data: Array | SparseRows) -> float:
        """How far the link magnifies the rounding of coordinates, or of sparse rows' norms."""
        term, link, parameters, _ = self.form
        scale = abs(parameters[0])
        if type(term) is Dot:
            return parameters[2] if link == forms.POWER else len(parameters) + scale * radius**2
        if isinstance(data, np.ndarray):
            gaussian = type(term) is Squared and link == forms.DECAY
            return radius * (math.sqrt(scale) if gaussian else scale)
        if type(term) is Absolute:
            return 2 * scale * self_overlaps(term, data).max()
        return 2 * scale * radius**2 if link == forms.DECAY else 24 * scale * radius


class WideVectors(Vectors):
    """Long dense rows, as positions in a table of either precision that all their subsets share.

    `dtype` is the precision that they compute in, and that of `data`, which is made on demand.
    """

    def __init__(
        self, kernel: object, form: Form, data: Array, n_features: int | None, cost: float
    ) -> None:
        self.kernel, self.form, self.n_features, self.cost = kernel, form, n_features, cost
        self.table = Table(np.require(data, requirements=["C", "A"]), form.term)
        self.ids: Array = np.arange(len(data))
        self._dtype = data.dtype
        self.__post_init__()

    @property
    def fewest_columns(self) -> int:
        return 0

    def _view(self, ids: Array, dtype: DTypeLike) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self), ids=ids, _dtype=np.dtype(dtype))
        vars(view).pop("data", None)
        return view

    def __reduce__(self) -> tuple[object, ...]:
        # A few rows must not take their whole table with them.
        given = self.kernel, self.form, self.table.values[self.ids], self.n_features, self.cost
        return type(self), given, {"_dtype": self.dtype}

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def dtype(self) -> np.dtype:
        return self._dtype

    @cached_property
    def data(self) -> Array:  # type: ignore[override]
        rows = self.table.values.take(self.ids, 0)
        if self.dtype.itemsize < rows.itemsize:
            rows -= self.table.centre
        return rows.astype(self.dtype, copy=False)

    def in_double(self) -> Self:
        return self._view(self.ids, np.float64)

    def take(self, ids: Ids) -> Self:
        return self._view(np.ascontiguousarray(self.ids[ids]), self.dtype)

    def _norms(self) -> Array:
        return self.table.norms[self.ids]

    def _arrange(self, rows: Vectors) -> Selection:
        check_same_width(rows.n_features, self.n_features)
        if isinstance(rows, WideVectors):
            return Selection(rows.table.values, rows.ids)
        return Selection(read_only(rows.dense()), np.arange(len(rows)))

    def _sweeper(self) -> WideIndex:
        return WideIndex(self.table, self.ids, self.dtype)

    def _collapsed(self, weights: Array) -> Score:
        values = self.table.values
        sums, errors = np.zeros((2, weights.shape[1], values.shape[1]))
        add_weighted_rows(
            np.require(weights, np.float64, ["C", "W", "A"]), values, self.ids, sums, errors
        )
        sums += errors
        return lambda rows: products_with(self._arrange(rows), sums)

    def rounded(self) -> tuple[Self, float] | None:
        radius = math.sqrt(self._norms().max())
        return (self._view(self.ids, np.float32), radius) if 1e-12 < radius < 1e12 else None

    def single(self) -> tuple[Encoding, float]:
        """Unlike other encodings' versions, this one may be compared with any rows."""
        if self.form.finish or (found := self.rounded()) is None:
            return Encoding.single(self)
        rounded, radius = found
        gain = self._gain(radius, self.table.values)
        if self.table.expands and gain < 1e6:
            # Pairs that are near enough for a narrow kernel to tell apart are subtracted.
            gain = min(3 * max(gain, gain**2), _EXPANSION_GAIN)
        return rounded, max(SINGLE_ROUNDING * (2 + gain), self._error_seen() / 2)

    def _error_seen(self) -> float:
        """The largest among a few rows. The roundings of a long sum of like terms don't cancel."""
        ids = self.ids[:: -(-len(self) // _N_TRIED)]
        ids = np.append(ids, self.ids[self._norms().argmax()])
        exact, rounded = blocks = np.empty((2, len(ids), len(ids)))
        with np.errstate(all="ignore"):
            for dtype, block in zip((np.float64, np.float32), blocks, strict=True):
                (few := self._view(ids, dtype)).index()(few, block)
            return float(np.nan_to_num(abs(rounded - exact).max() / abs(exact).max(), nan=1.0))


def came_in_single(samples: Encoding) -> bool:
    """Whether these are long rows that were given in float32."""
    return isinstance(samples, WideVectors) and samples.table.values.dtype == np.float32


def check_same_width(first: int | None, second: int | None) -> None:
    if first != second:
        raise ValueError(f"Vectors with {first} features can't be compared to ones with {second}.")


def _squared_norms(data: Array | SparseRows) -> Array:
    if isinstance(data, SparseRows):
        return self_overlaps(Dot(), data)
    return np.einsum("ij,ij->i", data, data)


def _is_sparse(matrix: Array) -> bool:
    """Judge from a few rows whether the sparse loop would be faster."""
    rows = np.asarray(matrix[:: max(len(matrix) // 64, 1)], np.float64)
    if np.count_nonzero(rows) > _SPARSE_DENSITY * rows.size:
        return False
    # Rows that are close together and far from 0 would all need their distances computed twice.
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.square(rows).mean() <= 16 * rows.var(axis=0).mean())
