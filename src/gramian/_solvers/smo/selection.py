"""Passes over all variables: how far they are from optimal, and which to work on next.

The slope of variable v is gain[v] − fitted[samples[v]]. A point is optimal when, in each group,
no variable that can rise has a larger slope than one that can fall.
"""

import numpy as np

from gramian._runtime import Array, helper, jit
from gramian._solvers.smo.problem import Problem

# Rounding may leave a variable this share of ‖β‖₁ away from its bound. Taking that one for free
# would move the intercept from the middle of its optimal range to an end.
BOUND_SLACK = 1e-13


@jit
def survey(
    gain: Array,
    lower: Array,
    upper: Array,
    samples: Array,
    groups: Array,
    beta: Array,
    fitted: Array,
    active: Array,
    urges: Array,
    peaks: Array,
) -> None:
    """Score the active variables' urge to rise (their slope) or to fall (its negative).

    `urges` has a row for each group's rising and falling, with −inf for a variable that can't,
    and `peaks` gets each row's maximum.
    """
    for group in range(peaks.size // 2):
        rise = fall = -np.inf
        for at in range(active.size):
            v = np.uintp(active[at])
            slope = gain[v] - fitted[np.uintp(samples[v])]
            member = groups[v] == group
            up = slope if member & (beta[v] < upper[v]) else -np.inf
            down = -slope if member & (beta[v] > lower[v]) else -np.inf
            urges[2 * group, at] = up
            urges[2 * group + 1, at] = down
            rise = max(rise, up)
            fall = max(fall, down)
        peaks[2 * group] = rise
        peaks[2 * group + 1] = fall


@helper
def _replace_least(scores: Array, members: Array, size: int, score: float, member: int) -> None:
    """Put an entry in place of the root of a min-heap."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size:
            child += scores[child + 1] < scores[child]
        if scores[child] >= score:
            break
        scores[parent], members[parent] = scores[child], members[child]
        parent = child
    scores[parent], members[parent] = score, member


@jit
def choose(
    urges: Array, peaks: Array, active: Array, kept: Array, seed: int, taken: Array, working: Array
) -> int:
    """Fill `working` with urgent variables from each row and then `kept`; return the count.

    The very worst violators tend to be neighbours, and moving one settles them all. So each
    violation but the largest is discounted by a factor that is hashed from the variable and
    `seed`, which saves a quarter of the rounds. `taken` is scratch, all False between calls.
    """
    scores = np.empty(working.size)
    members = np.empty(working.size, np.int64)
    for v in kept:
        taken[v] = True
    count = 0
    for row in range(urges.shape[0]):
        quota = (working.size - kept.size - count) // (urges.shape[0] - row)
        for at in range(quota):
            scores[at] = -np.inf
        level = 0.5 * (peaks[row] - peaks[row ^ 1])
        if not abs(level) < np.inf:
            continue  # The group's sum leaves its variables no way to move.
        for at in range(active.size):
            score = urges[row, at] - level
            if score > scores[0]:
                if score > 0 and urges[row, at] < peaks[row]:
                    scrambled = ((active[at] + 1) * (2 * seed + 1) * 0x9E3779B1) & 0xFFFFFFFF
                    score *= (scrambled * 2.0**-32) * (scrambled * 2.0**-32)
                if score > scores[0] and not taken[active[at]]:
                    _replace_least(scores, members, quota, score, active[at])
        for at in range(quota):
            if scores[at] > -np.inf:
                working[count] = members[at]
                taken[members[at]] = True
                count += 1
    for v in kept:
        working[count] = v
        count += 1
    for at in range(count):
        taken[working[at]] = False
    return count


@jit
def magnitudes(beta: Array, diagonal: Array) -> tuple[float, float, float]:
    """‖β‖₁, ‖β‖₂ and ‖β ∘ diagonal‖₂, which scale the rounding errors in K c."""
    absolute = squared = scaled = 0.0
    for v in range(beta.size):
        absolute += abs(beta[v])
        squared += beta[v] * beta[v]
        scaled += (beta[v] * diagonal[v]) * (beta[v] * diagonal[v])
    return absolute, np.sqrt(squared), np.sqrt(scaled)


def find_levels(problem: Problem, beta: Array, slopes: Array) -> Array:
    """The mean slope of each group's free variables, or else the middle of the optimal range."""
    levels = np.zeros(len(problem.totals))
    slack = BOUND_SLACK * np.abs(beta).sum()
    below, above = beta + slack < problem.upper, beta - slack > problem.lower
    for group in range(len(levels)):
        members = problem.groups == group
        rising, falling = members & below, members & above
        ends = slopes[rising & falling]
        if not len(ends):
            ends = np.concatenate([np.sort(slopes[rising])[-1:], np.sort(slopes[falling])[:1]])
        levels[group] = ends.sum() / max(len(ends), 1)
    return levels


def duality_gap(problem: Problem, beta: Array, slopes: Array, levels: Array | None = None) -> float:
    """A bound on how much the objective can still improve, which holds for any `levels`."""
    if levels is None:
        levels = find_levels(problem, beta, slopes)
    excess = slopes - levels[problem.groups]
    moving = excess != 0
    room = np.where(excess > 0, problem.upper, problem.lower) - beta
    return float((room[moving] * excess[moving]).sum())
