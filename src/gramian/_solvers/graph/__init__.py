"""Smoothing and cutting on one graph."""

from gramian._solvers.graph.floods import Floods
from gramian._solvers.graph.smoothing import LOSSES
from gramian._solvers.graph.smoothing import Smoothed
from gramian._solvers.graph.smoothing import Smoothing
from gramian._solvers.graph.fiedler import best_cut
from gramian._solvers.graph.smoothing import extend_faintly
from gramian._solvers.graph.balance import rebalance
from gramian._solvers.graph.fiedler import second_eigenvector
from gramian._solvers.graph.smoothing import smooth
