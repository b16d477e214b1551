"""The kernels of gkm-SVM and LS-GKM."""

import math
from fractions import Fraction
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np

from gramian._arrays import Ragged
from gramian._base import COUNT, POSITIVE, POSITIVE_COUNT, one_of
from gramian._data import Samples
from gramian._gram import Encoding, Exponential
from gramian._runtime import Array, Resources
from gramian.kernels._kmers._base import InexactKernel, WindowForm
from gramian.kernels._kmers._hamming import Hamming
from gramian.kernels._kmers._strands import as_bases
from gramian.kernels._kmers._table import krawtchouk


@lru_cache(64)
def _by_distance(k: int, m: int, estimate: str | None) -> tuple[float, ...]:
    if estimate is None:
        return tuple(math.comb(k - d, m - d) for d in range(m + 1))
    places = range(k + 1)
    factors = [[krawtchouk(k, 4, degree, at) for at in places] for degree in places]
    # The least-norm estimate of k-mer counts from gapped ones projects on what those can show.
    spread = [Fraction(sum(row[d] for row in factors[: k - m + 1]), 4**k) for d in places]
    if estimate == "truncated":
        kept = list(takewhile(lambda share: share > 0, spread))
        scales = [sum(share * factors[d][n] for d, share in enumerate(kept)) for n in places]
        spread = [
            Fraction(sum(scales[n] ** 2 * factors[n][d] for n in places), 4**k) for d in places
        ]
    return tuple(map(float, spread[: max(d for d in places if spread[d]) + 1]))


class GKM(InexactKernel):
    """k(x, y) = Σ_p Σ_q ω_p ω_q h(d_pq), for the Hamming distance d of x's and y's k-mers at p, q.

    These are the kernels of gkm-SVM (Ghandi et al., 2014) and LS-GKM (Lee, 2016), for DNA in either
    letter case, and the defaults are `gkmtrain`'s. A pair takes O(|x| |y|) steps on hundreds of
    k-mers at once. Up to k = 12 or 13, a fitted model collapses to one weight for each k-mer.

    Parameters
    ----------
    k : int, default=11
        The length, masked places included: LS-GKM's `-l`.
    m : int, default=4
        The number of masked places: `-l` minus `-k`.
    max_mismatches : int or None, default=3
        h is 0 for larger distances: `-d`. That may leave the kernel slightly indefinite.
    estimate : {"truncated", "full"} or None, default="truncated"
        With None, h(d) = C(k − d, m − d) counts the shared gapped k-mers (`-t 0`). Otherwise the
        features are the counts of whole k-mers, as estimated from the gapped ones by a filter,
        which is taken in full (`-t 1`) or as far as it is positive (`-t 2`).
    half_life : float, default=None
        If given (`-t 4`, `-H`), the k-mer that is D places from the middle one has
        ω = min(1, ⌊peak 2^(−D / half_life) + 1⌋ / peak). Otherwise ω = 1.
    peak : int, default=50
        The number of steps in which ω falls: `-M`.
    gamma : float, default=None
        If given (`-t 3` or `-t 5`, `-g`), the normalised value k becomes exp(gamma (k − 1)).
        A model then doesn't collapse.
    reverse_complement : bool, default=True
        Whether the sum is also over y's other strand. Unlike in `GappedKmer`, a palindrome is
        then met twice.
    ignore : str, default=None
        A k-mer that holds one of these symbols counts for nothing. None means "NnXx".
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import GKM
    >>> GKM()(["GATTACAGATTACA"], ["tgtaatctgtaatc", "GATTACACATTACA", "CCCCCCCCCCCC"]).round(2)
    array([[1.  , 0.27, 0.  ]])
    """

    # Letter case doesn't matter, and other kernels' warnings about it would mislead.
    _counts = False

    _constraints = {
        "max_mismatches": [None, COUNT],
        "estimate": [None, one_of("truncated", "full")],
        "half_life": [None, POSITIVE],
        "peak": [POSITIVE_COUNT],
        "gamma": [None, POSITIVE],
    }

    def __init__(
        self,
        k: int = 11,
        m: int = 4,
        *,
        max_mismatches: int | None = 3,
        estimate: str | None = "truncated",
        half_life: float | None = None,
        peak: int = 50,
        gamma: float | None = None,
        reverse_complement: bool = True,
        ignore: Any = None,
        normalize: bool = True,
    ) -> None:
        self.k = k
        self.m = m
        self.max_mismatches = max_mismatches
        self.estimate = estimate
        self.half_life = half_life
        self.peak = peak
        self.gamma = gamma
        self.reverse_complement = reverse_complement
        self.ignore = ignore
        self.normalize = normalize

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.gamma is not None and not self.normalize:
            raise ValueError("GKM's gamma acts on normalised values, so it needs normalize=True.")
        if self.half_life is None and self.peak != 50:
            raise ValueError("GKM's peak is for centre weights. Give half_life too, such as 50.")

    def _reads_bases(self, X: Samples, weights: Array | None) -> bool:
        return True

    def ignored_symbols(self) -> Array:
        return np.unique(as_bases(super().ignored_symbols()))

    def barred(self, sequences: Ragged) -> Ragged:
        return super().barred(sequences.holding(as_bases(sequences.items)))

    @property
    def sums_windows(self) -> bool:
        return self.gamma is None

    def window_form(self) -> WindowForm:
        k = int(self.k)
        most = k if self.max_mismatches is None else int(self.max_mismatches)
        weights = _by_distance(k, int(self.m), self.estimate)[: most + 1]
        return WindowForm(k, weights, bool(self.reverse_complement))

    def place_weights(self, sequences: Ragged, starts: Ragged) -> Array:
        if self.half_life is None:
            return super().place_weights(sequences, starts)
        middles = sequences.offsets[:-1] + (sequences.lengths - int(self.k) + 1) // 2
        away, peak = np.abs(starts.items - middles.repeat(starts.lengths)), int(self.peak)
        farthest = min(away.max(initial=0), float(self.half_life) * (math.log2(peak) + 1) + 1)
        # At a multiple of the half-life the floor hangs on the last bit, so round as LS-GKM does.
        decays = [
            math.exp(-math.log(2) * d / float(self.half_life)) for d in range(int(farthest) + 1)
        ]
        steps = np.minimum(np.floor(peak * np.array(decays) + 1), peak)
        return (steps / peak).take(away, mode="clip")

    def encode_symbols(self, sequences: Ragged, resources: Resources) -> Encoding:
        weights = None
        if self.half_life is not None:
            starts, own = self.weighted_windows(sequences)
            weights = np.zeros(len(sequences.items))
            weights[starts.items] = own
        return Hamming.of(self, self.window_form(), sequences, resources, weights)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        encoding = super()._encode(X, resources)
        return encoding if self.gamma is None else Exponential(self, [encoding], float(self.gamma))
