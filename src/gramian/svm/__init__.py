"""Support vector machines and the kernel perceptron, for any kernel."""

from gramian._base import publish
from gramian.svm._base import NU_RANGE as NU_RANGE
from gramian.svm._base import BaseSVM as BaseSVM
from gramian.svm._base import SupportModel as SupportModel
from gramian.svm._classification import SVC, NuSVC, RampSVC
from gramian.svm._classifier import BaseSVC as BaseSVC
from gramian.svm._fitting import CheckY as CheckY
from gramian.svm._fitting import Settings as Settings
from gramian.svm._fitting import report as report
from gramian.svm._layout import all_pairs as all_pairs
from gramian.svm._layout import linear_weights as linear_weights
from gramian.svm._one_class import BaseOneClass as BaseOneClass
from gramian.svm._one_class import OneClassSVM
from gramian.svm._one_class import no_targets as no_targets
from gramian.svm._pairs import Classes as Classes
from gramian.svm._pairs import ClassWeight as ClassWeight
from gramian.svm._pairs import Pair as Pair
from gramian.svm._pairs import PairGrams as PairGrams
from gramian.svm._pairs import PairTable as PairTable
from gramian.svm._pairs import pair_fields as pair_fields
from gramian.svm._parts import Indexing as Indexing
from gramian.svm._parts import Parts as Parts
from gramian.svm._parts import assemble_svm as assemble_svm
from gramian.svm._parts import parts_of as parts_of
from gramian.svm._perceptron import KernelPerceptron
from gramian.svm._probability import Calibration as Calibration
from gramian.svm._probability import Seed as Seed
from gramian.svm._probability import identities as identities
from gramian.svm._regression import SVR, NuSVR
from gramian.svm._regression import BaseSVR as BaseSVR
from gramian.svm._search import SVCCV, SVRCV
from gramian.svm._single import single_fields as single_fields
from gramian.svm._training import ClassSettings as ClassSettings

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
