"""The spectrum kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, find, offsets_of, wide
from gramian._data import Samples
from gramian._gram import Dot, Encoding, Form, Vectors
from gramian._runtime import Array, Resources
from gramian.kernels._automata import Automaton, as_floats, for_each
from gramian.kernels._kmers._base import KmerKernel, WindowForm
from gramian.kernels._kmers._by_position import keyed_scorer
from gramian.kernels._kmers._strands import spell_canonical, strands
from gramian.kernels._kmers._window_table import PlaceScore
from gramian.kernels._parts import Encoded
from gramian.kernels._strings import (
    CountingKernel,
    as_text,
    automata_in,
    hash_windows,
    parse,
    pieces,
    plain_of,
    spell,
    symbols_of,
    windows,
)


class Spectrum(KmerKernel, CountingKernel):
    """k(x, y) = Σ_w n_w(x) n_w(y), where n_w counts the substring w of length k, with overlaps.

    The k-mers are hashed, so that time and memory are linear in the length whatever k and the
    alphabet are. A fitted model collapses to one table of k-mers.

    A sample may also be an `Automaton`. Its n_w is the sum over its paths of weight times count,
    so that the kernel is Σ_p Σ_q w(p) w(q) k(p, q). That takes a step for each arc and each
    distinct k-mer that ends there, however many paths there are. An automaton with more than 2²²
    distinct k-mers, and more than four for each arc, is refused.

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

    _takes_automata = True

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

    def symbols(self, X: Samples) -> Ragged:
        if automata := automata_in(X):
            raise ValueError(
                f"Sample {automata[0]} is an Automaton, which has no positions. KernelFeatures "
                "gives its k-mers' expected counts."
            )
        return super().symbols(X)

    def _symbols(self, X: Samples, weights: Array | None) -> tuple[Array, Array | None]:
        if not (automata := automata_in(X)):
            return super()._symbols(X, weights)
        weights = np.ones(len(X)) if weights is None else weights
        sequences = parse(plain_of(X))
        symbols, amounts = [sequences.items], [weights.repeat(sequences.lengths)]
        for i in automata:
            own = symbols_of(X[i].symbols)
            for grams, sums in X[i].walk.grams(1, np.ones(len(own), bool)):
                symbols.append(own[grams.items])
                amounts.append(weights[i] * np.exp(wide.to_logs(sums) + X[i].total_cost))
        return np.concatenate(symbols), np.concatenate(amounts)

    def _grams(self, automaton: Automaton) -> Iterator[tuple[Ragged, Array, Array]]:
        """Batches of its k-mers, as places in its symbols, with their keys and wide counts."""
        symbols = symbols_of(automaton.symbols)
        usable = ~np.isin(symbols, self.ignored_symbols())
        for grams, sums in automaton.walk.grams(int(self.k), usable):
            yield grams, self._keys(grams.holding(symbols[grams.items]), grams.offsets[:-1]), sums

    def _expected(self, automaton: Automaton) -> SparseRows:
        """Its expected counts. If the kernel is normalised, only their ratios are kept."""
        batches = [(keys, sums) for _, keys, sums in self._grams(automaton)]
        nothing = np.empty(0, np.int64), np.empty(0, complex)
        keys, sums = map(np.concatenate, zip(nothing, *batches, strict=True))
        counts, _ = as_floats(sums, bool(self.normalize))
        kept = counts > 0
        return count_keys(keys[kept], np.array([0, kept.sum()]), counts[kept])

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        if not (automata := automata_in(X)):
            return self._counted(self.symbols(X))
        plain = self._counted(self.symbols(plain_of(X)))
        rows = [(plain.keys[a:b], plain.values[a:b]) for a, b in zip(*plain[:2], strict=True)]
        sizes = np.zeros(len(X), np.int64)

        def task(i: int) -> None:
            rows[i] = self._expected(X[i])[2:]
            sizes[i] = len(rows[i][0])
            self._check_room(sizes.sum(), resources)

        for_each(self, task, automata, [X[i].n_arcs for i in automata], resources)
        offsets = offsets_of([len(keys) for keys, _ in rows])
        return SparseRows(offsets[:-1], offsets[1:], *map(np.concatenate, zip(*rows, strict=True)))

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        k, sequences = int(self.k), self.symbols(plain := plain_of(X))
        starts = windows(sequences, k).items
        places, firsts = np.unique(find(keys, self._keys(sequences, starts)), return_index=True)
        found = dict(zip(places.tolist(), pieces(plain, sequences, starts[firsts], k), strict=True))
        for i in automata_in(X):
            tokens = list(map(as_text, X[i].symbols))
            letters = all(isinstance(token, str) and len(token) == 1 for token in tokens)
            for grams, own, _ in self._grams(X[i]):
                for place, gram in zip(
                    find(keys, own).tolist(), grams.items.reshape(-1, k), strict=True
                ):
                    if place not in found:
                        piece = [tokens[at] for at in gram]
                        found[place] = "".join(piece) if letters else piece
        name = spell_canonical if self.reverse_complement else spell
        return [name(found[place]) for place in range(len(keys))]
