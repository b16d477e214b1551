"""From a point near the end of the central path to an exact solution with few free variables."""

from typing import NamedTuple

import numpy as np

from gramian._runtime import SERIAL, Array, jit, stop_if_cancelled
from gramian._solvers.smo.interior.path import Path
from gramian._solvers.smo.interior.programme import Programme, System
from gramian._solvers.smo.interior.tiles import Tiles

_EPSILON = float(np.finfo(np.float64).eps)
_REFINEMENTS = 2
_DAMPING = 1e-11
# Beyond this ease times the features' squares, their rounding would pass for directions to move in.
_EASIEST = 1e24
# A variable that falls to this share of what it was has reached 0.
_VANISHED = 1e-11
_MOST_CLIPS = 6
# Rows are whitened, so that a smaller entry is rounding or hardly matters.
_INDEPENDENT, _LEAST_PIVOT = 1e-7, 1e-10
# In multiply-adds: return to Python this often, for Ctrl-C.
_LONGEST_VISIT = 3e7
# A shim is this share of the largest free variable: well above its rounding, and no more.
_SHIM = 2.0**-40


class Vertex(NamedTuple):
    """The variables, the primal solution, and the positions of the free ones with their `ease`."""

    x: Array
    y: Array
    free: Array
    ease: Array


def snap(path: Path, scale: float) -> Vertex | None:
    """Put the variables on the bounds that they are heading for, and solve for the others.

    `scale` is that of the slopes.
    """
    programme = path.programme
    empty, full = path.destinations()
    x = np.where(empty, 0.0, np.where(full, programme.sizes, path.x))
    free = np.flatnonzero(~(empty | full))
    # The ease that the variables would have further down the path.
    ease = path.ease[free] * (path.gap / path.mass / (_DAMPING * scale))
    ease = np.minimum(ease, _EASIEST / programme.variances.max())
    return _settle(programme, Vertex(x, path.y, free, ease))


def _settle(programme: Programme, vertex: Vertex) -> Vertex | None:
    """Make the free variables' slopes 0 and the equations hold, fixing those that leave a box."""
    x, y, free, ease = vertex
    for _ in range(_MOST_CLIPS):
        before = x[free]
        x, y = _refine(programme, Vertex(x, y, free, ease), programme.gain[free])
        inside = _round_to_bounds(x, free, before, programme.sizes[free])
        if inside.all():
            holds = np.abs(programme.excess(x)).max() <= 16 * _EPSILON * x.sum()
            return Vertex(x, y, free, ease) if holds else None
        free, ease = free[inside], ease[inside]
    return None


def _round_to_bounds(x: Array, free: Array, before: Array, sizes: Array) -> Array:
    """Returns which of the `free` variables stay so."""
    values = x[free]
    inside = (values > _VANISHED * before) & (values < sizes * (1 - 64 * _EPSILON))
    x[free] = np.where(inside, values, np.where(values > sizes / 2, sizes, 0.0))
    return inside


def _refine(programme: Programme, vertex: Vertex, gain: Array) -> tuple[Array, Array]:
    """Newton steps on the free variables towards A y = `gain`. A small `ease` damps them."""
    x, y, free, ease = vertex.x.copy(), *vertex[1:]
    rows = Tiles.of(programme.A.rows(free), programme.A.resources)
    system = System(programme, rows, ease)

    def move(slopes: Array) -> Array:
        step = system.factor.solve(system.right_side(programme.residual(x, y), ease * slopes))
        x[free] += ease * (slopes - system.rows.times(step))
        return y + system.rough.backward(step)

    for _ in range(_REFINEMENTS):
        y = move(gain - rows.times(y))
    # The slopes are now rounding, which `ease` would magnify. The equations get the last word.
    return x, move(np.zeros(len(free)))


