"""Kernels on dense and sparse vectors."""

from gramian.kernels._vectors._separable import BSpline
from gramian.kernels._vectors._histogram import Chi2
from gramian.kernels._vectors._dot import ConditionalExpectation
from gramian.kernels._vectors._histogram import HistogramIntersection
from gramian.kernels._vectors._radial import Laplacian
from gramian.kernels._vectors._dot import Linear
from gramian.kernels._vectors._radial import Matern
from gramian.kernels._vectors._tanimoto import MinMax
from gramian.kernels._vectors._periodic import Periodic
from gramian.kernels._vectors._dot import Polynomial
from gramian.kernels._vectors._dot import PowerSeries
from gramian.kernels._vectors._radial import RBF
from gramian.kernels._vectors._radial import RadialKernel
from gramian.kernels._vectors._radial import RationalQuadratic
from gramian.kernels._vectors._dot import Sigmoid
from gramian.kernels._vectors._separable import Sinc
from gramian.kernels._vectors._tanimoto import Tanimoto
from gramian.kernels._vectors._base import VectorKernel
from gramian.kernels._vectors._dot import Vovk
from gramian.kernels._vectors._base import numbers
from gramian.kernels._vectors._separable import spline_pieces
