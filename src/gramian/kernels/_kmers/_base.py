"""What the k-mer kernels share: each is a sum over pairs of windows of k symbols."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from gramian._arrays import Ragged
from gramian._base import BOOLEAN, COUNT, POSITIVE_COUNT, Constraints
from gramian._data import Samples
from gramian._gram import Encoding, Expansion, UnitLength
from gramian._runtime import Array, Resources
from gramian.kernels._kmers._by_position import form_scorer, window_explainer
from gramian.kernels._kmers._window_table import PlaceScore
from gramian.kernels._parts import Encoded, Explainer
from gramian.kernels._strings import IgnoringKernel, windows


class WindowForm(NamedTuple):
    """Before normalising, k(x, y) = Σ_p Σ_q ω_p ω_q s(u_p, v_q) over the windows of x and y.

    s(u, v) is `by_distance[d(u, v)]` for the Hamming distance d, and 0 past the end of that. With
    `both_strands`, `by_distance[d(u, v′)]` is added for the reverse complement v′. Where
    `palindrome_places` is not None, s then loses 1 for each way to keep so many places, in a
    symmetric pattern, at which u, v and v′ all agree.
    """

    k: int
    by_distance: tuple[float, ...]
    both_strands: bool = False
    palindrome_places: int | None = None


class KmerKernel(IgnoringKernel):
    """A kernel that has a `WindowForm`. Its public methods are for a resolved one."""

    k: int
    reverse_complement: bool = False

    _constraints: ClassVar[Constraints] = {
        "k": [POSITIVE_COUNT],
        "reverse_complement": [BOOLEAN],
        "normalize": [BOOLEAN],
    }

    def _reads_bases(self, X: Samples, weights: Array | None) -> bool:
        return bool(self.reverse_complement) or super()._reads_bases(X, weights)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        encoding = self.encode_symbols(self.symbols(X), resources)
        return UnitLength.of(self, encoding) if self.normalize else encoding

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        return window_explainer(self, support, weights, resources)

    def place_scorer(self, support: Encoded, weights: Array, resources: Resources) -> PlaceScore:
        return form_scorer(self, support, weights, resources)

    def encode_symbols(self, sequences: Ragged, resources: Resources) -> Encoding:
        """The sum over pairs of windows, not normalised, for symbols that have their barriers."""
        raise NotImplementedError

    def window_form(self) -> WindowForm:
        raise NotImplementedError

    def outside_form(self, symbols: Array) -> Array:
        """Which of these symbols keep `window_form` from holding for a window."""
        return np.zeros(len(symbols), bool)

    @property
    def sums_windows(self) -> bool:
        """Whether the kernel is that sum, perhaps normalised, and no other function of it."""
        return True

    def place_weights(self, sequences: Ragged, starts: Ragged) -> Array:
        """ω for the windows that start here. It depends on places and lengths, not on symbols."""
        return np.ones(len(starts.items))

    def weighted_windows(self, sequences: Ragged) -> tuple[Ragged, Array]:
        """Where the windows with no barrier start among all the symbols, and their ω."""
        starts = windows(sequences, int(self.k))
        return starts, self.place_weights(sequences, starts)

    def window_scorer(
        self, sequences: Ragged, coefficients: Array, resources: Resources
    ) -> Callable[[Array], Array]:
        """The function u -> Σ_j coefficients[j] Σ_q ω_q s(u, v_q), over the sequences' windows.

        It takes a row of k symbols for each u, and gives a column for each of the coefficients'.
        """
        expansion = Expansion(self.encode_symbols(sequences, resources), coefficients)

        def score(kmers: Array) -> Array:
            items = np.ascontiguousarray(kmers, np.int64).ravel()
            rows = self.barred(Ragged(items, np.arange(len(kmers) + 1) * int(self.k)))
            return expansion(self.encode_symbols(rows, resources), resources)

        return score


class InexactKernel(KmerKernel):
    """A kernel on k-mers that may differ in m places."""

    m: int

    _constraints: ClassVar[Constraints] = {"m": [COUNT]}

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.m > self.k:
            raise ValueError(
                f"{type(self).__name__} needs m <= k, since m of a k-mer's k places may differ. "
                f"Got k={self.k} and m={self.m}."
            )
