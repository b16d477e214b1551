"""Cutting a cloud of points into regions of equal size."""

from typing import NamedTuple

import numpy as np

from gramian._runtime import Array

_SAMPLE = 256


def _project(points: Array, direction: Array) -> Array:
    # The BLAS's rounding may depend on its threads, and decide on which side a point falls.
    return np.einsum("ij,j->i", points, direction)


def _long_axis(points: Array, n_steps: int, rng: np.random.RandomState) -> Array:
    """A unit vector after so many steps of the power method. Fewer leave it more random."""
    points = points - points.mean(axis=0)
    direction = rng.standard_normal(points.shape[1])
    for _ in range(n_steps):
        image = _project(points.T, _project(points, direction))
        direction = image / np.linalg.norm(image) if image.any() else direction
    return direction


class Tree(NamedTuple):
    """Hyperplanes, the first of which is the root. A child −1 − r stands for the region r."""

    normals: Array
    thresholds: Array
    children: Array

    def regions(self, points: Array) -> Array:
        nodes = np.zeros(len(points), np.intp) - (len(self.children) == 0)
        while len(ids := np.flatnonzero(nodes >= 0)):
            at = nodes[ids]
            above = np.einsum("ij,ij->i", points[ids], self.normals[at]) > self.thresholds[at]
            nodes[ids] = self.children[at, above.astype(np.intp)]
        return -1 - nodes


class Region(NamedTuple):
    own: Array
    around: Array  # the nearest points outside it


def partition(
    points: Array, n_regions: int, size: int, n_steps: int, rng: np.random.RandomState
) -> tuple[Tree, list[Region]]:
    """Split along long axes. Each region is made up to `size` points with those around it."""
    tree = Tree(
        np.empty((n_regions - 1, points.shape[1])),
        np.empty(n_regions - 1),
        np.empty((n_regions - 1, 2), np.intp),
    )
    regions: list[Region] = []

    def grow(node: int, count: int, own: Array, around: Array, squares: Array) -> int:
        """`squares` adds up how far each of the points `around` lies behind the planes so far."""
        nearest = np.argsort(squares, kind="stable")[: max(count * size - len(own), 0)]
        around, squares = around[nearest], squares[nearest]
        if count == 1:
            regions.append(Region(own, around))
            return -len(regions)
        normal = _long_axis(points[own[rng.randint(len(own), size=_SAMPLE)]], n_steps, rng)
        inside, outside = _project(points[own], normal), _project(points[around], normal)
        order, lower = np.argsort(inside, kind="stable"), count // 2
        halves = np.split(order, [len(own) * lower // count])
        threshold = (inside[halves[0][-1]] + inside[halves[1][0]]) / 2
        tree.normals[node], tree.thresholds[node] = normal, threshold
        for side, (child, share) in enumerate([(node + 1, lower), (node + lower, count - lower)]):
            others = halves[1 - side]
            behind = (np.concatenate([inside[others], outside]) - threshold) * (1 - 2 * side)
            farther = np.maximum(behind, 0) ** 2
            farther[len(others) :] += squares
            neighbours = np.concatenate([own[others], around])
            tree.children[node, side] = grow(child, share, own[halves[side]], neighbours, farther)
        return node

    grow(0, n_regions, np.arange(len(points)), np.empty(0, np.intp), np.empty(0))
    return tree, regions
