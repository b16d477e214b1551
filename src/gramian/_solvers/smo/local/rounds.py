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
    variables: Array
    values: Array
    n_steps: int
    whole: Array
    """The changes of all the set's variables, in its order."""


_NO_STEP = Step(np.empty(0, np.intp), np.empty(0), 0, np.empty(0))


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

    def take(self, target: float, max_steps: int, negligible: float) -> tuple[Step, Array]:
        """Take a step, and return it with the changes that it made."""
        near, (working, spare) = self.region.gram, self.sets
        if self.loaded is None:
            self._load(working, _NO_STEP.variables, near.resources)
            self._optimise(working, self.loaded, target, max_steps, _NO_STEP, None)
            self.loaded = None
        step, loaded, self.due, self.loaded = self.due, self.loaded, _NO_STEP, None
        changes = step.values - self.beta[step.variables]
        sources = near.sources(self.chooser.samples[step.variables], changes, negligible)

        self.chooser.learn(step.whole)
        jobs: list[Callable[[], None]] = []
        if self.chooser.n_free >= _FEWEST_OVERLAPPED and step.n_steps < max_steps:
            busy = np.append(step.variables, working.variables)
            jobs.append(partial(self._load, spare, busy, SERIAL))
            if loaded is not None:
                rest = max_steps - step.n_steps
                jobs.insert(
                    0, partial(self._optimise, working, loaded, target, rest, step, sources)
                )
            self.sets.reverse()
        update = self.region.product(sources, near.resources, jobs)
        self.beta[step.variables] = step.values
        self.fitted[self.region.samples] += update
        working.effort += self.region.cost * self.region.share * len(update) * len(changes)
        return step, changes

    def _load(self, working: WorkingSet, busy: Array, resources: Resources) -> None:
        variables = self.chooser.choose(self.region, self.places, busy)
        near = self.region.gram
        self.loaded = Region(near, self.chooser.samples[variables], resources, alike=True)
        self.loaded.fill(working.prepare(variables, near.dtype), resources)
        working.effort += (
            3e5 + 10 * len(self.chooser.active) + 2 * self.loaded.cost * working.block.size
        )

    def _optimise(
        self,
        working: WorkingSet,
        loaded: Region | None,
        target: float,
        max_steps: int,
        earlier: Step,
        sources: Sources | None,
    ) -> None:
        """The `earlier` step is being taken meanwhile, so its effect on this set is added here."""
        assert loaded is not None
        before, fitted = self.beta[working.variables], self.fitted[loaded.samples]
        if sources is not None:
            _, own, theirs = np.intersect1d(working.variables, earlier.variables, True, True)
            before[own] = earlier.values[theirs]
            fitted += loaded.product(sources, SERIAL)
        values, n_steps = working.optimise(before, fitted, target, max_steps)
        moved = np.flatnonzero(values != before)
        self.due = Step(working.variables[moved], values[moved], max(n_steps, 1), values - before)
