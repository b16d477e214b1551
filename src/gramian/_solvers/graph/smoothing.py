"""Fitting a function's values at every node of a graph, by Newton's method.

For each output it minimises Σ_i w_i loss(y_i, f[node_i]) + α/2 fᵀ(L + εI)f. The Hessian is as
sparse as the graph, so conjugate gradients find each step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gramian._arrays import Rows
from gramian._linalg import Bands, Laplacian, multiply, solve_shifted
from gramian._runtime import Array, Resources, jit

# Outputs share the passes over the edges, but each needs several vectors of its own.
_GROUP = 8
_LOOSEST = 0.1
_SEARCH_STEPS = 40
_CANCELLED = 1e-4
# Far below any value that the solver resolves, and far above underflow.
_FAINT = 1e-100

Derivatives = Callable[[Array, Array], tuple[Array, Array]]
"""From targets and values to the loss's first and second derivatives in the values."""


def _squared(y: Array, f: Array) -> tuple[Array, Array]:
    return f - y, np.ones(f.shape)


def _squared_hinge(y: Array, f: Array) -> tuple[Array, Array]:
    inside = (y * f < 1).astype(np.float64)
    return inside * (f - y), inside


def _logistic(y: Array, f: Array) -> tuple[Array, Array]:
    wrong = expit(-y * f)
    return -y * wrong, wrong * expit(y * f)


LOSSES: dict[str, Derivatives] = {
    "squared": _squared,
    "squared_hinge": _squared_hinge,
    "logistic": _logistic,
}


class Smoothing(NamedTuple):
    laplacian: Laplacian
    nodes: Array
    targets: Array  # (samples, outputs)
    weights: Array  # the samples' weights, divided by α
    epsilon: float
    loss: str
    tol: float
    max_iter: int


class Smoothed(NamedTuple):
    values: Array  # (nodes, outputs)
    n_iter: int
    residual: float  # the largest norm of an output's gradient, relative to that at f = 0
    stopped: bool


