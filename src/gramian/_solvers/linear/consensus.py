"""One linear problem whose samples are in several parts, by consensus ADMM.

In each round every part solves its own problem, pulled towards a centre instead of towards 0, and
the weights are then set between the parts' solutions. The parts' duals together are always a
feasible point of the whole dual, so every round ends with a true duality gap. Duals are only warm
starts here: a part that has lost its own carries on.
"""

from functools import reduce
from operator import add, mul
from typing import NamedTuple

import numpy as np

from gramian._arrays import Rows, combine, compact, inner, sparse_rows
from gramian._runtime import Array
from gramian._solvers.linear.problem import Penalty, Problem, Solution, relative_gap
from gramian._solvers.linear.solver import Solver

# The best pull lies between the penalty's curvature and the loss's. This is the latter's power.
_PULL_POWER = 0.7
# Together, the parts' solves may be off by this share of the gap.
_LOCAL_SHARE = 1e-3
_LOCAL_ITERATIONS = 10
_RELAXATION = 1.6
_HISTORY = 10
_HISTORY_BYTES = 2**29


class Columns(NamedTuple):
    """The places of a part's columns among the weights, and the square root of each one's pull."""

    places: Array
    roots: Array


class Request(NamedTuple):
    """Vectors are in the part's own columns and units."""

    weights: Array
    centre: Array
    strength: float
    goal: float


class Reply(NamedTuple):
    loss_sum: float
    """At the weights of the request."""
    shared: Array
    conjugate_sum: float


def balanced(rows: Rows, costs: Array, n_parts: int) -> tuple[Rows, Columns]:
    """Drop unused columns, and scale the rest so that the same pull suits them all."""
    places = np.arange(rows.width + 1)
    if not rows.is_dense:
        rows, places = compact(rows)
    squares = rows._replace(values=np.square(rows.values, dtype=float), bias=rows.bias**2)
    curvatures = combine(sparse_rows(*squares), costs)
    if not np.isfinite(curvatures).all():
        raise ValueError("The squares of X overflow. Scale the data.")
    # Powers of two leave the values exact.
    roots = np.exp2(np.round(0.5 * np.log2((1 + n_parts * curvatures) ** _PULL_POWER / n_parts)))
    if rows.is_dense:
        values = (rows.values.reshape(-1, rows.width) / roots[:-1]).ravel()
    else:
        values = rows.values / roots[rows.indices]
    return sparse_rows(values, *rows[1:4], rows.bias / roots[-1]), Columns(places, roots)


class Part:
    """One part's problem, on `balanced` rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.dual: Array | None = None
        self.weights: Array | None = None

    def answer(self, request: Request, seed: int) -> Reply:
        problem, strength = self.problem, request.strength
        pulled = problem._replace(penalty=Penalty(0.0, strength))
        solver = Solver(pulled, seed, self.dual, self.weights, strength * request.centre)
        for _ in range(_LOCAL_ITERATIONS):
            solver.iterate(request.goal)
            if solver.objective - solver.bound <= request.goal:
                break
        self.dual, self.weights = solver.dual, solver.weights
        return Reply(
            problem.loss_sum(np.array(request.weights)),
            combine(problem.rows, solver.dual),
            problem.conjugate_sum(solver.dual),
        )


class Consensus:
    """The coordinator's side. Its state is one point: all the parts' weights plus multipliers."""

    def __init__(self, penalty: Penalty, size: int, parts: list[Columns]) -> None:
        self.penalty, self.size = penalty, size
        self.places, self.roots = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        self.cuts = np.cumsum([len(part.places) for part in parts])[:-1]
        self.pulls = self._total(self.roots)
        self.solution = Solution(np.zeros(size), np.zeros(0), np.inf, 0.0, [])
        self.strength = 1.0
        self.point = np.zeros(len(self.places))
        self._depth = int(np.clip(_HISTORY_BYTES // (2 * self.point.nbytes), 1, _HISTORY))
        self._anchor = (self.point, self.point)
        self._due = _HISTORY
        self._forget()

    def _total(self, vector: Array) -> Array:
        return np.bincount(self.places, vector * self.roots, self.size)

    def _agreed(self) -> tuple[Array, Array]:
        """The weights that the point stands for, also in the parts' columns and units."""
        l1, l2 = self.penalty.by_weight(self.size)
        pulled = self.strength * self._total(self.point)
        stiffness = l2 + self.strength * self.pulls
        weights = (pulled - pulled.clip(-l1, l1)) / np.where(stiffness > 0, stiffness, 1)
        return weights, weights[self.places] * self.roots

    def _forget(self) -> None:
        self._trail: list[tuple[Array, Array]] = []
        self._residual = np.inf

    def requests(self) -> list[Request]:
        _, spread = self._agreed()
        gap = self.solution.objective - self.solution.bound
        goal = _LOCAL_SHARE * gap / (len(self.cuts) + 1) if np.isfinite(gap) else 0.0
        weights, centres = np.split(spread, self.cuts), np.split(2 * spread - self.point, self.cuts)
        return [Request(*pair, self.strength, goal) for pair in zip(weights, centres, strict=True)]

    def update(self, replies: list[Reply]) -> None:
        weights, spread = self._agreed()
        shared = np.concatenate([reply.shared for reply in replies])
        objective = self.penalty.value(weights) + sum(reply.loss_sum for reply in replies)
        conjugates = sum(reply.conjugate_sum for reply in replies)
        bound = self.penalty.scaled_bound(self._total(shared), conjugates)
        best = self.solution
        if objective < best.objective:
            best = best._replace(weights=weights, objective=objective)
        self.solution = best = best._replace(bound=max(bound, best.bound))
        best.history.append((best.objective, best.bound))

        step = spread + shared / self.strength - self.point
        if best.n_iter > self._due:
            self._due = best.n_iter + max(_HISTORY, int(0.15 * best.n_iter))
            self._rebalance(step, spread, shared)
        else:
            self._accelerate(step)

    def _rebalance(self, step: Array, spread: Array, shared: Array) -> None:
        """Move the strength towards the ratio of how far the duals and the weights have moved."""
        primal, dual = spread - self._anchor[0], shared - self._anchor[1]
        self._anchor, before = (spread, shared), self.strength
        self.point = self.point + step
        _, spread = self._agreed()
        if primal.any() and dual.any():
            ratio = np.sqrt(inner(dual, dual) / inner(primal, primal))
            self.strength = float(np.clip(np.sqrt(before * ratio), before / 10, before * 10))
        elif dual.any():
            self.strength = before * 2
        self.point = spread + (self.point - spread) * (before / self.strength)
        self._forget()

    def _accelerate(self, step: Array) -> None:
        """Anderson acceleration, which falls back on the plain step if the residual has grown."""
        residual = inner(step, step)
        if len(self._trail) > 1 and residual > self._residual:
            self.point = self._trail[-1][0]
            return self._forget()
        self._residual = residual
        self._trail = [*self._trail, (self.point + _RELAXATION * step, step)][-self._depth :]
        points, steps = zip(*self._trail, strict=True)
        products = np.array([[inner(a, b) for b in steps] for a in steps])
        ridge = (1e-3 * residual or 1.0) * np.eye(len(steps))
        shares = np.linalg.solve(products + ridge, np.ones(len(steps)))
        self.point = reduce(add, map(mul, shares / shares.sum(), points))

    @property
    def gap(self) -> float:
        solution = self.solution
        return relative_gap(solution.objective, solution.bound) if solution.history else np.inf
