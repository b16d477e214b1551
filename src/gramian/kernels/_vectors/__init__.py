"""Kernels on dense and sparse vectors."""

from gramian.kernels._vectors._base import VectorKernel, numbers
from gramian.kernels._vectors._dot import (
    ConditionalExpectation,
    Linear,
    Polynomial,
    PowerSeries,
    Sigmoid,
    Vovk,
)
from gramian.kernels._vectors._histogram import Chi2, HistogramIntersection
from gramian.kernels._vectors._periodic import Periodic
from gramian.kernels._vectors._radial import RBF, Laplacian, Matern, RadialKernel, RationalQuadratic
from gramian.kernels._vectors._separable import BSpline, Sinc, spline_pieces
from gramian.kernels._vectors._tanimoto import MinMax, Tanimoto
