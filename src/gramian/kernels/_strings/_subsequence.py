"""The gap-weighted subsequence kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian._arrays import Ragged, find, simd, where_equal
from gramian._base import BOOLEAN, POSITIVE_COUNT
from gramian._data import Samples
from gramian._gram import Encoding, Fill, UnitLength
from gramian._runtime import SERIAL, Array, Resources, jit
from gramian.kernels._strings._panels import LANES, Panel, panels, stretches, zeros
from gramian.kernels._strings._sequences import DECAY, SequenceEncoding
from gramian.kernels._strings._unknown import IgnoringKernel, coded, letters_of

# Nanoseconds for one cell of one pair's table.
_CELL_COST = 0.15


class Subsequence(IgnoringKernel):
    """k(x, y) = Σ_u φ_u(x) φ_u(y), where φ_u sums decay^span over the occurrences of u.

    Here u is any sequence of exactly k symbols, an occurrence may have gaps, and its span runs
    from its first symbol to its last (Lodhi et al.). A pair takes O(k |x| |y|) steps, which are
    done for a vector of pairs at once.

    Parameters
    ----------
    k : int
    decay : float
        In (0, 1]. The smaller it is, the less an occurrence with gaps counts.
    ignore : str or list of tokens, default=None
        These symbols are in no u, but may fill a gap. None means the unknown
        bases, "NnXx", if the training samples are nucleotides, and else none.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import Subsequence
    >>> Subsequence(2, 0.5, normalize=False)(["cat"], ["car", "cut", "dog"])
    array([[0.0625  , 0.015625, 0.      ]])
    """

    _constraints = {"k": [POSITIVE_COUNT], "decay": [DECAY], "normalize": [BOOLEAN]}

    def __init__(self, k: int, decay: float, *, ignore: Any = None, normalize: bool = True) -> None:
        self.k = k
        self.decay = decay
        self.ignore = ignore
        self.normalize = normalize

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        k, decay, sequences = int(self.k), float(self.decay), self.symbols(X)
        cost = 2 + _CELL_COST * k * sequences.mean_length**2
        if self.normalize:
            # The factor for the symbols themselves would cancel, unless it underflowed first.
            return UnitLength.of(self, _Subsequences(self, sequences, k, decay, 1.0, cost))
        return _Subsequences(self, sequences, k, decay, decay ** (2 * k), cost)


@dataclass(eq=False)
class _Subsequences(SequenceEncoding):
    k: int
    decay: float
    factor: float
    cost: float

    def _compare(self, rows: Ragged, panel: Panel) -> Array:
        sums, length = zeros(len(rows)), len(panel.codes)
        if self.k <= length:
            state = zeros((self.k - 1) * length)
            for start, stop in stretches(len(rows.items), self.k * length):
                _advance(
                    rows.items, rows.offsets, start, stop, panel.codes, self.decay, state, sums
                )
        return sums[:, : len(panel.ids)] * self.factor

    def _coded(self, alphabet: Array) -> Ragged:
        return self.sequences.holding(find(alphabet, self.sequences.items))

    def diag(self) -> Array:
        letters, out = letters_of(self.sequences), np.empty(len(self))
        codes, every = self._coded(letters), panels(coded(self.sequences, letters))

        def task(part: slice) -> None:
            for panel in every[part]:
                out[panel.ids] = self._compare(codes.take(panel.ids), panel).diagonal()

        SERIAL.split(task, len(every), LANES**2, self.cost, multiple=1)
        return out

    def index(self) -> Fill:
        alphabet = letters_of(self.sequences)
        every = panels(coded(self.sequences, alphabet))

        def fill(rows: _Subsequences, out: Array) -> None:
            codes = rows._coded(alphabet)
            for panel in every:
                out[:, panel.ids] = self._compare(codes, panel)

        return fill


@jit
def _advance(
    codes: Array,
    offsets: Array,
    start: int,
    stop: int,
    panel: Array,
    decay: float,
    state: Array,
    sums: Array,
) -> None:
    """Take the rows' symbols from start to stop into the tables, and their matches into `sums`.

    Level n of `state` holds, for each prefix of the panel, the common subsequences of n + 1
    symbols, decayed by the gaps within and after them.
    """
    size = panel.size
    top = state.size - size
    zero, one = simd.splat(state, 0.0), simd.splat(state, 1.0)
    row = 0
    for at in range(start, stop):
        while offsets[row + 1] <= at:
            row += 1
        if at == offsets[row]:
            for j in range(0, state.size, LANES):
                simd.store(state, j, zero)
        symbol = simd.splat(state, codes[at])

        total, shorter = simd.load(sums, row * LANES), zero if top >= 0 else one
        for j in range(0, size, LANES):
            total = where_equal(simd.load(panel, j), symbol, total + shorter, total)
            if top >= 0:
                shorter = simd.load(state, top + j)
        simd.store(sums, row * LANES, total)

        # Going down, each level still finds the one below as the last symbol left it.
        for level in range(top, -1, -size):
            run, shorter = zero, zero if level else one
            for j in range(0, size, LANES):
                run = simd.fma(run, decay, where_equal(simd.load(panel, j), symbol, shorter, zero))
                simd.store(state, level + j, simd.fma(simd.load(state, level + j), decay, run))
                if level:
                    shorter = simd.load(state, level - size + j)
