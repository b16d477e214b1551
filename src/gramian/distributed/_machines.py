"""The machines of `_solvers.smo.machines`, set up from sums over the shards in place of arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gramian._gram import order_of
from gramian._runtime import Array
from gramian._solvers.smo import Coordinator, Entries, Machine, Options, Problem, Settings, Status

# Below this share of the size that it could have, a ν-classifier's margin is taken to be 0.
_NO_MARGIN = 1e-12
_REFINING_STEPS = 2_000_000


class Recipe(NamedTuple):
    """How a shard makes its part of a machine's problem. With no `pair` or `tube`, of one class."""

    sizes: Array
    """Each shard's number of samples in it."""
    costs: tuple[float, float]
    """A box's size for each unit of weight, for positive variables and for negative ones."""
    fills: tuple[float, ...] = ()
    """For each group with a fixed total, the share of its boxes that this fills."""
    pair: tuple[int, int] | None = None
    tube: tuple[float, float] | None = None
    """The targets' centre, and epsilon."""
    weights: Entries | None = None
    """By position, weights in place of the samples' own."""

    def within(self, start: int, stop: float) -> "Recipe":
        """What a shard with these positions needs of it."""
        own, sizes = self.weights, self.sizes[:0]
        if own is not None:
            span = slice(*np.searchsorted(own.keys, [start, stop]))
            own = Entries(own.keys[span], own.values[span])
        return self._replace(sizes=sizes, weights=own)

    def piece(self, y: Array, weights: Array, positions: Array) -> tuple[Array, Problem, Array]:
        """Which of these samples take part, their problem, and its variables' keys."""
        ids = np.flatnonzero(np.isin(y, self.pair)) if self.pair else np.arange(len(y))
        y, weights = y[ids], weights[ids] if self.weights is None else self.weights.values
        samples, keys = np.arange(len(ids)), 2 * positions[ids]
        if self.tube:
            samples, signs = samples.repeat(2), np.tile([1.0, -1.0], len(ids))
            gain, keys = (
                y[samples] - self.tube[0] - signs * self.tube[1],
                keys[samples] + (signs < 0),
            )
        else:
            signs = np.where(y == self.pair[0], 1.0, -1.0) if self.pair else np.ones(len(ids))
            gain = np.zeros(len(ids)) if self.fills else signs
        # C may be infinite where a weight is 0.
        ends = signs * np.where(weights[samples] > 0, np.where(signs > 0, *self.costs), 0.0)
        ends *= weights[samples]
        groups = ((signs < 0) & (len(self.fills) == 2)).astype(np.intp)
        totals = tuple(fill * ends[groups == group].sum() for group, fill in enumerate(self.fills))
        bounds = np.minimum(ends, 0), np.maximum(ends, 0)
        return ids, Problem(gain, *bounds, samples, groups, totals or (0.0,)), keys


class Scales(NamedTuple):
    """The kernel's `spread`, and about its largest value."""

    spread: float
    largest: float


def _machine(solver: Coordinator, centre: float = 0.0) -> Machine:
    """Its coefficients are those of `solver.beta.coefficients()`."""
    intercept = float(solver.levels.mean()) + centre
    return Machine(
        solver.beta.coefficients().values,
        intercept,
        np.concatenate([np.empty(0), *solver.fitted]) + intercept,
        solver.objective,
        solver.n_iter,
        Status.STOPPED if solver.status is None else solver.status,
        solver.indefinite,
        history=tuple(solver.history),
    )


class Job(NamedTuple):
    """A machine to train, in the `unit` of its slopes. `then` gives a job that takes its place."""

    recipe: Recipe
    options: Options
    unit: float = 1.0
    convert: Callable[[Coordinator], Machine] = _machine
    closer: Callable[[Coordinator], Settings] | None = None
    then: Callable[[Machine], "Job"] | None = None

    def solver(self, beta: Entries, spread: float) -> Coordinator:
        recipe, (tol, max_iter, shrinking) = self.recipe, self.options[:3]
        settings = Settings(tol * self.unit, max_iter, shrinking)
        # A fold is trained for the sake of its decisions.
        n_groups, is_fold = max(len(recipe.fills), 1), recipe.weights is not None

        def by_reach(solver: Coordinator) -> Settings:
            """As `Settings.adaptive` has it."""
            terms = np.sqrt(np.square(solver.beta.values).sum()) * spread
            return settings._replace(tol=tol * max(solver.span, terms))

        closer = by_reach if recipe.tube or not recipe.fills else self.closer
        return Coordinator(settings, self.unit, n_groups, beta, recipe.sizes, closer, is_fold)


