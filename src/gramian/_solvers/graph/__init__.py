"""Smoothing and cutting on one graph."""

from gramian._solvers.graph.balance import rebalance
from gramian._solvers.graph.fiedler import best_cut, second_eigenvector
from gramian._solvers.graph.floods import Floods
from gramian._solvers.graph.smoothing import LOSSES, Smoothed, Smoothing, extend_faintly, smooth
