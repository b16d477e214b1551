"""Kernels: similarities that any estimator in gramian accepts."""

from gramian._base.names import publish
from gramian.kernels._algebra import Normalized, Product, Scaled, Sum
from gramian.kernels._base import Kernel
from gramian.kernels._blockwise import Blockwise
from gramian.kernels._columns import Multitask, OnColumns
from gramian.kernels._conformance import check_kernel
from gramian.kernels._convolution import Convolution
from gramian.kernels._custom import Pairwise, Stationary
from gramian.kernels._dot import (
    ConditionalExpectation,
    Linear,
    Polynomial,
    PowerSeries,
    Sigmoid,
    Vovk,
)
from gramian.kernels._features import KernelFeatures
from gramian.kernels._graphs._graph import Graph
from gramian.kernels._graphs._propagation import Propagation
from gramian.kernels._graphs._random_walk import RandomWalk
from gramian.kernels._graphs._shortest_path import ShortestPath
from gramian.kernels._graphs._weisfeiler_lehman import WeisfeilerLehman
from gramian.kernels._histogram import Chi2, HistogramIntersection
from gramian.kernels._mercer import MercerReport, check_mercer
from gramian.kernels._nodes._kernels import (
    Diffusion,
    PStepRandomWalk,
    RegularizedLaplacian,
    Spectral,
)
from gramian.kernels._radial import RBF, Laplacian, Matern
from gramian.kernels._separable import BSpline, Sinc
from gramian.kernels._strings._alignment import LocalAlignment
from gramian.kernels._strings._gapped import GappedKmer
from gramian.kernels._strings._kmers import Spectrum
from gramian.kernels._strings._mismatch import Mismatch
from gramian.kernels._strings._subsequence import Subsequence
from gramian.kernels._strings._substrings import SuffixArray
from gramian.kernels._strings._weighted_degree import WeightedDegree
from gramian.kernels._strings._words import BagOfWords, FuzzyWords
from gramian.kernels._target_alignment import alignment
from gramian.kernels._trees._parse_tree import ParseTree

__all__ = [
    "RBF",
    "BSpline",
    "BagOfWords",
    "Blockwise",
    "Chi2",
    "ConditionalExpectation",
    "Convolution",
    "Diffusion",
    "FuzzyWords",
    "GappedKmer",
    "Graph",
    "HistogramIntersection",
    "Kernel",
    "KernelFeatures",
    "Laplacian",
    "Linear",
    "LocalAlignment",
    "Matern",
    "MercerReport",
    "Mismatch",
    "Multitask",
    "Normalized",
    "OnColumns",
    "PStepRandomWalk",
    "Pairwise",
    "ParseTree",
    "Polynomial",
    "PowerSeries",
    "Product",
    "Propagation",
    "RandomWalk",
    "RegularizedLaplacian",
    "Scaled",
    "ShortestPath",
    "Sigmoid",
    "Sinc",
    "Spectral",
    "Spectrum",
    "Stationary",
    "Subsequence",
    "SuffixArray",
    "Sum",
    "Vovk",
    "WeightedDegree",
    "WeisfeilerLehman",
    "alignment",
    "check_kernel",
    "check_mercer",
]
publish(__name__)