def smooth(
    problem: Smoothing, resources: Resources, on_step: Callable[[Callable[[], Smoothed]], bool]
) -> Smoothed:
    """After each Newton step, `on_step` may ask for the solution, and returns whether to stop."""
    n_outputs, stopped = problem.targets.shape[1], False
    groups = [
        _Group(problem._replace(targets=problem.targets[:, outputs]), resources)
        for outputs in np.array_split(np.arange(n_outputs), -(-n_outputs // _GROUP))
    ]

    def solution() -> Smoothed:
        values = np.hstack([group.values for group in groups])
        residual = max(float(group.residuals.max()) for group in groups)
        return Smoothed(values, max(group.n_iter for group in groups), residual, stopped)

    while not stopped and sum(group.step() for group in groups):
        stopped = on_step(solution)
    if not np.isfinite((last := solution()).residual):
        raise ValueError("The fit overflowed. Scale the targets and weights, or raise alpha.")
    return last


class _Group:
    def __init__(self, problem: Smoothing, resources: Resources) -> None:
        self.problem, self.resources = problem, resources
        self.values = np.zeros((len(problem.laplacian), problem.targets.shape[1]))
        self.bands = Bands(problem.laplacian, self.values.shape[1], resources)
        self.n_iter = 0
        self.stalled = False
        self._measure(np.zeros(self.values.shape), first=True)

    def _penalty(self, vectors: Array) -> Array:
        """(L + εI) @ vectors"""
        out, rows = np.empty(vectors.shape), self.problem.laplacian.rows

        def task(_: int, top: int, bottom: int) -> None:
            multiply(rows, vectors, out, top, bottom)
            band = out[top:bottom]
            np.subtract((1 + self.problem.epsilon) * vectors[top:bottom], band, out=band)

        self.bands.run(task)
        return out

    def _derivatives(self, fitted: Array) -> tuple[Array, Array]:
        problem = self.problem
        slopes, curvatures = LOSSES[problem.loss](problem.targets, fitted)
        return slopes * problem.weights[:, None], curvatures * problem.weights[:, None]

    def _measure(self, penalty: Array, first: bool = False) -> None:
        """Find the gradient, from that of the penalty, and the Hessian's diagonal."""
        nodes = self.problem.nodes
        slopes, curvatures = self._derivatives(self.values[nodes])
        self.gradient, self.diagonal = penalty, np.full(penalty.shape, 1 + self.problem.epsilon)
        np.add.at(self.gradient, nodes, slopes)
        np.add.at(self.diagonal, nodes, curvatures)
        if first:
            self.scales = np.abs(slopes).max(axis=0)
            self.scales[self.scales == 0] = 1
        # As in `solve_shifted`: a small α must not hide the unlabelled nodes' rows.
        scaled = self.gradient / self.scales
        plain = np.einsum("ij,ij->j", scaled, scaled)
        scaled /= self.diagonal
        norms = np.sqrt([plain, np.einsum("ij,ij->j", scaled, scaled)])
        if first:
            # Opposite targets at one node can cancel, and leave only rounding to compare with.
            floors = _CANCELLED / np.array([np.ones(len(plain)), self.diagonal.max(axis=0)])
            self.first_norms = np.maximum(norms, floors)
        self.residuals = (norms / self.first_norms).max(axis=0)

    def step(self) -> bool:
        """Take a step for every output that needs and is allowed one. False if there was none."""
        problem, before = self.problem, self.residuals
        unsolved = before > problem.tol
        if not unsolved.any() or self.stalled or self.n_iter >= problem.max_iter:
            return False
        # Aim a little below the goal, since the solver's own residual drifts from the true one.
        shares = 0.5 * problem.tol / np.maximum(before, problem.tol)
        if problem.loss != "squared":
            # Far from the solution, an exact step on the quadratic model would be wasted.
            shares = np.maximum(shares, np.minimum(np.sqrt(before), _LOOSEST))
        self.gradient *= -1.0 * unsolved
        allowed = problem.max_iter - self.n_iter
        direction, n_iter, _ = solve_shifted(
            problem.laplacian, self.diagonal, self.gradient, shares, allowed, self.resources
        )
        self.n_iter += n_iter
        if problem.loss != "squared":
            direction *= self._step_lengths(direction)
        self.values += direction
        self._measure(self._penalty(self.values))
        # A step that is lost in the rounding of the values would be taken again and again.
        moved = np.abs(direction).max() > 1e-14 * np.abs(self.values).max()
        self.stalled = not (moved or (self.residuals < 0.5 * before).any())
        return True

    def _step_lengths(self, direction: Array) -> Array:
        """Minimise along each column, by Newton's method kept within a bracket."""
        nodes = self.problem.nodes
        fitted, moves = self.values[nodes], direction[nodes]
        stiffness = np.einsum("ij,ij->j", direction, self._penalty(direction))
        # `gradient` has been negated. Working from it avoids a difference of large sums.
        start = -np.einsum("ij,ij->j", direction, self.gradient)
        first_slopes, _ = self._derivatives(fitted)
        low, lengths = np.zeros(len(start)), np.ones(len(start))
        high = np.full(len(start), np.inf)
        for _ in range(_SEARCH_STEPS):
            slopes, curvatures = self._derivatives(fitted + lengths * moves)
            slope = start + lengths * stiffness + ((slopes - first_slopes) * moves).sum(axis=0)
            if (done := np.abs(slope) <= 0.01 * np.abs(start)).all():
                break
            low, high = np.where(slope < 0, lengths, low), np.where(slope < 0, high, lengths)
            with np.errstate(divide="ignore", invalid="ignore"):
                guess = lengths - slope / (stiffness + (curvatures * moves**2).sum(axis=0))
            guess = np.where((low < guess) & (guess < high), guess, (low + high) / 2)
            lengths = np.where(done | ~np.isfinite(guess), lengths, guess)
        return lengths


def extend_faintly(laplacian: Laplacian, nodes: Array, values: Array) -> Array:
    """Give nodes whose values are all 0 a faint copy of the nearest that are not.

    Values decay exponentially, so the solver meets its tolerance before it gets to nodes far from
    every label. Returns a mask of the nodes that are connected to one of `nodes`.
    """
    reached: Array = np.asarray(values.any(axis=1))
    reached[nodes] = True
    if not reached.all():
        queue = np.empty(len(reached), np.int64)
        size = int(np.count_nonzero(reached))
        queue[:size] = np.flatnonzero(reached)
        # Of two sources that are equally near, the stronger should win.
        queue[:size] = queue[:size][np.argsort(-np.abs(values[reached]).max(axis=1), kind="stable")]
        _spread(laplacian.rows, queue, size, reached, values)
    return reached


@jit
def _spread(rows: Rows, queue: Array, size: int, reached: Array, values: Array) -> None:
    n_sources, done = size, 0
    while done < size:
        node = queue[done]
        factor = _FAINT if done < n_sources else 1.0
        done += 1
        for at in range(rows.indptr[node], rows.indptr[node + 1]):
            other = rows.indices[at]
            if not reached[other]:
                reached[other], queue[size] = True, other
                size += 1
                for output in range(values.shape[1]):
                    values[other, output] = factor * values[node, output]
