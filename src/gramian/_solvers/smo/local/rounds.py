"""The solver's rounds, each of which moves a working set and keeps a region up to date.

Each working set is loaded, then optimised, and then its step updates the region. Only the last of
these divides well among threads. So with many sets to do, three are under way at once, each at
another stage. The order of the arithmetic is the same for any number of threads.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gramian._gram import Region, Sources
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.smo.local.neighbourhoods import SET_SIZE, Chooser
from gramian._solvers.smo.working_set import WorkingSet

# With fewer free variables, sets overlap so much that each must know the last one's result.
_FEWEST_OVERLAPPED = 2 * SET_SIZE


class Step(NamedTuple):
    """The variables that move, where to and by how much, and those changes as `sources`."""

    variables: Array
    values: Array
    changes: Array
    sources: Sources | None
    n_steps: int
    whole: Array
    """The changes of all the set's variables, in its order."""


class Goal(NamedTuple):
    """A set's gap should fall to `target`, and terms below `negligible` don't matter."""

    target: float
    max_steps: int
    negligible: float


_NO_STEP = Step(np.empty(0, np.intp), np.empty(0), np.empty(0), None, 0, np.empty(0))


class Rounds:
    """Between rounds, `beta` and `fitted` agree. What is under way is in neither."""

    region: Region

    def __init__(
        self, chooser: Chooser, sets: list[WorkingSet], beta: Array, fitted: Array
    ) -> None:
        self.chooser, self.sets, self.beta, self.fitted = chooser, sets, beta, fitted
        self.places = np.empty(len(fitted), np.intp)
        self.drop()

    def drop(self) -> None:
        """Forget what is under way."""
        self.loaded: Region | None = None
        """The samples of the first working set, if that is yet to be optimised."""
        self.due = _NO_STEP

    def under_way(self) -> Array:
        """The variables that have to stay in the region."""
        return np.append(
            self.due.variables, self.sets[0].variables if self.loaded else _NO_STEP.variables
        )

    def enter(self, region: Region) -> Region:
        self.region, self.places[region.samples] = region, np.arange(len(region.samples))
        return region

    def take(self, goal: Goal) -> Step:
        region, (working, spare) = self.region, self.sets
        resources = region.gram.resources
        if self.loaded is None:
            self._load(working, _NO_STEP.variables, resources)
            self._optimisation(goal, _NO_STEP)()
            self.loaded = None
        step, self.due = self.due, _NO_STEP
        self.chooser.learn(step.whole)

        jobs: list[Callable[[], None]] = []
        if self.chooser.n_free >= _FEWEST_OVERLAPPED and step.n_steps < goal.max_steps:
            # The first job stays in this thread, whose cache holds what the choice is made from.
            busy = np.append(step.variables, working.variables)
            jobs.append(partial(self._load, spare, busy, SERIAL))
            if self.loaded is not None:
                jobs.append(self._optimisation(goal, step))
            self.sets.reverse()
        self.loaded = None
        if step.sources is None:
            resources.run(lambda number: jobs[number](), len(jobs))
        else:
            region.add_product(step.sources, self.fitted, resources, jobs)
        self.beta[step.variables] = step.values
        working.effort += region.cost * region.share * len(region.samples) * len(step.changes)
        return step

    def _load(self, working: WorkingSet, busy: Array, resources: Resources) -> None:
        variables = self.chooser.choose(self.region, self.places, busy)
        near = self.region.gram
        self.loaded = Region(near, self.chooser.samples[variables], resources, alike=True)
        self.loaded.fill(working.prepare(variables, near.dtype), resources)
        working.effort += (
            3e5 + 10 * len(self.chooser.active) + 2 * self.loaded.cost * working.block.size
        )

    def _optimisation(self, goal: Goal, earlier: Step) -> Callable[[], None]:
        """The job for the loaded set. It adds the effect of the `earlier` step, taken meanwhile."""
        working, loaded = self.sets[0], self.loaded
        assert loaded is not None
        variables = working.variables
        before, fitted = self.beta[variables], self.fitted[loaded.samples]

        def optimise() -> None:
            if earlier.sources is not None:
                _, own, theirs = np.intersect1d(variables, earlier.variables, True, True)
                before[own] = earlier.values[theirs]
                loaded.add_product(earlier.sources, fitted, SERIAL, places=np.arange(len(fitted)))
            max_steps = goal.max_steps - earlier.n_steps
            values, n_steps = working.optimise(before, fitted, goal.target, max_steps)
            moved = np.flatnonzero(whole := values - before)
            sources = loaded.gram.sources(loaded.samples[moved], whole[moved], goal.negligible)
            n_steps = max(n_steps, 1)
            self.due = Step(variables[moved], values[moved], whole[moved], sources, n_steps, whole)

        return optimise
