"""Partial Cholesky factors, ridge regression and Gaussian processes."""

from gramian._solvers.lowrank import iterative
from gramian._solvers.lowrank.centers import Basis, passes
from gramian._solvers.lowrank.cholesky import (
    CLEARLY_NEGATIVE,
    PartialCholesky,
    noise_level,
    rounding,
)
from gramian._solvers.lowrank.iterative import MANY_SAMPLES, NoisySystem, solve_on_samples
from gramian._solvers.lowrank.pivoting import (
    best_pivots,
    greedy_pivots,
    largest_pivots,
    random_pivots,
)
from gramian._solvers.lowrank.posterior import (
    Posterior,
    Problem,
    exact_posterior,
    posterior_on_centers,
)
from gramian._solvers.lowrank.preconditioner import condition
from gramian._solvers.lowrank.reduction import Sum, reduce
from gramian._solvers.lowrank.ridge import (
    Solution,
    centre_matrix,
    iterate_on_centers,
    solve_directly,
    solve_exact,
    solve_on_centers,
    whole_matrix,
)
