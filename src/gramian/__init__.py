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
