"""Learning a kernel on the columns of a table, and regression with it at any size."""

from gramian._solvers.metric import experts, learning
from gramian._solvers.metric.blocks import CONSTANT, Block, ridge_of
from gramian._solvers.metric.calibration import Link, fit_link
from gramian._solvers.metric.experts import Experts, LeftOut, Rows, Scorer, fit_experts
from gramian._solvers.metric.importance import importances
from gramian._solvers.metric.learning import Family, Learned, Task, learn
from gramian._solvers.metric.metric import Metric
from gramian._solvers.metric.regions import partition
from gramian._solvers.metric.warps import cut
