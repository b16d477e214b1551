"""Minimising ½‖w‖² + Σᵢ Cᵢ ξᵢ(w), where an oracle finds the output that sets each ξᵢ."""

from gramian._solvers.structured.assignment import assign, best_matching, descending
from gramian._solvers.structured.chain import Chains, decode_chains, n_best
from gramian._solvers.structured.graduated import Arcs, edge_slopes
from gramian._solvers.structured.lattice import PADDING, padded
from gramian._solvers.structured.matching import (
    FREE,
    LABEL,
    MATCHED,
    PENALTY,
    REWARD,
    Matchings,
    Pairs,
    match,
    node_gains,
)
from gramian._solvers.structured.oracle import Oracle, Plane, Problem, check_weights_fit, searches
from gramian._solvers.structured.orderings import (
    worst_for_auc,
    worst_for_f1,
    worst_for_precision,
    worst_ranking,
)
from gramian._solvers.structured.segments import Segments, decode_segments
from gramian._solvers.structured.solvers import (
    CuttingPlanes,
    FrankWolfe,
    Solution,
    Solver,
    Subgradient,
    minimize,
)
from gramian._solvers.structured.terms import (
    UNIT,
    StridedRows,
    Terms,
    make_rows,
    plain,
    put,
    row_dot,
)
