"""Fast kernel methods for scikit-learn: any kernel in any estimator."""

from gramian import approximation as approximation
from gramian import auto as auto
from gramian import density as density
from gramian import distributed as distributed
from gramian import graph as graph
from gramian import hashing as hashing
from gramian import inspection as inspection
from gramian import io as io
from gramian import kernels as kernels
from gramian import linear as linear
from gramian import mkl as mkl
from gramian import plot as plot
from gramian import structured as structured
from gramian import svm as svm
from gramian.approximation import (
    KernelGPRegressor,
    KernelPCA,
    KernelRidge,
    KernelRidgeClassifier,
    Nystroem,
    PivotedCholesky,
    RandomFourierFeatures,
)
from gramian.auto import AutoKernelClassifier, AutoKernelRegressor
from gramian.density import KernelDensity
from gramian.graph import GraphRegularizedClassifier, GraphRegularizedRegressor
from gramian.hashing import HashedMultitaskClassifier, MultitaskHasher
from gramian.inspection import explain, top_support, variant_effects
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

# The packages are left out, so that `import *` shadows no `io` or `graph` of the user's.
__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "AutoKernelClassifier",
    "AutoKernelRegressor",
    "Graph",
    "GraphMatchingSVM",
    "GraphRegularizedClassifier",
    "GraphRegularizedRegressor",
    "HashedMultitaskClassifier",
    "InvariantSVC",
    "KernelDensity",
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
    "explain",
    "top_support",
    "variant_effects",
]
