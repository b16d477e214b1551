"""Kernels on strings, bytes and lists of tokens."""

from gramian.kernels._strings._words import BagOfWords
from gramian.kernels._strings._sequences import DECAY
from gramian.kernels._strings._words import EDIT_BITS
from gramian.kernels._strings._words import FuzzyWords
from gramian.kernels._strings._gapped import GappedKmer
from gramian.kernels._strings._alignment import LocalAlignment
from gramian.kernels._strings._mismatch import Mismatch
from gramian.kernels._strings._kmers import Spectrum
from gramian.kernels._strings._subsequence import Subsequence
from gramian.kernels._strings._substrings import SuffixArray
from gramian.kernels._strings._weighted_degree import WeightedDegree
from gramian.kernels._strings._sequences import as_text
from gramian.kernels._strings._words import fragment_keys
from gramian.kernels._strings._words import n_fragments
from gramian.kernels._strings._sequences import number_tokens
from gramian.kernels._strings._suffix_sort import sort_suffixes
from gramian.kernels._strings._words import spell_fragments
from gramian.kernels._strings._sequences import symbols_of
from gramian.kernels._strings._sequences import word_symbol