class Sides(NamedTuple):
    """A pair of classes: each one's sum of sample weights, and its own weight."""

    recipe: Recipe
    n_samples: int
    """Those of nonzero weight."""
    totals: Array
    factors: Array


def classify(sides: Sides, options: Options, C: float) -> Job:
    return Job(sides.recipe._replace(costs=tuple(C * sides.factors)), options)


def _unit(n_samples: int, weight: float, total: float, scales: Scales) -> float:
    """With no gains to set a scale, it is about what one support vector adds to a slope."""
    return float(min(weight / n_samples, total / np.sqrt(n_samples)) * order_of(scales.spread))


def classify_nu(sides: Sides, options: Options, nu: float, scales: Scales) -> Job:
    weighted, plain = (
        nu * each.sum() / 2 <= each.min() * (1 + 1e-12)
        for each in (sides.totals * sides.factors, sides.totals)
    )
    if weighted or not plain:
        return _classify_nu(sides, options, nu, scales)

    # The class weights are to blame, so ν sets the C of an ordinary weighted machine.
    def then(first: Machine) -> Job:
        def convert(solver: Coordinator) -> Machine:
            machine = _machine(solver)
            objective = machine.objective + np.abs(machine.coefficients).sum()
            n_iter = first.n_iter + machine.n_iter
            return replace(machine, objective=objective, n_iter=n_iter, degenerate=first.degenerate)

        C = np.abs(first.coefficients).sum() / (nu * sides.totals.sum())
        return classify(sides, options.after(first.n_iter), C)._replace(convert=convert)

    return _classify_nu(sides._replace(factors=np.ones(2)), options, nu, scales)._replace(then=then)


def _classify_nu(sides: Sides, options: Options, nu: float, scales: Scales) -> Job:
    weights = sides.totals * sides.factors
    total = min(nu * weights.sum() / 2, weights.min())
    least_margin = _NO_MARGIN * total * scales.largest

    def margin(solver: Coordinator) -> float:
        return float(solver.levels[1] - solver.levels[0]) / 2

    def closer(solver: Coordinator) -> Settings:
        """Dividing by the margin magnifies the error. One too small to find gets limited steps."""
        settings, tol = solver.settings, max(options.tol * margin(solver), least_margin)
        limit = _REFINING_STEPS + 10 * solver.n_iter if settings.max_iter < 0 else settings.max_iter
        return settings._replace(tol=max(tol, solver.gap / 100), max_iter=limit)

    def convert(solver: Coordinator) -> Machine:
        machine, scale = _machine(solver), margin(solver)
        if machine.status == Status.MAX_ITER and options.max_iter < 0:
            rough = solver.gap > 10 * options.tol * scale
            machine = replace(machine, status=Status.CONVERGED, degenerate=rough)
        if scale <= least_margin:
            return replace(machine, degenerate=machine.status == Status.CONVERGED)
        names = {"coefficients": 1, "intercept": 1, "decisions": 1, "objective": 2}
        return replace(
            machine, **{name: getattr(machine, name) / scale**p for name, p in names.items()}
        )

    recipe = sides.recipe._replace(costs=tuple(sides.factors), fills=tuple(total / weights))
    return Job(
        recipe, options, _unit(sides.n_samples, weights.sum(), total, scales), convert, closer
    )


def regress(
    sizes: Array, options: Options, scale: tuple[float, float], C: float, epsilon: float, nu: float
) -> Job:
    """`scale` is the targets' centre and unit. Either `epsilon` or `nu` is 0."""
    centre, unit = scale
    recipe = Recipe(sizes, (C, C), (nu / 2, nu / 2) if nu else (), tube=(centre, epsilon))
    return Job(recipe, options, unit, lambda solver: _machine(solver, centre))


def enclose(sizes: Array, options: Options, weight: float, nu: float, scales: Scales) -> Job:
    unit = _unit(sizes.sum(), weight, nu * weight, scales)

    def convert(solver: Coordinator) -> Machine:
        # Just below all the samples on the boundary, as in `enclosing_offset`.
        offset = -max(solver.ends[0], solver.levels[0])
        slack = max(options.tol * unit / 4, 1e-13 * abs(offset))
        return replace(_machine(solver), intercept=slack - offset)

    return Job(Recipe(sizes, (1.0, 1.0), (nu,)), options, unit, convert)
