"""The three solvers of the convex problem, and the concave-convex procedure around them.

Each solver minimises ½‖w‖² + Σ Cᵢ ξᵢ(w) − tangent(w), where the tangent is zero for the hinge. A
dual point is a mixture of each example's outputs. With v = tangent.slope − Σ mass · terms and
w = max(v, lower), its value is Σ mass · loss − tangent.offset − ½‖w‖².
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gramian._arrays import inner
from gramian._runtime import Array, borrowing
from gramian._solvers.structured.blocks import GAP, LOSS, make_blocks
from gramian._solvers.structured.oracle import Plane, Problem, finite
from gramian._solvers.structured.simplex import ascend, polish
from gramian._solvers.structured.terms import clip, new_weights

_MAX_ROUNDS = 50
# The average weighs the iterate at time t by about t to this power.
_RECENCY = 3


def bounded(v: Array, lower: Array) -> Array:
    return np.maximum(v, lower) if len(lower) else v


@borrowing
def _blend(target: Array, other: Array, share: float) -> None:
    for j in range(len(target)):
        target[j] += share * (other[j] - target[j])


def _rate(count: int) -> float:
    """The share of the newest of `count` iterates in their average."""
    return (_RECENCY + 1) / (count + _RECENCY)


class Iterate(NamedTuple):
    """The weights after a pass. The objectives are NaN if it didn't evaluate them."""

    w: Array
    primal: float = np.nan
    dual: float = np.nan


class Solver(Protocol):
    def iterate(self, tangent: Plane, max_iter: int) -> Iterator[Iterate]:
        """Make up to `max_iter` passes, and evaluate at least the last."""


