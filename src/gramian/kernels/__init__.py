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
from gramian.kernels import _features  # noqa
from gramian.kernels._features import *  # noqa
__all__ += _features.__all__  # noqa
from gramian.kernels import _graphs  # noqa
from gramian.kernels._graphs import *  # noqa
__all__ += _graphs.__all__  # noqa
from gramian.kernels import _nodes  # noqa
from gramian.kernels._nodes import *  # noqa
__all__ += _nodes.__all__  # noqa
from gramian.kernels import _strings  # noqa
from gramian.kernels._strings import *  # noqa
__all__ += _strings.__all__  # noqa
from gramian.kernels import _trees  # noqa
from gramian.kernels._trees import *  # noqa
__all__ += _trees.__all__  # noqa
publish(__name__)
