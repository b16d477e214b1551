"""The local alignment kernel."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gramian._arrays import ONE, ZERO, Ids, Ragged, distinct, find, plus, simd, times, where_equal
from gramian._arrays import wide as _wide
from gramian._base import BOOLEAN, NON_NEGATIVE, POSITIVE
from gramian._data import Samples
from gramian._gram import Encoding, Fill
from gramian._runtime import SERIAL, Array, Resources, jit
from gramian.kernels._strings._panels import LANES, Panel, panels, stretches, zeros
from gramian.kernels._strings._substitution import Scores, read_scores
from gramian.kernels._strings._unknown import BARRIER, IgnoringKernel

# Nanoseconds for one cell of one pair's table, in a vector of floats and in wide numbers.
_CELL_COST = 0.4
_WIDE_CELL_COST = 8.0


class LocalAlignment(IgnoringKernel):
    """k(x, y) = Σ_π exp(beta score(π)), over all local alignments π, the empty one included.

    An alignment scores the sum of its substitutions, less gap_open + (n − 1) gap_extend for each
    gap of n symbols (Saigo, Vert, Ueda and Akutsu). A pair takes O(|x| |y|) steps, which are done
    for a vector of pairs at once. A sum that overflows is redone with a wider exponent, so the
    normalised values are always finite. The kernel is positive semi-definite if the matrix
    exp(beta substitution) is.

    Parameters
    ----------
    substitution : "blosum62", (match, mismatch), mapping or data frame
        A mapping goes from pairs of symbols to scores, in either order, or is nested. A symbol that
        is not listed gets the lowest score against others, and the median of the diagonal against
        itself.
    gap_open, gap_extend : float
        Penalties, so not negative. 11 and 1 are usual with BLOSUM62.
    beta : float
        The larger it is, the more the best alignment outweighs the rest, and the nearer the
        normalised matrix comes to the identity.
    ignore : str or list of tokens, default=None
        These symbols get the lowest score against all, themselves included. If the training
        samples are nucleotides, None means those of "NnXx" that `substitution` doesn't list.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import LocalAlignment
    >>> LocalAlignment("blosum62", 11, 1, 0.1)(["HEAGAWGHEE"], ["HEAGAWGHEE", "PAWHEAE"]).round(2)
    array([[1.  , 0.34]])
    """

    _constraints = {
        "substitution": [],
        "gap_open": [NON_NEGATIVE],
        "gap_extend": [NON_NEGATIVE],
        "beta": [POSITIVE],
        "normalize": [BOOLEAN],
    }

    def __init__(
        self,
        substitution: Any,
        gap_open: float,
        gap_extend: float,
        beta: float,
        *,
        ignore: Any = None,
        normalize: bool = True,
    ) -> None:
        self.substitution = substitution
        self.gap_open = gap_open
        self.gap_extend = gap_extend
        self.beta = beta
        self.ignore = ignore
        self.normalize = normalize

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        kernel = super()._resolve(X, weights)
        if self.ignore is not None or not kernel.ignore:
            return kernel
        listed = read_scores(self.substitution).symbols
        return self._with(ignore="".join(s for s in kernel.ignore if ord(s) not in listed))

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        scores, sequences = read_scores(self.substitution), self.symbols(X)
        others = np.array([-float(self.gap_open), -float(self.gap_extend), scores.unlisted_match])
        model = _Model(scores, self.beta * scores.table, self.beta * others)
        cost = 10 + _CELL_COST * sequences.mean_length**2
        halves = model.log_diagonal(sequences) / 2 if self.normalize else np.zeros(len(X))
        return _Alignments(self, model, sequences, halves, bool(self.normalize), cost)


class _Model:
    """The factors of substitutions, and of opening a gap, extending one and an unlisted match."""

    def __init__(self, scores: Scores, log_table: Array, log_others: Array) -> None:
        self.listed = scores.symbols
        self.wide = _wide.from_logs(log_table), _wide.from_logs(log_others)
        with np.errstate(over="ignore", under="ignore"):
            self.plain = np.exp(log_table), np.exp(log_others)

    def unlisted(self, sequences: Ragged) -> Array:
        return distinct(sequences.items[find(self.listed, sequences.items) == len(self.listed)])

    def coded(self, sequences: Ragged, unlisted: Array, *, as_rows: bool = False) -> Ragged:
        """Number the listed symbols as the table does, and go on with these others."""
        codes = find(self.listed, sequences.items)
        rest = codes == len(self.listed)
        codes[rest] += find(unlisted, sequences.items[rest])
        if as_rows:
            # No column has this code.
            codes[sequences.items == BARRIER] = len(self.listed) + len(unlisted)
        return sequences.holding(codes)

    def log_pair(self, x: Array, y: Array) -> float:
        state, total = np.full((len(y), 2), [ZERO, ONE]), np.full(1, ONE)
        for start, stop in stretches(len(x), len(y)):
            _advance_wide(x[start:stop], y, *self.wide, state, total)
        return _wide.to_logs(total)[0]

    def log_diagonal(self, sequences: Ragged) -> Array:
        unlisted, out = self.unlisted(sequences), np.empty(len(sequences))
        rows, codes = self.coded(sequences, unlisted, as_rows=True), self.coded(sequences, unlisted)

        def task(part: slice) -> None:
            for i in range(part.start, part.stop):
                out[i] = self.log_pair(_row(rows, i), _row(codes, i))

        SERIAL.split(
            task, len(out), 1, 10000.0 + _WIDE_CELL_COST * sequences.mean_length**2, multiple=1
        )
        return out

    def log_block(self, rows: Ragged, columns: Ragged, panel: Panel) -> Array:
        (table, others), length = self.plain, len(panel.codes)
        sums, state, profile = zeros(len(rows)), zeros(2 * length), zeros(len(table) * length)
        _fill_profile(table, panel.codes, profile)
        for start, stop in stretches(len(rows.items), 2 * length) if length else ():
            _advance(
                rows.items, rows.offsets, start, stop, panel.codes, profile, others, state, sums
            )
        logs = np.log1p(sums[:, : len(panel.ids)])
        for i, lane in np.argwhere(~np.isfinite(logs)):
            logs[i, lane] = self.log_pair(_row(rows, i), _row(columns, panel.ids[lane]))
        return logs


def _row(codes: Ragged, i: int) -> Array:
    return codes.items[codes.offsets[i] : codes.offsets[i + 1]]


@dataclass(eq=False)
class _Alignments(Encoding):
    """`halves` are the logarithms of what each sample's values are divided by."""

    kernel: object
    model: _Model
    sequences: Ragged
    halves: Array
    normalized: bool
    cost: float

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, ids: Ids) -> Self:
        return replace(self, sequences=self.sequences.take(ids), halves=self.halves[ids])

    def diag(self) -> Array:
        if self.normalized:
            return np.ones(len(self))
        with np.errstate(over="ignore"):
            return np.exp(self.model.log_diagonal(self.sequences))

    def index(self) -> Fill:
        unlisted = self.model.unlisted(self.sequences)
        columns = self.model.coded(self.sequences, unlisted)
        every = panels(columns)

        def fill(rows: _Alignments, out: Array) -> None:
            codes = self.model.coded(rows.sequences, unlisted, as_rows=True)
            for panel in every:
                logs = self.model.log_block(codes, columns, panel)
                out[:, panel.ids] = np.exp(logs - (rows.halves[:, None] + self.halves[panel.ids]))

        return fill


