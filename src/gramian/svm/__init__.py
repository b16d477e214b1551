"""Support vector machines and the kernel perceptron, for any kernel."""

from gramian._base.names import publish
from gramian.svm._classification import SVC, NuSVC, RampSVC
from gramian.svm._one_class import OneClassSVM
from gramian.svm._perceptron import KernelPerceptron
from gramian.svm._regression import SVR, NuSVR
from gramian.svm._search import SVCCV, SVRCV

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "KernelPerceptron",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "RampSVC",
]
publish(__name__)
