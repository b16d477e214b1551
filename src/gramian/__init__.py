"""Fast kernel methods for scikit-learn: any kernel in any estimator."""

from gramian import kernels, svm
from gramian.svm import SVC, SVR, KernelPerceptron, NuSVC, NuSVR, OneClassSVM, RampSVC

__version__ = "0.1.0"

__all__ = [
    "SVC",
    "SVR",
    "KernelPerceptron",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "RampSVC",
    "kernels",
    "svm",
]
from gramian import approximation, graph, io  # noqa

for _package in (kernels, approximation, graph):
    for _name in _package.__all__:
        if hasattr(getattr(_package, _name), "fit") or _name == "Graph":
            globals()[_name] = getattr(_package, _name)
            __all__.append(_name)
