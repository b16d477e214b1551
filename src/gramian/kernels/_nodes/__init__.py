"""Kernels between the nodes of one graph."""

from gramian.kernels._nodes._encoding import Pool
from gramian.kernels._nodes._filters import Recurrence
from gramian.kernels._nodes._input import Numbering, OnGraph, as_nodes, freeze, laplacian_of
from gramian.kernels._nodes._kernels import (
    EPSILON,
    Diffusion,
    NodeKernel,
    PStepRandomWalk,
    RegularizedLaplacian,
    Spectral,
)
