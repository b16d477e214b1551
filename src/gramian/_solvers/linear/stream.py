"""The dual cached loops of Matsushima, Vishwanathan and Smola (KDD 2012).

The caller's thread reads. In each pass it sums the losses of the weights that stood at the pass's
start, and offers the cache the samples that may matter. The trainer's thread updates cached samples
all the while. Those losses and the dual's current value give the gap over all the data.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from gramian._arrays import MAX_WIDTH, Rows, combine, inner, square_norms
from gramian._runtime import Array, Resources
from gramian._solvers.linear import losses
from gramian._solvers.linear.cache import Cache
from gramian._solvers.linear.losses import Loss
from gramian._solvers.linear.machines import Block, Coding, Machines, survey
from gramian._solvers.linear.problem import (
    Eased,
    Penalty,
    Problem,
    Proximal,
    Solution,
    require_weights,
    typical,
)
from gramian._solvers.linear.solver import solve_part
from gramian._solvers.linear.trainer import Trainer

Blocks = Callable[[], Iterable[Block]]
"""Starts a pass over the stream."""

# The trainer looks for new blocks after so many entries.
_STINT = 1 << 19
# Work that is of no account, in entries.
_CHEAP = 3e6
# A fit holds about this many copies of the weights.
COPIES = 8


def _enlarged(array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    common = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    larger[common] = array[common]
    return larger


class DualCachedLoops:
    """Machines that train on one stream. Use it while `trainer` is entered.

    Give every block to `greet` in a first pass, then call `begin`, and `run_pass` until satisfied
    with `solutions`.
    """

    def __init__(
        self, loss: Loss, penalty: Penalty, bias: float, resources: Resources, tol: float, seed: int
    ) -> None:
        self.penalty, self.bias, self.tol, self._resources = penalty, bias, tol, resources
        self.cache, self.trainer = Cache(resources, seed), Trainer(self._train)
        self._rng = np.random.default_rng(seed)
        blank = np.zeros((0, 1))
        self.machines = Machines(
            loss, Coding(blank, blank), penalty.l1, np.zeros(0), blank, np.zeros(0), blank.T
        )
        self.solutions: list[Solution] = []
        self._goal = self._stiffness = 0.0
        self._stream_work, self._patience, self._last_gap = 0, 0, math.inf

    def _train(self) -> bool:
        self.cache.train(self.machines, self.bias, _STINT)
        return not self.cache.checked or self.cache.gap > self._goal

    def _eased(self, centre: Array, stiffness: float) -> Proximal:
        return (Eased if self.penalty.l2 else Proximal)(self.penalty, centre, stiffness)

    def _reshape(self, coding: Coding, n_rows: int, width: int) -> None:
        """Make room. New machines and samples start with duals of 0."""
        old, count = self.machines, len(coding.costs)
        require_weights(self._resources, count, width, copies=COPIES, n_rows=n_rows)
        shared = _enlarged(old.shared[:, :-1], (count, width + 1))
        shared[:, -1] = _enlarged(old.shared[:, -1], (count,))
        self.machines = old._replace(
            coding=coding,
            l2=np.full(count, self._eased(np.zeros(1), self._stiffness).penalty.l2),
            shared=np.ascontiguousarray(shared),
            conjugates=_enlarged(old.conjugates, (count,)),
            duals=_enlarged(old.duals, (n_rows, count)),
        )
        self.cache.held = _enlarged(self.cache.held, (n_rows,))

    def _offer(self, block: Block, chosen: Array) -> None:
        order = self._rng.permutation(chosen)
        self.trainer.submit(partial(self.cache.admit, self.machines, block, order))

    def greet(self, block: Block, coding: Coding) -> None:
        """Train on a block of the first pass. `coding` may gain machines and classes as it goes.

        This needs an L2 part in the penalty.
        """
        if not block.first:
            costs = coding.of(0, block.labels, block.weights)[1]
            self._stiffness = typical(costs * square_norms(block.rows))
        end, width = block.first + block.rows.n_rows, block.rows.width
        room, wide = len(self.machines.duals), self.machines.shared.shape[1] - 1
        if end > room or width > wide or coding.costs.shape != self.machines.coding.costs.shape:
            self.trainer.pause()
            wide = wide if width <= wide else min(width + width // 8, MAX_WIDTH)
            self._reshape(coding, room if end <= room else 2 * end, wide)
            self.trainer.resume()
        self._offer(block, np.flatnonzero(block.weights))

    def restate(self, loss: Loss, penalty: Penalty, bias: float) -> None:
        """Change the problem, which may depend on a first pass in which nothing was trained."""
        self.penalty, self.bias = penalty, bias
        self.machines = self.machines._replace(loss=loss, l1=penalty.l1)

    def begin(self, coding: Coding, n_rows: int, width: int, keep: bool) -> None:
        """End the first pass, and `keep` or forget its training. Blocks now have this width."""
        self.trainer.pause()
        if not keep:
            self._reshape(Coding(*(table[:0] for table in coding)), 0, 0)
            self.cache.clear()
        self._reshape(coding, n_rows, width)
        zeros = np.zeros(width + 1)
        self._proximals = [self._eased(zeros, self._stiffness) for _ in coding.costs]
        self._candidates = self._proximals[0].penalty.weights(self.machines.shared)
        self.solutions = [
            Solution(zeros, column, math.inf, 0.0, []) for column in self.machines.duals.T
        ]

    def load(self, blocks: Blocks, duals: Array | None, weights: Array | None) -> None:
        """Start from a guess or from nothing, in a pass that takes the place of `greet`'s work.

        The cache is then filled, which shows whether the samples all fit.
        """
        machines, stiffness = self.machines, np.zeros(len(self.solutions))
        for block in blocks():
            some = slice(block.first, block.first + block.rows.n_rows)
            norms = square_norms(block.rows)
            for k in range(len(stiffness)):
                targets, costs = machines.coding.of(k, block.labels, block.weights)
                stiffness[k] += typical(costs * norms) * len(norms) / len(machines.duals)
                if duals is not None:
                    dual = duals[some, k].copy()
                    losses.make_feasible(machines.loss, targets, costs, dual)
                    machines.duals[some, k] = dual
                    machines.shared[k] += combine(block.rows, dual)
                    conjugates = losses.conjugate_sum(machines.loss, targets, costs, dual, 1.0)
                    machines.conjugates[k] += conjugates
        if weights is not None:
            self._candidates = np.ascontiguousarray(weights)
        for k, centre in enumerate(self._candidates):
            self._proximals[k] = proximal = self._eased(centre, float(stiffness[k]))
            machines.shared[k] += proximal.pull
            machines.l2[k] = proximal.penalty.l2
        self._certify()
        for block in blocks():
            self.cache.admit(machines, block, np.flatnonzero(block.weights))
            if not self.cache.complete:
                break

    def problem(self, machine: int, rows: Rows, penalty: Penalty) -> Problem:
        """A machine's problem on the cached samples."""
        terms = self.machines.coding.of(machine, *self.cache.samples()[1:])
        return Problem(rows, *terms, self.machines.loss, penalty)

    def run_pass(self, blocks: Blocks) -> None:
        machines, cache, weights = self.machines, self.cache, self._candidates
        sums, self._stream_work = np.zeros(len(weights)), 0
        mean, mass, sampled = np.zeros_like(weights), 0.0, 0
        cache.restart()
        self.trainer.resume()
        for block in blocks():
            violations = np.empty(block.rows.n_rows)
            # The trainer may be changing the duals, which at worst puts off a sample by one pass.
            survey(machines, block, weights, sums, violations)
            held = cache.held[block.first : block.first + len(violations)]
            wanted = (violations >= cache.cutoff) & (violations > -math.inf) & ~held
            if wanted.any():
                self._offer(block, np.flatnonzero(wanted))
            self._stream_work += block.rows.work
            if cache.crowded and self._stream_work > sampled + 16 * weights.shape[1]:
                # Later iterates weigh more. A torn copy is as good as any, since it is evaluated.
                sampled = self._stream_work
                mass += sampled
                mean += (machines.shared - mean) * (sampled / mass)
        self.trainer.pause()
        if not np.isfinite(sums).all():
            raise ValueError("The loss overflows. Scale the data, or lower C.")
        for k, solution in enumerate(self.solutions):
            objective = sums[k] + self.penalty.value(weights[k])
            if objective < solution.objective:
                solution = solution._replace(weights=weights[k], objective=float(objective))
            self.solutions[k] = solution
        self._certify()
        self._candidates = self._prepare_next(sums, mean if mass else None)
        for solution in self.solutions:
            solution.history.append((solution.objective, solution.bound))

    def _certify(self) -> None:
        for k, solution in enumerate(self.solutions):
            shared = self.machines.shared[k] - self._proximals[k].pull
            bound = self.penalty.scaled_bound(shared, float(self.machines.conjugates[k]))
            self.solutions[k] = solution._replace(bound=max(bound, solution.bound))
        self._goal = 0.02 * self.tol * min(solution.bound for solution in self.solutions)

    def _prepare_next(self, sums: Array, mean: Array | None) -> Array:
        """The next weights to evaluate.

        In a crowded cache each arrival jolts the shared vector, so that its `mean` is better.
        """
        machines, gap = self.machines, max(solution.gap for solution in self.solutions)
        if gap <= self.tol:
            return self._candidates
        # When passes gain little and the cached samples are to blame, reading has to wait.
        self._patience = self._patience + 1 if gap > 0.7 * self._last_gap else 0
        self._last_gap = gap
        total = sum(solution.objective - solution.bound for solution in self.solutions)
        blamed = self.cache.gap > 0.3 * total or self._stream_work < _CHEAP
        if settling := self._patience >= 2 and blamed and self.cache.count:
            self.cache.gap = 0.0
        candidates = np.empty_like(self._candidates)
        for k, proximal in enumerate(self._proximals):
            shared = machines.shared[k]
            candidates[k] = proximal.penalty.weights(shared if mean is None else mean[k])
            if settling and self.solutions[k].gap > self.tol:
                candidates[k] = self._settle(k, candidates[k].copy())
            if proximal.needed:
                before, now = self._candidates[k], proximal.penalty.weights(shared)
                primal = sums[k] + proximal.penalty.value(before) - inner(proximal.pull, before)
                dual = -0.5 * proximal.penalty.l2 * inner(now, now) - machines.conjugates[k]
                shared -= proximal.pull
                proximal.advance(candidates[k].copy(), shared, primal - dual)
                shared += proximal.pull
                machines.l2[k] = proximal.penalty.l2
        self._certify()
        return candidates

    def _settle(self, k: int, guess: Array) -> Array:
        """Solve a machine on the cached samples, by Newton's method if need be."""
        machines, solution = self.machines, self.solutions[k]
        rows = self.cache.rows(machines.shared.shape[1] - 1, self.bias)
        problem, ids = self.problem(k, rows, self._proximals[k].penalty), self.cache.samples()[0]
        before = machines.duals[ids, k]
        budget = min(2.0**self._patience / 4, 32) * (self._stream_work + _CHEAP)
        goal = 0.03 * (solution.objective - solution.bound)
        seed = int(self._rng.integers(2**31))
        part = solve_part(problem, machines.shared[k], before, seed, budget, goal, guess)
        machines.duals[ids, k] = part.dual
        machines.shared[k] += combine(rows, part.dual - before)
        machines.conjugates[k] += problem.conjugate_sum(part.dual) - problem.conjugate_sum(before)
        return part.weights
