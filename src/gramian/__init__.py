"""Fast kernel methods for scikit-learn: any kernel in any estimator."""

from gramian import (
    approximation,
    distributed,
    graph,
    hashing,
    io,
    kernels,
    linear,
    mkl,
    plot,
    structured,
    svm,
)
from gramian.approximation import (
    KernelGPRegressor,
    KernelPCA,
    KernelRidge,
    KernelRidgeClassifier,
    Nystroem,
    PivotedCholesky,
    RandomFourierFeatures,
)
from gramian.graph import GraphRegularizedClassifier, GraphRegularizedRegressor
from gramian.hashing import HashedMultitaskClassifier, MultitaskHasher
from gramian.kernels import Graph, KernelFeatures
from gramian.linear import LinearSVC, LinearSVR
from gramian.mkl import MKLClassifier, MKLOneClass, MKLRegressor
from gramian.structured import (
    GraphMatchingSVM,
    InvariantSVC,
    MultivariateSVC,
    RankingSVM,
    SegmentSVM,
    SequenceSVM,
    StructuredSVM,
)
from gramian.svm import SVC, SVCCV, SVR, SVRCV, KernelPerceptron, NuSVC, NuSVR, OneClassSVM, RampSVC

__version__ = "0.1.0"

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "Graph",
    "GraphMatchingSVM",
    "GraphRegularizedClassifier",
    "GraphRegularizedRegressor",
    "HashedMultitaskClassifier",
    "InvariantSVC",
    "KernelFeatures",
    "KernelGPRegressor",
    "KernelPCA",
    "KernelPerceptron",
    "KernelRidge",
    "KernelRidgeClassifier",
    "LinearSVC",
    "LinearSVR",
    "MKLClassifier",
    "MKLOneClass",
    "MKLRegressor",
    "MultitaskHasher",
    "MultivariateSVC",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "PivotedCholesky",
    "RampSVC",
    "RandomFourierFeatures",
    "RankingSVM",
    "SegmentSVM",
    "SequenceSVM",
    "StructuredSVM",
    "approximation",
    "distributed",
    "graph",
    "hashing",
    "io",
    "kernels",
    "linear",
    "mkl",
    "plot",
    "structured",
    "svm",
]
