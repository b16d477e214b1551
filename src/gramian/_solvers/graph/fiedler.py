"""The second eigenvector of a normalised Laplacian, and the best cut along it."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from gramian._arrays import inner
from gramian._linalg import Bands, Laplacian, factorise, is_mesh, multiply, waist
from gramian._runtime import Array, Resources

_SMALL = 256
# Factorising costs the square of the graph's narrowest waist in memory, and its cube in time.
_WIDEST_WAIST = 5000
_SHIFT = 1e-10
_BASIS = 32
_RESTARTS = 150


def second_eigenvector(laplacian: Laplacian, tol: float, resources: Resources) -> Array:
    """A unit eigenvector for the second smallest eigenvalue, orthogonal to D^(1/2) 1."""
    roots = laplacian.roots / laplacian.roots.max()
    first = roots / np.linalg.norm(roots)
    if laplacian.components.any():
        inside = _heaviest_component(laplacian)
        vector = first * np.where(inside, np.square(first[~inside]).sum(), 0.0)
        vector -= first * np.where(inside, 0.0, np.square(first[inside]).sum())
    elif len(laplacian) <= _SMALL:
        # Moving the known eigenvector away keeps it apart from a second that is nearly as low.
        matrix = laplacian.to_scipy().toarray() - 3 * np.outer(first, first)
        vector = np.linalg.eigh(matrix)[1][:, -1]
    else:
        vector = _iterate(laplacian, first, tol, resources)
    vector /= np.abs(vector).max()
    # Of entries that symmetry makes equally large, the first decides the sign.
    return vector * np.sign(vector[np.argmax(np.abs(vector) > 0.999)]) / np.linalg.norm(vector)


def _heaviest_component(laplacian: Laplacian) -> Array:
    """A mask of its nodes, which doesn't depend on the weights' unit."""
    groups = laplacian.components
    # An isolated node's degree of 1 is a convention, and in no unit.
    roots = laplacian.roots * (np.bincount(groups) > 1)[groups]
    volumes = np.bincount(groups, np.square(roots / (roots.max() or 1)))
    return groups == np.argmax(volumes >= (1 - 1e-9) * volumes.max())


def _iterate(laplacian: Laplacian, first: Array, tol: float, resources: Resources) -> Array:
    # Meshes and images have eigenvalues so close to 0 that products alone would take thousands of
    # steps, but they factorise cheaply. Well-connected graphs are the other way round.
    size, width = len(laplacian), waist(laplacian)
    if not is_mesh(size, width):
        bands = Bands(laplacian, 1, resources)

        def reflected(vector: Array) -> Array:
            """(2I − L) v, with the first eigenvalue moved from the top to 0."""
            x, out = np.array(vector).reshape(-1, 1), np.empty((size, 1))
            bands.run(lambda _, top, bottom: multiply(laplacian.rows, x, out, top, bottom))
            return (out + x)[:, 0] - 2 * inner(first, x[:, 0]) * first

        try:
            return _top(reflected, size, tol, _BASIS, _RESTARTS if width <= _WIDEST_WAIST else None)
        except ArpackNoConvergence:
            if width > _WIDEST_WAIST:
                raise
    factors = factorise(laplacian, _SHIFT)

    def deflate(vector: Array) -> Array:
        return vector - (first @ vector) * first

    return _top(lambda vector: deflate(factors.solve(deflate(vector.ravel()))), size, tol, 12, None)


def _top(
    apply: Callable[[Array], Array], size: int, tol: float, basis: int, restarts: int | None
) -> Array:
    operator = LinearOperator((size, size), apply, dtype=float)
    start = np.random.default_rng(0).normal(size=size)
    _, vectors = eigsh(operator, 1, which="LA", v0=start, ncv=basis, tol=tol / 2, maxiter=restarts)
    return vectors[:, 0]


def best_cut(laplacian: Laplacian, tol: float, resources: Resources) -> tuple[float, Array]:
    """The lowest normalised cut among the thresholds on D^(−1/2) v, and a mask of one side."""
    if laplacian.components.any():
        return 0.0, _heaviest_component(laplacian)
    vector = second_eigenvector(laplacian, tol, resources)
    size, roots = len(laplacian), laplacian.roots / laplacian.roots.max()
    order = np.argsort(vector / roots, kind="stable")
    ranks = np.empty(size, np.int32)
    ranks[order] = np.arange(size)
    values, columns, offsets, *_ = laplacian.rows
    lengths = np.diff(offsets)
    # An edge is cut from when its earlier end joins the first side until its later end does.
    signed = values * roots[columns] * np.sign(ranks[columns] - np.repeat(ranks, lengths))
    changes = (np.add.reduceat(signed, offsets[:-1]) * roots)[order]
    degrees = roots[order] ** 2
    before, after = np.cumsum(degrees)[:-1], np.cumsum(degrees[::-1])[::-1][1:]
    # Summing from the lighter end keeps the rounding small beside that side's volume.
    cuts = np.where(before <= after, np.cumsum(changes)[:-1], -np.cumsum(changes[::-1])[::-1][1:])
    scores = cuts / before + cuts / after
    best = int(scores.argmin())
    return float(scores[best]), ranks > best
