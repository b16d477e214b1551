"""Learning a kernel on the columns of a table, and regression with it at any size."""

from gramian._solvers.metric.blocks import Block
from gramian._solvers.metric.blocks import CONSTANT
from gramian._solvers.metric.experts import Experts
from gramian._solvers.metric.learning import Family
from gramian._solvers.metric.learning import Learned
from gramian._solvers.metric.experts import LeftOut
from gramian._solvers.metric.calibration import Link
from gramian._solvers.metric.metric import Metric
from gramian._solvers.metric.experts import Rows
from gramian._solvers.metric.experts import Scorer
from gramian._solvers.metric.learning import Task
from gramian._solvers.metric.warps import cut
from gramian._solvers.metric import experts
from gramian._solvers.metric.experts import fit_experts
from gramian._solvers.metric.calibration import fit_link
from gramian._solvers.metric.importance import importances
from gramian._solvers.metric.learning import learn
from gramian._solvers.metric import learning
from gramian._solvers.metric.regions import partition
from gramian._solvers.metric.blocks import ridge_of
