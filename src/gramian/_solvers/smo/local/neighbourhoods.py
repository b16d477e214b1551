"""Choosing working sets whose samples are close in space.

Neighbours have nearly equal kernel rows, so they can only move far if they move together. A set of
neighbours therefore gains several times what a scattered set does, for the same work.
"""

import numpy as np

from gramian._arrays import element, partition, scrambled
from gramian._gram import Region
from gramian._runtime import Array, borrowing

SET_SIZE = 1024
# At least so many violators from anywhere join each set, and at most half of it. The variables' sum
# is fixed, so a neighbourhood's own sum can change only through them.
_N_FAR = 96
# Beside the free variables, so many violators may join a set, or half as many as those if more.
_N_VIOLATORS = 512


class Chooser:
    """It reads the solver's `urges`, as `selection.survey` left them, and holds the `violation`."""

    def __init__(self, samples: Array, urges: Array) -> None:
        self.samples, self.urges = samples, urges
        self.violation, self._keys = np.empty((2, len(samples)))
        self._listed, self._busy = np.empty(len(samples), np.intp), np.zeros(len(samples), bool)
        self._seed, self.n_free, self._n_far = 0, 0, _N_FAR

    def survey(self, active: Array, peaks: Array) -> None:
        self.active = active
        self.n_free = _violations(self.urges, peaks, len(active), self.violation)

    def learn(self, changes: Array) -> None:
        """From a set's changes: if its far members all moved one way, there were too few."""
        far = changes[-_N_FAR // 2 :]
        factor = 2 if abs(far.sum()) > 0.6 * np.abs(far).sum() else 0.8
        self._n_far = min(max(int(factor * self._n_far), _N_FAR), SET_SIZE // 2)

    def within(self, slack: float) -> Array:
        """The active variables that violate, or would if their slopes changed by so much."""
        return self.active[self.violation[: len(self.active)] >= -slack]

    def choose(self, region: Region, places: Array, busy: Array) -> Array:
        """All the candidates if they fit, or else those around a violator that is not `busy`.

        `places` has each sample's position in the region, whose order the set mostly follows.
        """
        n_active, keys, listed = len(self.active), self._keys, self._listed
        n_violators, self._seed = max(_N_VIOLATORS, self.n_free // 2), self._seed + 1
        count = _list_candidates(
            self.urges, self.violation, n_active, n_violators, self._seed, keys, listed
        )
        candidates = self.active[listed[:count]]
        places = places[self.samples[candidates]]
        # The most violating pair of each group makes sure of progress.
        others = self.active[self.urges[:, :n_active].argmax(axis=1)]
        if count + len(others) > SET_SIZE:
            best = np.empty(self._n_far, np.intp)
            self._busy[busy] = True
            _pick_best(keys, candidates, self._busy, best)
            self._busy[busy] = False
            best = best[best >= 0] if best.max() >= 0 else np.array([keys[:count].argmin()])
            others = np.append(others, candidates[best])
            distances = region.distances(self.samples[candidates[best[keys[best].argmin()]]])
            _list_nearest(distances, places, n_near := SET_SIZE - len(others), keys, listed)
            candidates, places = candidates[listed[:n_near]], places[listed[:n_near]]
        self._busy[candidates] = True
        others = np.unique(others[~self._busy[others]])
        self._busy[candidates] = False
        return np.append(candidates[places.argsort()], others)


@borrowing
def _violations(urges: Array, peaks: Array, n_active: int, out: Array) -> int:
    """How far each active variable's slope is on the wrong side of its group's level.

    It is negative for one that is content at its bound. Returns the number of free variables.
    """
    n_free = 0
    for at in range(n_active):
        out[at] = -np.inf
    for row in range(0, peaks.size, 2):
        total, count = 0.0, 0
        for at in range(n_active):
            free = urges[row, at] + urges[row + 1, at] > -np.inf
            total += urges[row, at] if free else 0.0
            count += free
        n_free += count
        # Both ends count as a few free variables, which gives a level where there are none.
        level = (total + 4 * (peaks[row] - peaks[row + 1])) / (count + 8)
        if abs(level) < np.inf:
            for at in range(n_active):
                out[at] = max(out[at], max(urges[row, at] - level, urges[row + 1, at] + level))
    return n_free


@borrowing
def _list_candidates(
    urges: Array,
    violation: Array,
    n_active: int,
    n_violators: int,
    seed: int,
    keys: Array,
    out: Array,
) -> int:
    """List the free variables and so many of the others that violate, with their negated scores.

    The very worst violators tend to be neighbours, and moving one settles them all. So a score is
    the violation, discounted at random.
    """
    n_free, first = 0, n_active
    for at in range(n_active):
        size = element(violation, at)
        if size >= 0:
            free = False
            for row in range(0, urges.shape[0], 2):
                free |= urges[row, at] + urges[row + 1, at] > -np.inf
            first -= not free
            place, discount = np.uintp(n_free if free else first), scrambled(at, seed)
            out[place], keys[place] = at, -size * discount * discount
            n_free += free
    count = min(n_violators, n_active - first)
    partition(keys, out, first, n_active, first + count)
    for at in range(count):
        out[n_free + at], keys[n_free + at] = out[first + at], keys[first + at]
    return n_free + count


@borrowing
def _pick_best(keys: Array, candidates: Array, busy: Array, out: Array) -> None:
    """Deal the candidates that are not busy out in turn, and keep each hand's best, or else -1."""
    for hand in range(out.size):
        best, least = -1, np.inf
        for at in range(hand, candidates.size, out.size):
            if keys[at] < least and not busy[candidates[at]]:
                best, least = at, keys[at]
        out[hand] = best


@borrowing
def _list_nearest(distances: Array, places: Array, size: int, keys: Array, out: Array) -> None:
    """Start `out` with the positions of the `size` places that are nearest."""
    for at in range(places.size):
        keys[at], out[at] = abs(element(distances, element(places, at))), at
    partition(keys, out, 0, places.size, size)
