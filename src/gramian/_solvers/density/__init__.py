"""Kernel density estimates: sums that are right relative to their own size."""

from gramian._solvers.density.decaying import Decay
from gramian._solvers.density.grid import Grid
from gramian._solvers.density.sums import KernelMeans
