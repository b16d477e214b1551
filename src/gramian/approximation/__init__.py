"""Low-rank and random-feature methods, and the kernel estimators that scale by them."""

from gramian._base import publish
from gramian.approximation._base import check_outputs as check_outputs
from gramian.approximation._base import checked_basis as checked_basis
from gramian.approximation._cholesky import PivotedCholesky
from gramian.approximation._fourier import RandomFourierFeatures
from gramian.approximation._gaussian_process import KernelGPRegressor
from gramian.approximation._nystroem import Nystroem
from gramian.approximation._pca import KernelPCA
from gramian.approximation._reduction import reduce_set
from gramian.approximation._ridge import KernelRidge, KernelRidgeClassifier

__all__ = [
    "KernelGPRegressor",
    "KernelPCA",
    "KernelRidge",
    "KernelRidgeClassifier",
    "Nystroem",
    "PivotedCholesky",
    "RandomFourierFeatures",
    "reduce_set",
]
publish(__name__)
