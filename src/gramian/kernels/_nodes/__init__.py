"""Kernels between the nodes of one graph."""

from gramian.kernels._nodes._kernels import (
    Diffusion,
    PStepRandomWalk,
    RegularizedLaplacian,
    Spectral,
)

__all__ = ["Diffusion", "PStepRandomWalk", "RegularizedLaplacian", "Spectral"]
