"""Kernels between whole graphs."""

from gramian.kernels._graphs._graph import Graph
from gramian.kernels._graphs._propagation import Propagation
from gramian.kernels._graphs._random_walk import RandomWalk
from gramian.kernels._graphs._shortest_path import ShortestPath
from gramian.kernels._graphs._weisfeiler_lehman import WeisfeilerLehman

__all__ = ["Graph", "Propagation", "RandomWalk", "ShortestPath", "WeisfeilerLehman"]
