"""Kernels between the nodes of one graph."""

from gramian.kernels._nodes import _encoding, _filters, _kernels
from gramian.kernels._nodes._encoding import Nodes
from gramian.kernels._nodes._input import OnGraph, as_nodes, freeze, laplacian_of, node_numbers
from gramian.kernels._nodes._kernels import (
    EPSILON,
    Diffusion,
    NodeKernel,
    PStepRandomWalk,
    RegularizedLaplacian,
    Spectral,
)