class _Stochastic:
    """Passes in random order, whose iterates are averaged and now and then evaluated."""

    def __init__(self, problem: Problem, rng: np.random.RandomState) -> None:
        self.problem, self.rng = problem, rng
        self.v = new_weights(problem.n_weights)
        self.w = self.v.copy() if len(problem.lower) else self.v
        # Averaging touches every weight, so it is done only as often as a pass outweighs that.
        n = len(problem.active)
        self.n_pieces = int(np.clip(min(200 * n // max(problem.n_weights, 1), n // 32), 1, 16))

    def _pieces(self) -> list[Array]:
        return np.array_split(self.rng.permutation(self.problem.active), self.n_pieces)

    def _pass(self, number: int, tangent: Plane) -> Iterator[Array]:
        """Yield the weights after each piece of a pass."""
        raise NotImplementedError

    def _dual(self) -> float:
        raise NotImplementedError

    def _rival(self, gap: float) -> Array | None:
        """Weights that may have a smaller gap than the average's."""
        return None

    def iterate(self, tangent: Plane, max_iter: int) -> Iterator[Iterate]:
        def evaluate(w: Array) -> Iterate:
            primal = inner(w, 0.5 * w - tangent.slope) + self.problem.risk(w) - tangent.offset
            return Iterate(w.copy(), primal, self._dual() - tangent.offset)

        average, count, due = new_weights(len(self.v)), 0, 5
        for number in range(1, max_iter + 1):
            for w in self._pass(number, tangent):
                count += 1
                _blend(average, w, _rate(count))
            if number < min(due, max_iter):
                yield Iterate(average)
                continue
            # An evaluation costs most of a pass.
            due = number + max(5, number // 5)
            best = evaluate(average)
            if (rival := self._rival(best.primal - best.dual)) is not None:
                best = min(best, evaluate(rival), key=lambda each: each.primal)
            yield best


class FrankWolfe(_Stochastic):
    """Block-coordinate Frank-Wolfe (Lacoste-Julien et al., 2013) with corrective steps.

    On its own, it needs passes in proportion to C, because each block's step throws the weights
    about for the others. So each pass is damped by a proximal term around the weights w₀ that it
    starts from: they are (1 − θ) w₀ + θ u, where u is the masses' own v. The duality gap has two
    shares, the blocks' gaps and ½‖w − u‖². A small θ lowers the first and raises the second, so θ
    is adapted to keep them in balance.
    """

    _BALANCE = 3.0

    def __init__(self, problem: Problem, rng: np.random.RandomState, cache_bytes: float) -> None:
        super().__init__(problem, rng)
        n = max(len(problem.active), 1)
        # With few examples, an output that is of no use now is soon wanted again.
        patience = 50 // n + 2 * bool(problem.oracle.revisits)
        budget = int(min(cache_bytes / 8 / n, 2**40))
        self.blocks = make_blocks(problem.bounds, problem.n_weights, budget, patience)
        self.slope, self.u, self.mean_u, self.start = np.zeros((4, problem.n_weights))
        self.linear = self.mean_linear = self.gaps = 0.0
        self.damping, self.n_sweeps = 0.25, 0

    def _sweep(self, searching: bool) -> Generator[Array, None, float]:
        """Step on every block, and return the sum of their gaps."""
        self.v[:] = self.w
        _blend(self.v, self.u, self.damping)
        self.start[:] = self.v
        clip(self.v, self.problem.lower, self.w)
        gaps = 0.0
        for piece in self._pieces():
            self.blocks, totals = self.problem.improve(
                piece, self.w, self.v, self.blocks, searching, self.damping
            )
            self.linear += totals[LOSS]
            gaps += totals[GAP]
            yield self.w
        self.start -= self.v
        self.start /= self.damping
        self.u -= self.start
        self.n_sweeps += 1
        _blend(self.mean_u, self.u, _rate(self.n_sweeps))
        self.mean_linear += _rate(self.n_sweeps) * (self.linear - self.mean_linear)
        return gaps

    def _pass(self, number: int, tangent: Plane) -> Iterator[Array]:
        if number == 1:
            self.u += tangent.slope - self.slope
            self.slope, self.n_sweeps = tangent.slope, 0
        gaps = yield from self._sweep(searching=True)
        np.subtract(self.w, bounded(self.u, self.problem.lower), out=self.start)
        residual = 0.5 * inner(self.start, self.start)
        self.gaps = gaps + residual
        # The changes fade, so that the damping settles.
        ratio = min(max(self._BALANCE * residual / max(gaps, 1e-300), 1 / 16), 16.0)
        self.damping = min(max(self.damping * ratio ** min(0.25, 10 / number), 1e-9), 0.9)
        for _ in range(self.problem.oracle.revisits):
            yield from self._sweep(searching=False)

    def _dual(self) -> float:
        u, mean = bounded(self.u, self.problem.lower), bounded(self.mean_u, self.problem.lower)
        return max(self.linear - 0.5 * inner(u, u), self.mean_linear - 0.5 * inner(mean, mean))

    def _rival(self, gap: float) -> Array | None:
        return self.w if self.gaps < 2 * gap else None


class Subgradient(_Stochastic):
    """Stochastic subgradient steps of length about 2 / t.

    They make the weights a weighted mean of all the subgradients, kept as v / scale so that a
    step touches only its own terms. After a whole pass, that mean is also a dual point.
    """

    def _shift(self, change: Array) -> None:
        self.v += change
        clip(self.v, self.problem.lower, self.w)

    def _pass(self, number: int, tangent: Plane) -> Iterator[Array]:
        if number == 1:
            # As if a first pass had found only the true outputs.
            self._shift(tangent.slope - self.v)
            self.scale, self.linear = 1.0, 0.0
        drift = number / len(self.problem.active)
        tilted = tangent.slope.any()
        for piece in self._pieces():
            if tilted:
                self._shift(drift * len(piece) * tangent.slope)
            totals = self.problem.accumulate(
                piece, self.w, self.v, -1.0 * number, self.scale, drift
            )
            self.scale += drift * len(piece)
            self.linear += number * totals[LOSS]
            yield self.w / self.scale

    def _dual(self) -> float:
        return self.linear / self.scale - 0.5 * inner(self.w, self.w) / self.scale**2


class CuttingPlanes:
    """The one-slack cutting-plane method, which needs only `plane(w)`, a sum over the examples.

    Each plane is a new column of the dual. It is taken between the best weights so far and the
    master problem's, since the latter swing widely.
    """

    _PATIENCE = 50

    def __init__(
        self, plane: Callable[[Array], Plane], n_weights: int, lower: Array, cache_bytes: float
    ) -> None:
        self.plane, self.lower = plane, lower
        self.capacity = int(np.clip(cache_bytes / 8 / max(n_weights, 1), 16, 1000))
        # The first plane is that of the true outputs. Unused rows are never touched.
        self.slopes = np.zeros((self.capacity, n_weights))
        self.gram = np.zeros((self.capacity, self.capacity))
        self.offsets, self.masses, self.idle = np.zeros((3, self.capacity))
        self.masses[0], self.size = 1.0, 1
        self.best = np.zeros(n_weights)

    def _put(self, row: int, plane: Plane, mass: float) -> None:
        self.offsets[row], self.slopes[row] = plane
        self.masses[row], self.idle[row] = mass, 0
        with np.errstate(over="ignore", invalid="ignore"):
            products = finite(self.slopes[: self.size] @ plane.slope)
        self.gram[row, : self.size] = self.gram[: self.size, row] = products

    def _free_row(self) -> int:
        row = int(self.idle[: self.size].argmax())
        if self.idle[row] <= self._PATIENCE and self.size < self.capacity:
            self.size += 1
            return self.size - 1
        if self.masses[row] == 0:
            return row
        pair = np.argsort(self.masses)[:2]
        mass = self.masses[pair].sum()
        shares = self.masses[pair] / mass
        self._put(pair[1], Plane(shares @ self.offsets[pair], shares @ self.slopes[pair]), mass)
        return int(pair[0])

    def _master(self, tangent: Plane, tol: float) -> tuple[Array, float]:
        """Improve the mixture of planes, and return its weights and its dual value."""
        size = self.size
        slopes, masses, offsets = self.slopes[:size], self.masses[:size], self.offsets[:size]
        gram = self.gram[:size, :size].flatten()

        def weights() -> Array:
            return bounded(tangent.slope - masses @ slopes, self.lower)

        w = weights()
        # With bounds on w, the Gram matrix only bounds the curvature, so one solve falls short.
        for _ in range(30 if len(self.lower) else 1):
            values = offsets + slopes @ w
            if values.max() - masses @ values <= tol:
                break
            ascend(gram, 0, size, values, masses, tol, 1000 + 20 * size)
            # Newton steps cost the cube of the size, so they are kept for when pair steps stall.
            polish(self.gram[:size, :size], values, masses, 5 * tol, min(10**8 // size**3, 30))
            w = weights()
        self.idle[:size] = np.where(masses > 0, 0, self.idle[:size] + 1)
        return w, float(masses @ offsets) - tangent.offset - 0.5 * inner(w, w)

    def iterate(self, tangent: Plane, max_iter: int) -> Iterator[Iterate]:
        w, primal, dual, reach = self.best, np.inf, 0.0, 0.2
        for _ in range(max_iter):
            direction = w - self.best
            query = self.best + reach * direction
            plane = self.plane(query)
            gradient = query + plane.slope - tangent.slope
            value = inner(query, gradient - 0.5 * query) + plane.offset - tangent.offset
            if value < primal:
                self.best, primal = query, value
            downhill = inner(gradient, direction) < 0
            reach = min(reach * 1.5, 1.0) if downhill else max(reach * 0.8, 0.05)
            self._put(self._free_row(), plane, 0.0)
            w, dual = self._master(tangent, 0.02 * max(primal - dual, 0.0))
            yield Iterate(self.best, primal, dual)


class Solution(NamedTuple):
    """Where a fit stands. For the ramp, `dual` and `gap` are those of the last convex problem."""

    w: Array
    objective: float = np.nan
    dual: float = np.nan
    gap: float = np.nan
    n_iter: int = 0
    # The pass, gap and objective of each evaluation.
    history: Sequence[tuple[int, float, float]] = ()
    stopped: bool = False


def minimize(
    solver: Solver,
    n_weights: int,
    tol: float,
    max_iter: int,
    concave: Callable[[Array], Plane] | None = None,
    on_pass: Callable[[Solution], bool] = lambda solution: False,
) -> Solution:
    """Solve the convex problem, and then, given the ramp's `concave` part, a series of them.

    `on_pass` may return True to stop.
    """
    history: list[tuple[int, float, float]] = []

    def solve(solution: Solution, tangent: Plane, primal: float) -> Solution:
        best, dual = Iterate(solution.w, primal), 0.0
        for now in solver.iterate(tangent, max_iter):
            n_iter = solution.n_iter + 1
            if np.isnan(now.primal):
                solution = Solution(now.w, dual=solution.dual, n_iter=n_iter, history=history)
            else:
                best = now if now.primal < best.primal else best
                dual = max(dual, now.dual)
                gap = max(1 - dual / best.primal, 0.0) if best.primal > 0 else 0.0
                history.append((n_iter, gap, best.primal))
                solution = Solution(best.w, best.primal, dual, gap, n_iter, history)
            if on_pass(solution):
                return solution._replace(stopped=True)
            if solution.gap <= tol:
                break
        return solution

    tangent = Plane(0.0, np.zeros(n_weights))
    solution = solve(Solution(np.zeros(n_weights)), tangent, np.inf)
    previous = np.inf
    for remaining in range(_MAX_ROUNDS, -1, -1):
        if concave is None or solution.stopped:
            break
        w, old, tangent = solution.w, tangent, concave(solution.w)
        change = old.offset - tangent.offset + inner(w, old.slope - tangent.slope)
        solution = solution._replace(objective=solution.objective + change)
        if previous - solution.objective <= tol * solution.objective or not remaining:
            break
        # The new convex bound touches the ramp at w, so starting from it no round can go uphill.
        previous = solution.objective
        solution = solve(solution, tangent, previous)
    return solution
