"""Kernels on strings, bytes and lists of tokens."""

from gramian.kernels._strings._alignment import LocalAlignment
from gramian.kernels._strings._gapped import GappedKmer
from gramian.kernels._strings._kmers import Spectrum
from gramian.kernels._strings._mismatch import Mismatch
from gramian.kernels._strings._subsequence import Subsequence
from gramian.kernels._strings._substrings import SuffixArray
from gramian.kernels._strings._weighted_degree import WeightedDegree
from gramian.kernels._strings._words import BagOfWords, FuzzyWords

__all__ = [
    "BagOfWords",
    "FuzzyWords",
    "GappedKmer",
    "LocalAlignment",
    "Mismatch",
    "Spectrum",
    "Subsequence",
    "SuffixArray",
    "WeightedDegree",
]
