"""Kernels on strings, bytes and lists of tokens."""

from gramian.kernels._strings._alignment import LocalAlignment
from gramian.kernels._strings._positions import PlacedTrie, by_position, check_positions
from gramian.kernels._strings._sequences import (
    DECAY,
    CountingKernel,
    SequenceEncoding,
    SequenceKernel,
    as_text,
    automata_in,
    number_tokens,
    parse,
    plain_of,
    spell,
    symbols_of,
    word_symbol,
)
from gramian.kernels._strings._subsequence import Subsequence
from gramian.kernels._strings._substrings import SuffixArray
from gramian.kernels._strings._suffix_sort import sort_suffixes
from gramian.kernels._strings._unknown import (
    BARRIER,
    SURVEYED,
    IgnoringKernel,
    are_nucleotides,
    coded,
    letters_of,
)
from gramian.kernels._strings._weighted_degree import WeightedDegree
from gramian.kernels._strings._windows import hash_windows, marks_in, pieces, windows
from gramian.kernels._strings._words import (
    EDIT_BITS,
    BagOfWords,
    FuzzyWords,
    fragment_keys,
    n_fragments,
    spell_fragments,
)
