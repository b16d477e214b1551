"""Giving each class an equal say on a graph, however many labels it has.

A label's influence mixes through a well-connected graph, so a class's field is nearly the same
everywhere: a level that counts its labels, plus a far smaller part that tells the nodes apart.
Comparing raw fields gives every node to the class with the highest level.

Dividing each field by its mean (class mass normalisation) cures that, but presumes classes of one
size. Here that is only the start. The level is then measured at the centre of each predicted class,
with every class counting once, until the classes settle. For two classes, that puts the boundary
halfway between their centres. Where labels don't mix, the levels are equal and nothing changes.
"""

import numpy as np

from gramian._linalg import Laplacian
from gramian._runtime import Array

_MOST_ROUNDS = 50
# Relative differences below this are rounding. A node that ties is shared between the classes, so
# that the order of nodes or classes decides nothing.
_TIE = 1e-5


def rebalance(
    laplacian: Laplacian, nodes: Array, codes: Array, values: Array, reach: Array, tol: float
) -> Array:
    """Return `values`, a column for each class against the rest, with the classes' levels evened.

    `nodes` are labelled with the classes `codes`. `reach` is what `values` would be if all were in
    one class, so that (reach + values) / 2 is the part that comes from a class's own labels.
    """
    groups = laplacian.components
    present = np.zeros((values.shape[1], groups.max() + 1), bool)
    present[codes, groups[nodes]] = True
    # Where the solver has hardly arrived, only the signs of the values mean anything.
    usable = (reach > 10 * tol * reach.max()) & (present.sum(axis=0) > 1)[groups]
    fields = np.maximum(np.add(values.T, reach, order="C"), 0) * (present[:, groups] & usable)
    evened = _shares(_ratio(fields, class_levels(laplacian, nodes, fields)[:, groups]))
    return np.where(usable, evened * fields.sum(axis=0) - reach, values.T).T.copy()


def class_levels(laplacian: Laplacian, nodes: Array, fields: Array) -> Array:
    """What to divide each class's field by, in each component: (n_classes, n_components).

    `fields` is (n_classes, n_nodes) and not negative. Nodes where all are 0 play no part.
    """
    groups = laplacian.components
    # With one component, broadcasting does the work of looking up each node's.
    connected = not groups.any()
    own = slice(None) if connected else groups

    def sums(rows: Array) -> Array:
        if connected:
            return np.atleast_2d(rows).sum(axis=1, keepdims=True)
        return np.array([np.bincount(groups, row) for row in np.atleast_2d(rows)])

    def fraction(mask: Array, weights: Array) -> Array:
        return _ratio(sums(mask * weights), sums(weights))[0, own]

    labelled = np.zeros(len(groups), bool)
    labelled[nodes] = True
    # More edges make a node's shares less noisy.
    weights = np.square(laplacian.roots / laplacian.roots.max()) * fields.any(axis=0)
    # Labelled nodes and their neighbours echo single labels. They are outliers while they are
    # rare, so they count as far as they are common. For the rest, unlabelled neighbours speak.
    matrix, shares = laplacian.to_scipy(), _shares(fields)
    around = _shares(np.ascontiguousarray((matrix @ (fields * ~labelled).T).T))
    common = fraction(labelled | (matrix @ labelled > 0), weights)
    typical = shares + (1 - common) * around.any(axis=0) * (around - shares)
    weights *= np.where(labelled, fraction(labelled, weights), 1)

    levels = _shares(sums(weights * shares))
    for _ in range(_MOST_ROUNDS):
        scores = _ratio(shares, levels[:, own])
        members = weights * _shares(scores >= (1 - _TIE) * scores.max(axis=0))
        say = _ratio(members, sums(members)[:, own]).sum(axis=0)
        before, levels = levels, _shares(sums(say * typical))
        if (np.abs(levels - before) <= _TIE * before).all():
            break
    return levels


def _ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > 0, bottom, np.inf)


def _shares(rows: Array) -> Array:
    return _ratio(rows, rows.sum(axis=0))
