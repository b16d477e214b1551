"""Multiple kernel learning: how much each view of the data matters."""

from gramian._base import publish
from gramian.mkl._base import BaseMKL as BaseMKL
from gramian.mkl._bound import rademacher_bound
from gramian.mkl._classifier import MKLClassifier
from gramian.mkl._precomputed import check_matrix as check_matrix
from gramian.mkl._precomputed import read_matrices as read_matrices
from gramian.mkl._single import MKLOneClass, MKLRegressor

__all__ = ["MKLClassifier", "MKLOneClass", "MKLRegressor", "rademacher_bound"]

publish(__name__)
