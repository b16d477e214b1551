"""Kernels between whole graphs."""

from gramian.kernels._graphs._graph import Graph

__all__ = ["Graph"]