def thin(programme: Programme, vertex: Vertex) -> Vertex | None:
    """The same machine with no more free variables than their rows have dimensions.

    Where many solutions are optimal, as with repeated rows, the path ends in the middle of them.
    """
    x, y, free, ease = vertex
    rows, values, sizes = programme.A.rows(free), x[free], programme.sizes[free]
    width = rows.shape[1]
    inverse, basis = np.eye(width), np.full(width, -1)
    step = max(int(_LONGEST_VISIT / width**2), 1)
    for start in range(0, len(free), step):
        stop_if_cancelled()
        _push(rows, values, sizes, inverse, basis, start, min(start + step, len(free)))
    if np.count_nonzero(basis >= 0) == len(free):
        return vertex
    x = x.copy()
    x[free] = values
    kept = free[_round_to_bounds(x, free, vertex.x[free], sizes)]
    return _settle(programme, Vertex(x, y, kept, np.full(len(kept), ease.max())))


@jit
def _push(
    rows: Array, x: Array, sizes: Array, inverse: Array, basis: Array, start: int, stop: int
) -> None:
    """Lower each variable, keeping rowsᵀ x, until it or one of the basis reaches a bound.

    A row times `inverse` gives its coordinates in the basis, where −1 marks an unused place.
    """
    width = basis.size
    along = np.empty(width)
    for v in range(start, stop):
        for j in range(width):
            along[j] = 0.0
        for k in range(width):
            entry = rows[v, k]
            for j in range(width):
                along[j] += entry * inverse[k, j]
        place, largest = -1, _INDEPENDENT
        for j in range(width):
            if basis[j] < 0 and abs(along[j]) > largest:
                place, largest = j, abs(along[j])
        if place < 0:
            length = x[v]
            for j in range(width):
                if basis[j] >= 0 and abs(along[j]) > _LEAST_PIVOT:
                    room = sizes[basis[j]] - x[basis[j]] if along[j] > 0 else x[basis[j]]
                    if room < length * abs(along[j]):
                        place, length = j, max(room, 0.0) / abs(along[j])
            x[v] -= length
            for j in range(width):
                if basis[j] >= 0:
                    x[basis[j]] += length * along[j]
            if place < 0:
                continue
            x[basis[place]] = sizes[basis[place]] if along[place] > 0 else 0.0
        basis[place] = v
        for k in range(width):
            factor = inverse[k, place] / along[place]
            for j in range(width):
                inverse[k, j] -= factor * along[j]
            inverse[k, place] = factor


def shim(programme: Programme, vertex: Vertex, accuracy: float) -> Array | None:
    """Variables that give the machine to this `accuracy`, where float64 can't hold the free ones.

    Rounding a coefficient moves the decisions by 10⁻¹⁶ C ‖x‖². A few samples from outside the
    margin get coefficients so tiny that they hold the digits that are missing.
    """
    x, y, free, _ = vertex
    # A sample's other variable would round a shim away.
    A, spare = programme.A, np.bincount(programme.samples, x)[programme.samples] == 0
    if not (len(free) and spare.any()):
        return None
    unused = A.padded(spare).reshape(len(A.values), -1)
    slopes = np.where(spare, np.abs(programme.gain - A.times(y)), np.inf)
    nearest = np.argsort(slopes, kind="stable")[: 2 * A.width]
    # Those nearest to the margin may all lack a rare feature.
    extreme = [np.argmax(np.abs(A.values[:, j]) * unused) for j in range(A.width)]
    shims = np.union1d(nearest, extreme)
    shims = shims[spare[shims]]
    x = x.copy()
    x[shims] = size = _SHIM * x[free].max()
    x, y = _refine(programme, vertex._replace(x=x), programme.gain[free])
    rows = Tiles.of(A.rows(shims), SERIAL)
    ease = np.full(len(shims), size / accuracy)
    x, _ = _refine(programme, Vertex(x, y, shims, ease), rows.times(y))
    return x if ((x >= 0) & (x <= programme.sizes)).all() else None
