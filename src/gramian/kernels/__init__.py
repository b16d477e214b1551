"""Kernels: similarities that any estimator in gramian accepts."""

from gramian._base.saved import publish
from gramian.kernels._algebra import Normalized, Product, Scaled, Sum
from gramian.kernels._base import Kernel
from gramian.kernels._columns import Multitask, OnColumns
from gramian.kernels._conformance import check_kernel
from gramian.kernels._convolution import Convolution
from gramian.kernels._custom import Pairwise, Stationary
from gramian.kernels._dot import (
    ConditionalExpectation,
    Linear,
    Polynomial,
    PowerSeries,
    Sigmoid,
    Vovk,
)
from gramian.kernels._histogram import Chi2, HistogramIntersection
from gramian.kernels._mercer import MercerReport, check_mercer
from gramian.kernels._radial import RBF, Laplacian, Matern
from gramian.kernels._separable import BSpline, Sinc

__all__ = [
    "RBF",
    "BSpline",
    "Chi2",
    "ConditionalExpectation",
    "Convolution",
    "HistogramIntersection",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "MercerReport",
    "Multitask",
    "Normalized",
    "OnColumns",
    "Pairwise",
    "Polynomial",
    "PowerSeries",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sinc",
    "Stationary",
    "Sum",
    "Vovk",
    "check_kernel",
    "check_mercer",
]
publish(__name__)
