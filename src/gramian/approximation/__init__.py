"""Low-rank and random-feature methods, and the kernel estimators that scale by them."""

from gramian._base import publish
from gramian.approximation._cholesky import PivotedCholesky
from gramian.approximation._fourier import RandomFourierFeatures
from gramian.approximation._gaussian_process import KernelGPRegressor
from gramian.approximation._nystroem import Nystroem
from gramian.approximation._pca import KernelPCA
from gramian.approximation._reduction import reduce_set
from gramian.approximation._ridge import BaseRidge as BaseRidge
from gramian.approximation._ridge import KernelRidge, KernelRidgeClassifier
from gramian.approximation._ridge import assemble_ridge as assemble_ridge
from gramian.approximation._ridge_steps import RidgeFit as RidgeFit
from gramian.approximation._ridge_steps import RidgeSettings as RidgeSettings
from gramian.approximation._ridge_steps import report_ridge as report_ridge
from gramian.approximation._ridge_steps import ridge_fields as ridge_fields
from gramian.approximation._steps import Reader as Reader
from gramian.approximation._steps import check_outputs as check_outputs
from gramian.approximation._steps import checked_basis as checked_basis
from gramian.approximation._steps import settings_of as settings_of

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
