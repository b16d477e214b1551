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
from gramian.kernels import Graph, KernelFeatures
from gramian.svm import SVC, SVCCV, SVR, SVRCV, KernelPerceptron, NuSVC, NuSVR, OneClassSVM, RampSVC

__version__ = "0.1.0"

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "Graph",
    "GraphRegularizedClassifier",
    "GraphRegularizedRegressor",
    "KernelFeatures",
    "KernelGPRegressor",
    "KernelPCA",
    "KernelPerceptron",
    "KernelRidge",
    "KernelRidgeClassifier",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "PivotedCholesky",
    "RampSVC",
    "RandomFourierFeatures",
    "approximation",
    "distributed",
    "graph",
    "io",
    "kernels",
    "plot",
    "svm",
]

for _package in (hashing, linear, mkl, structured):
    for _name in _package.__all__:
        if hasattr(getattr(_package, _name), "fit"):
            globals()[_name] = getattr(_package, _name)
            __all__.append(_name)
