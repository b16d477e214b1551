"""The gapped k-mer kernel."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, locate, offsets_of
from gramian._data import Samples
from gramian._gram import Dot, Encoding, Form, Vectors, WeightedSum
from gramian._runtime import SERIAL, Array, Resources
from gramian.kernels._kmers._base import InexactKernel, WindowForm
from gramian.kernels._kmers._hamming import Hamming
from gramian.kernels._kmers._masks import BATCH, mask_groups, masked_keys
from gramian.kernels._kmers._strands import spell_canonical, strands
from gramian.kernels._strings import CountingKernel, as_text, pieces, spell, windows


class GappedKmer(InexactKernel, CountingKernel):
    """k(x, y) = Σ_g n_g(x) n_g(y), where n_g counts the k-mers that fit g, which masks m places.

    The value is exact. It takes O(|x| |y|) steps on hundreds of k-mers at once, or
    O(C(k, m) (|x| + |y|)) steps if that is quicker. A fitted model with many support vectors
    collapses to one weight for each k-mer of DNA, or else for each masked k-mer.

    Parameters
    ----------
    k : int
        The length, masked places included.
    m : int
        The number of masked places.
    reverse_complement : bool, default=False
        Whether a masked k-mer of DNA and its reverse complement are one feature, as in `Spectrum`.
    ignore : str or list of tokens, default=None
        A k-mer that holds one of these symbols counts for nothing. None means the unknown bases,
        "NnXx", if the training samples are nucleotides or `reverse_complement` is set, and
        else none.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import GappedKmer
    >>> GappedKmer(3, 1, normalize=False)(["ACG"], ["ACG", "ATG", "TTG"])
    array([[3., 1., 0.]])
    """

    def __init__(
        self,
        k: int,
        m: int,
        *,
        reverse_complement: bool = False,
        ignore: Any = None,
        normalize: bool = True,
    ) -> None:
        self.k = k
        self.m = m
        self.reverse_complement = reverse_complement
        self.ignore = ignore
        self.normalize = normalize

    def window_form(self) -> WindowForm:
        k, m, both = int(self.k), int(self.m), bool(self.reverse_complement)
        weights = tuple(math.comb(k - d, m - d) for d in range(m + 1))
        return WindowForm(k, weights, both, k - m if both else None)

    def encode_symbols(self, sequences: Ragged, resources: Resources) -> Encoding:
        encoding = Hamming.of(self, self.window_form(), sequences, resources)
        if not self.reverse_complement:
            return encoding
        # A pattern that is its own reverse complement is met on both strands, but counts once.
        return WeightedSum(self, [encoding, self._palindromes(sequences, resources)], [1.0, -1.0])

    def _strand_keys(self, sequences: Ragged, masks: Array) -> tuple[Ragged, Array]:
        """The keys of the masked k-mers, and those of their reverse complements."""
        starts, places = windows(sequences, int(self.k)), np.arange(self.k, dtype=np.int64)
        forward, backward = (
            masked_keys(strand.items, starts.items, starts.offsets, masks, tags.copy())
            for strand, tags in zip(strands(sequences), [places, places[::-1]], strict=True)
        )
        return Ragged(forward, starts.offsets * len(masks)), backward

    def _palindromes(self, sequences: Ragged, resources: Resources) -> Encoding:
        k, kept = int(self.k), int(self.k - self.m)
        keys, sizes = [np.empty(0, np.int64)], np.zeros(len(sequences), np.int64)
        # Only a symmetric mask gives any. To keep an odd number of places, it needs a middle one.
        if k % 2 or not kept % 2:
            self._check_room(math.comb(k // 2, kept // 2) * k, resources)
            halves = combinations(range(k // 2), kept // 2)
            middle = [k // 2] * (kept % 2)
            masks = np.array([[*h, *middle, *(k - 1 - p for p in h)] for h in halves], np.int64)
            for part in sequences.batches(BATCH / len(masks)):
                forward, backward = self._strand_keys(sequences.take(part), masks)
                found = forward.where(forward.items == backward)
                keys.append(found.items)
                sizes[part] = found.lengths
        rows = count_keys(np.concatenate(keys), offsets_of(sizes))
        return Vectors.from_rows(self, Form(Dot()), rows, None)

    def _keys(self, sequences: Ragged, resources: Resources) -> tuple[Ragged, Array]:
        """Every masked k-mer's key, by sample, mask and place, and the masks."""
        k, n_masks = int(self.k), math.comb(self.k, self.m)
        starts = windows(sequences, k)
        self._check_room(n_masks * (len(starts.items) + k), resources)
        masks = next(mask_groups(k, int(self.m), n_masks))
        if self.reverse_complement:
            forward, backward = self._strand_keys(sequences, masks)
            return forward.holding(np.minimum(forward.items, backward)), masks
        keys = masked_keys(sequences.items, starts.items, starts.offsets, masks, np.arange(k))
        return Ragged(keys, starts.offsets * n_masks), masks

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        keys, _ = self._keys(self.symbols(X), resources)
        return count_keys(keys.items, keys.offsets)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        sequences = self.symbols(X)
        every, masks = self._keys(sequences, SERIAL)
        found = locate(every.items, keys)
        owners = every.offsets.searchsorted(found, "right") - 1
        which, places = np.divmod(
            found - every.offsets[owners], every.lengths[owners] // len(masks)
        )
        starts = windows(sequences, int(self.k))
        kmers = pieces(X, sequences, starts.items[starts.offsets[owners] + places], self.k)
        kept, names = list(map(set, masks.tolist())), []
        for kmer, mask in zip(map(as_text, kmers), which.tolist(), strict=True):
            tokens = [token if place in kept[mask] else "*" for place, token in enumerate(kmer)]
            names.append("".join(tokens) if isinstance(kmer, str) else tokens)
        return list(map(spell_canonical if self.reverse_complement else spell, names))
