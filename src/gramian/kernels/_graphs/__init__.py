"""Kernels between whole graphs."""

from gramian.kernels._graphs._batch import ATTRIBUTES, LABEL, Batch
from gramian.kernels._graphs._propagation import Propagation
from gramian.kernels._graphs._random_walk import RandomWalk
from gramian.kernels._graphs._shortest_path import ShortestPath
from gramian.kernels._graphs._weisfeiler_lehman import WeisfeilerLehman
