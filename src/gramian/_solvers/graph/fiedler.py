"""The second eigenvector of a normalised Laplacian, and the best cut along it."""

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from gramian._linalg import Bands, Laplacian, factorise, is_mesh, multiply, waist
from gramian._runtime import Array, thread_count

_SMALL = 256
# Factorising costs the square of the graph's narrowest waist in memory, and its cube in time.
_WIDEST_WAIST = 5000
_SHIFT = 1e-10
_BASIS = 32
_RESTARTS = 150


def second_eigenvector(laplacian: Laplacian, tol: float) -> Array:
    """A unit eigenvector for the second smallest eigenvalue, orthogonal to D^(1/2) 1."""
    roots = laplacian.roots / laplacian.roots.max()
    first = roots / np.linalg.norm(roots)
    if laplacian.components.any():
        inside = _heaviest_component(laplacian)
        vector = first * np.where(inside, np.square(first[~inside]).sum(), 0.0)
        vector -= first * np.where(inside, 0.0, np.square(first[inside]).sum())
    elif len(laplacian) <= _SMALL:
        # Moving the known eigenvector away keeps it apart from a second that is nearly as low.
        matrix = laplacian.rows.to_scipy().toarray() - 3 * np.outer(first, first)
        vector = np.linalg.eigh(matrix)[1][:, -1]
    else:
        vector = _iterate(laplacian, first, tol)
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


def _iterate(laplacian: Laplacian, first: Array, tol: float) -> Array:
    # Meshes and images have eigenvalues so close to 0 that products alone would take thousands of
    # steps, but they factorise cheaply. Well-connected graphs are the other way round.
    width = waist(laplacian)
    if not is_mesh(len(laplacian), width):
        try:
            restarts = _RESTARTS if width <= _WIDEST_WAIST else None
            return _by_products(laplacian, first, tol, restarts)
        except ArpackNoConvergence:
            if width > _WIDEST_WAIST:
                raise
    return _by_inverse(laplacian, first, tol)


def _top(operator: LinearOperator, tol: float, basis: int, restarts: int | None) -> Array:
    start = np.random.default_rng(0).normal(size=operator.shape[0])
    return eigsh(operator, 1, which="LA", v0=start, ncv=basis, tol=tol, maxiter=restarts)[1][:, 0]


def _by_products(laplacian: Laplacian, first: Array, tol: float, restarts: int | None) -> Array:
    bands, size = Bands(laplacian, 1, thread_count()), len(first)

    def apply(vector: Array) -> Array:
        """(2I − L) v, with the first eigenvalue moved from the top to 0."""
        x, out = np.array(vector).reshape(-1, 1), np.empty((size, 1))
        bands.run(lambda _, top, bottom: multiply(laplacian.rows, x, out, top, bottom))
        return (out + x)[:, 0] - 2 * np.einsum("i,i", first, x[:, 0]) * first

    return _top(LinearOperator((size, size), apply, dtype=float), tol / 2, _BASIS, restarts)


def _by_inverse(laplacian: Laplacian, first: Array, tol: float) -> Array:
    size = len(first)
    factors = factorise(laplacian, _SHIFT)

    def deflate(vector: Array) -> Array:
        return vector - (first @ vector) * first

    def apply(vector: Array) -> Array:
        return deflate(factors.solve(deflate(vector.ravel())))

    return _top(LinearOperator((size, size), apply, dtype=float), tol / 2, 12, None)


def best_cut(laplacian: Laplacian, tol: float) -> tuple[float, Array]:
    """The lowest normalised cut among the thresholds on D^(−1/2) v, and a mask of one side."""
    if laplacian.components.any():
        return 0.0, _heaviest_component(laplacian)
    vector = second_eigenvector(laplacian, tol)
    size, roots = len(laplacian), laplacian.roots / laplacian.roots.max()
    order = np.argsort(vector / roots, kind="stable")
    ranks = np.empty(size, np.int32)
    ranks[order] = np.arange(size)
    offsets, columns, values = laplacian.rows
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