@jit
def _fill_profile(table: Array, panel: Array, profile: Array) -> None:
    """Set out each row of the table along the panel. Padding keeps the factor 0."""
    for j in range(panel.shape[0]):
        for lane in range(LANES):
            if panel[j, lane] >= 0:
                code = min(int(panel[j, lane]), table.shape[0] - 1)
                for other in range(table.shape[0]):
                    profile[other * panel.shape[0] + j, lane] = table[code, other]


# For each symbol of y, both programmes keep two sums over the alignments that have got as far:
# those that skip the next symbol of x, and all of them with the empty one. A gap in both strings
# is taken down first and then across, so that each alignment has one path.


@jit
def _advance(
    codes: Array,
    offsets: Array,
    start: int,
    stop: int,
    panel: Array,
    profile: Array,
    others: Array,
    state: Array,
    sums: Array,
) -> None:
    """Take the rows' symbols from start to stop into the tables, and their matches into `sums`."""
    size = panel.size
    n_listed = profile.size // size - 1
    opening, extension, unlisted_match = others[0], others[1], others[2]
    zero, one = simd.splat(state, 0.0), simd.splat(state, 1.0)
    row = 0
    for at in range(start, stop):
        while offsets[row + 1] <= at:
            row += 1
        if at == offsets[row]:
            for j in range(0, size, LANES):
                simd.store(state, 2 * j, zero)
                simd.store(state, 2 * j + LANES, one)
        code = codes[at]
        factors = min(code, n_listed) * size
        total, across, corner = simd.load(sums, row * LANES), zero, one
        for j in range(0, size, LANES):
            factor = simd.load(profile, factors + j)
            if code >= n_listed:
                factor = where_equal(simd.load(panel, j), code, unlisted_match, factor)
            matched, down = factor * corner, simd.load(state, 2 * j)
            corner = simd.load(state, 2 * j + LANES)
            either = matched + down
            simd.store(state, 2 * j, simd.fma(matched, opening, down * extension))
            simd.store(state, 2 * j + LANES, either + (across + 1.0))
            across = simd.fma(across, extension, either * opening)
            total = total + matched
        simd.store(sums, row * LANES, total)


@jit
def _advance_wide(
    x: Array, y: Array, table: Array, others: Array, state: Array, sums: Array
) -> None:
    n_listed = table.shape[0] - 1
    opening, extension, unlisted_match = others[0], others[1], others[2]
    total = sums[0]
    for code in x:
        factors = table[min(code, n_listed)]
        across, corner = ZERO, ONE
        for j in range(y.size):
            factor = factors[min(y[j], n_listed)]
            if code >= n_listed and code == y[j]:
                factor = unlisted_match
            matched, down = times(factor, corner), state[j, 0]
            corner = state[j, 1]
            either = plus(matched, down)
            state[j, 0] = plus(times(matched, opening), times(down, extension))
            state[j, 1] = plus(either, plus(across, ONE))
            across = plus(times(across, extension), times(either, opening))
            total = plus(total, matched)
    sums[0] = total
