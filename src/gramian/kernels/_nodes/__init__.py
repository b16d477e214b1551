"""Kernels between the nodes of one graph."""

from gramian.kernels._nodes._kernels import Diffusion
from gramian.kernels._nodes._kernels import EPSILON
from gramian.kernels._nodes._kernels import NodeKernel
from gramian.kernels._nodes._input import Numbering
from gramian.kernels._nodes._input import OnGraph
from gramian.kernels._nodes._kernels import PStepRandomWalk
from gramian.kernels._nodes._encoding import Pool
from gramian.kernels._nodes._filters import Recurrence
from gramian.kernels._nodes._kernels import RegularizedLaplacian
from gramian.kernels._nodes._kernels import Spectral
from gramian.kernels._nodes._input import as_nodes
from gramian.kernels._nodes._input import freeze
from gramian.kernels._nodes._input import laplacian_of
