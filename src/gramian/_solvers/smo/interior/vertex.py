"""From a point near the end of the central path to an exact solution with few free variables."""

from typing import NamedTuple

import numpy as np

from gramian._runtime import SERIAL, Array, jit, stop_if_cancelled
from gramian._solvers.smo.interior.path import Path
from gramian._solvers.smo.interior.programme import Programme
from gramian._solvers.smo.interior.tiles import Factor, Tiles

_EPSILON = float(np.finfo(np.float64).eps)
_REFINEMENTS = 3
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


def snap(path: Path) -> Vertex | None:
    """Put the variables on the bounds that they are heading for, and solve for the others."""
    programme = path.programme
    empty, full = path.destinations()
    x = np.where(empty, 0.0, np.where(full, programme.sizes, path.x))
    free = np.flatnonzero(~(empty | full))
    return _settle(programme, Vertex(x, path.y, free, path.ease[free]))


def _settle(programme: Programme, vertex: Vertex) -> Vertex | None:
    """Make the free variables' slopes 0 and the equations hold, fixing those that leave a box."""
    x, y, free, ease = vertex
    for _ in range(_MOST_CLIPS):
        x, y = _refine(programme, Vertex(x, y, free, ease), programme.gain[free])
        values, sizes, slack = x[free], programme.sizes[free], 0.0
        if len(free):
            slack = 64 * _EPSILON * np.minimum(values.max(), sizes)
        inside = (values > slack) & (values < sizes - slack)
        if inside.all():
            holds = np.abs(programme.excess(x)).max() <= 16 * _EPSILON * x.sum()
            return Vertex(x, y, free, ease) if holds else None
        x[free] = np.where(inside, values, np.where(values > sizes / 2, sizes, 0.0))
        free, ease = free[inside], ease[inside]
    return None


def _refine(programme: Programme, vertex: Vertex, gain: Array) -> tuple[Array, Array]:
    """Newton steps on the free variables towards A y = `gain`, damped as the path's last one was."""
    x, y, free, ease = vertex.x.copy(), *vertex[1:]
    rows = Tiles.of(programme.A.rows(free), programme.A.resources)
    factor = Factor(rows.moments(ease) + programme.curvature)
    residual = programme.residual(x, y)
    for _ in range(_REFINEMENTS):
        slopes = gain - rows.times(y)
        step = factor.solve(residual + rows.transposed_times(ease * slopes))
        moves = ease * (slopes - rows.times(step))
        x[free] += moves
        y = y + step
        residual = residual + rows.transposed_times(moves) - programme.pull(step)
    # The slopes are now rounding, which `ease` would magnify. The equations alone get the last word.
    step = factor.solve(programme.residual(x, y))
    x[free] -= ease * rows.times(step)
    return x, y + step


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
    kept = np.sort(basis[basis >= 0])
    if len(kept) == len(free):
        return vertex
    x = x.copy()
    x[free] = values
    return _settle(programme, Vertex(x, y, free[kept], np.full(len(kept), ease.max())))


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

    Rounding a coefficient moves the decisions by 10⁻¹⁶ C ‖x‖². A few samples from outside the margin
    get coefficients so tiny that they hold the digits that are missing.
    """
    x, y, free, _ = vertex
    A, unused = programme.A, programme.A.padded(x == 0).reshape(len(programme.A.values), -1)
    if not (len(free) and unused.any()):
        return None
    slopes = np.where(x == 0, np.abs(programme.gain - A.times(y)), np.inf)
    nearest = np.argsort(slopes, kind="stable")[: 2 * A.width]
    # Those nearest to the margin may all lack a rare feature.
    extreme = [np.argmax(np.abs(A.values[:, j]) * unused) for j in range(A.width)]
    shims = np.union1d(nearest, extreme)
    shims = shims[x[shims] == 0]
    x = x.copy()
    x[shims] = size = _SHIM * x[free].max()
    x, y = _refine(programme, vertex._replace(x=x), programme.gain[free])
    rows = Tiles.of(A.rows(shims), SERIAL)
    ease = np.full(len(shims), size / accuracy)
    x, _ = _refine(programme, Vertex(x, y, shims, ease), rows.times(y))
    return x if ((x >= 0) & (x <= programme.sizes)).all() else None
