"""Linear machines, solved through the conjugates of their loss and their penalty."""

from gramian._solvers.linear import descent, hashed, newton, solver
from gramian._solvers.linear.cache import Cache
from gramian._solvers.linear.consensus import Columns, Consensus, Part, Reply, Request, balanced
from gramian._solvers.linear.free_intercept import solve_free
from gramian._solvers.linear.hashed import (
    N_KEYS,
    Examples,
    Progress,
    Table,
    learn_batch,
    score,
    solve_together,
    stiffen,
    undone_on_failure,
)
from gramian._solvers.linear.intercept import FreeIntercept
from gramian._solvers.linear.losses import Loss
from gramian._solvers.linear.machines import Block, Coding
from gramian._solvers.linear.multiclass import solve_joint
from gramian._solvers.linear.problem import (
    Penalty,
    Problem,
    Solution,
    check_width,
    relative_gap,
    require_weights,
)
from gramian._solvers.linear.solver import solve
from gramian._solvers.linear.stream import COPIES, DualCachedLoops
from gramian._solvers.linear.systems import moments, solve_positive
