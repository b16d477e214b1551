"""Support vector machines and the kernel perceptron, for any kernel."""

from gramian._base import publish
from gramian.svm._base import NU_RANGE as NU_RANGE
from gramian.svm._base import BaseSVM as BaseSVM
from gramian.svm._base import SingleSVM as SingleSVM
from gramian.svm._classification import SVC, NuSVC, RampSVC
from gramian.svm._classifier import BaseSVC as BaseSVC
from gramian.svm._one_class import BaseOneClass as BaseOneClass
from gramian.svm._one_class import OneClassSVM
from gramian.svm._pairs import Pairs as Pairs
from gramian.svm._perceptron import KernelPerceptron
from gramian.svm._probability import identities as identities
from gramian.svm._regression import SVR, NuSVR
from gramian.svm._regression import BaseSVR as BaseSVR
from gramian.svm._search import SVCCV, SVRCV
from gramian.svm._training import Training as Training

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
