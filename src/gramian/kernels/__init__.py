"""Kernels: similarities that any estimator in gramian accepts."""

from gramian._base import publish
from gramian._data import Graph
from gramian.kernels._automata import Automaton, Transducer
from gramian.kernels._automata import DivergenceError as DivergenceError
from gramian.kernels._base import Kernel, Product, Scaled, Sum
from gramian.kernels._base import Reader as Reader
from gramian.kernels._base import overrides as overrides
from gramian.kernels._checks import MercerReport, alignment, check_kernel, check_mercer
from gramian.kernels._compose import Convolution, Multitask, Normalized, OnColumns, Power
from gramian.kernels._custom import Blockwise, Pairwise, Stationary
from gramian.kernels._features import FeatureKernel
from gramian.kernels._function import FunctionOfSamples as FunctionOfSamples
from gramian.kernels._graphs import ATTRIBUTES as ATTRIBUTES
from gramian.kernels._graphs import LABEL as LABEL
from gramian.kernels._graphs import Batch as Batch
from gramian.kernels._graphs import Propagation, RandomWalk, ShortestPath, WeisfeilerLehman
from gramian.kernels._kept import kept_samples as kept_samples
from gramian.kernels._kmers import GKM, GappedKmer, Mismatch, Spectrum
from gramian.kernels._kmers import KmerKernel as KmerKernel
from gramian.kernels._kmers import PlaceScore as PlaceScore
from gramian.kernels._kmers import strands as strands
from gramian.kernels._kmers import window_values as window_values
from gramian.kernels._learning import Fixed as Fixed
from gramian.kernels._learning import Parameter as Parameter
from gramian.kernels._learning import Traced as Traced
from gramian.kernels._learning import gradient
from gramian.kernels._learning import trace as trace
from gramian.kernels._named import with_names as with_names
from gramian.kernels._nodes import EPSILON as EPSILON
from gramian.kernels._nodes import Diffusion, PStepRandomWalk, RegularizedLaplacian, Spectral
from gramian.kernels._nodes import NodeKernel as NodeKernel
from gramian.kernels._nodes import Numbering as Numbering
from gramian.kernels._nodes import OnGraph as OnGraph
from gramian.kernels._nodes import Pool as Pool
from gramian.kernels._nodes import Recurrence as Recurrence
from gramian.kernels._nodes import as_nodes as as_nodes
from gramian.kernels._nodes import freeze as freeze
from gramian.kernels._nodes import laplacian_of as laplacian_of
from gramian.kernels._overlap import Overlap as Overlap
from gramian.kernels._overlap import counts as counts
from gramian.kernels._parts import Encoded as Encoded
from gramian.kernels._parts import NoParts as NoParts
from gramian.kernels._parts import feature_parts as feature_parts
from gramian.kernels._parts import require_features as require_features
from gramian.kernels._rational import Rational
from gramian.kernels._strings import BARRIER as BARRIER
from gramian.kernels._strings import EDIT_BITS as EDIT_BITS
from gramian.kernels._strings import SURVEYED as SURVEYED
from gramian.kernels._strings import (
    BagOfWords,
    FuzzyWords,
    LocalAlignment,
    Subsequence,
    SuffixArray,
    WeightedDegree,
)
from gramian.kernels._strings import PlacedTrie as PlacedTrie
from gramian.kernels._strings import SequenceKernel as SequenceKernel
from gramian.kernels._strings import are_nucleotides as are_nucleotides
from gramian.kernels._strings import as_text as as_text
from gramian.kernels._strings import by_position as by_position
from gramian.kernels._strings import check_positions as check_positions
from gramian.kernels._strings import fragment_keys as fragment_keys
from gramian.kernels._strings import n_fragments as n_fragments
from gramian.kernels._strings import number_tokens as number_tokens
from gramian.kernels._strings import parse as parse
from gramian.kernels._strings import sort_suffixes as sort_suffixes
from gramian.kernels._strings import spell_fragments as spell_fragments
from gramian.kernels._strings import symbols_of as symbols_of
from gramian.kernels._transformer import KernelFeatures
from gramian.kernels._trees import Outline as Outline
from gramian.kernels._trees import ParseTree
from gramian.kernels._vectors import (
    RBF,
    BSpline,
    Chi2,
    ConditionalExpectation,
    HistogramIntersection,
    Laplacian,
    Linear,
    Matern,
    MinMax,
    Periodic,
    Polynomial,
    PowerSeries,
    RadialKernel,
    RationalQuadratic,
    Sigmoid,
    Sinc,
    Tanimoto,
    Vovk,
)
from gramian.kernels._vectors import numbers as numbers
from gramian.kernels._vectors import spline_pieces as spline_pieces

__all__ = [
    "GKM",
    "RBF",
    "Automaton",
    "BSpline",
    "BagOfWords",
    "Blockwise",
    "Chi2",
    "ConditionalExpectation",
    "Convolution",
    "Diffusion",
    "FeatureKernel",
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
    "MinMax",
    "Mismatch",
    "Multitask",
    "Normalized",
    "OnColumns",
    "PStepRandomWalk",
    "Pairwise",
    "ParseTree",
    "Periodic",
    "Polynomial",
    "Power",
    "PowerSeries",
    "Product",
    "Propagation",
    "RadialKernel",
    "RandomWalk",
    "Rational",
    "RationalQuadratic",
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
    "Tanimoto",
    "Transducer",
    "Vovk",
    "WeightedDegree",
    "WeisfeilerLehman",
    "alignment",
    "check_kernel",
    "check_mercer",
    "gradient",
]
publish(__name__)
