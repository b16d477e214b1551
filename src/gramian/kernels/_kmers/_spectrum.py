"""The spectrum kernel."""

from typing import Any

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, locate
from gramian._data import Samples
from gramian._gram import Dot, Encoding, Form, Vectors
from gramian._runtime import Array, Resources
from gramian.kernels._kmers._base import KmerKernel, WindowForm
from gramian.kernels._kmers._by_position import keyed_scorer
from gramian.kernels._kmers._strands import spell_canonical, strands
from gramian.kernels._kmers._window_table import PlaceScore
from gramian.kernels._parts import Encoded
from gramian.kernels._strings import CountingKernel, hash_windows, pieces, spell, windows


class Spectrum(KmerKernel, CountingKernel):
    """k(x, y) = Σ_w n_w(x) n_w(y), where n_w counts the substring w of length k, with overlaps.

    The k-mers are hashed, so that time and memory are linear in the length whatever k and the
    alphabet are. A fitted model collapses to one table of k-mers.

    Parameters
    ----------
    k : int, default=3
    reverse_complement : bool, default=False
        Whether a k-mer of DNA and its reverse complement are one feature. IUPAC's codes are
        understood in either case, and U is read as T.
    ignore : str or list of tokens, default=None
        A k-mer that holds one of these symbols counts for nothing. None means the unknown bases,
        "NnXx", if the training samples are nucleotides or `reverse_complement` is set, and
        else none.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import Spectrum
    >>> Spectrum(2, normalize=False)(["ACACA"], ["CAC", "TGT"])
    array([[4., 0.]])
    >>> Spectrum(2, reverse_complement=True)(["ACACA"], ["TGT"]).round(4)
    array([[1.]])
    """

    def __init__(
        self,
        k: int = 3,
        *,
        reverse_complement: bool = False,
        ignore: Any = None,
        normalize: bool = True,
    ) -> None:
        self.k = k
        self.reverse_complement = reverse_complement
        self.ignore = ignore
        self.normalize = normalize

    def _keys(self, sequences: Ragged, starts: Array) -> Array:
        k = int(self.k)
        if not self.reverse_complement:
            return hash_windows(sequences.items, k)[starts]
        forward, complement = strands(sequences)
        backward = hash_windows(complement.items[::-1].copy(), k)
        return np.minimum(
            hash_windows(forward.items, k)[starts], backward[len(backward) - k - starts]
        )

    def _counted(self, sequences: Ragged) -> SparseRows:
        starts = windows(sequences, int(self.k))
        return count_keys(self._keys(sequences, starts.items), starts.offsets)

    def place_scorer(self, support: Encoded, weights: Array, resources: Resources) -> PlaceScore:
        return keyed_scorer(self._keys, support.encoding, weights)

    def window_form(self) -> WindowForm:
        k, both = int(self.k), bool(self.reverse_complement)
        return WindowForm(k, (1,), both, k if both else None)

    def encode_symbols(self, sequences: Ragged, resources: Resources) -> Encoding:
        return Vectors.from_rows(self, Form(Dot()), self._counted(sequences), None)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Vectors.from_rows(self, Form(Dot()), self.scaled_features(X, resources), None)

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        return self._counted(self.symbols(X))

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        sequences = self.symbols(X)
        starts = windows(sequences, int(self.k)).items
        found = pieces(X, sequences, starts[locate(self._keys(sequences, starts), keys)], self.k)
        return list(map(spell_canonical if self.reverse_complement else spell, found))
