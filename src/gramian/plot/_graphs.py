"""Pictures of graphs and of matchings between them."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import shortest_path
from sklearn.manifold import smacof

from gramian._base import is_frame, require
from gramian._data import Graph, Samples, frames
from gramian._runtime import Array
from gramian.kernels import NodeKernel, Numbering, as_nodes, freeze
from gramian.plot._common import VERBATIM, Axes, as_points, axes, colours

_LARGEST_LAYOUT = 1500


def node_kernel(
    kernel: NodeKernel, node: object, *, positions: Samples = None, ax: Axes = None
) -> Axes:
    """Draw a kernel's graph, with each node coloured by its similarity to one that has a ring.

    Parameters
    ----------
    kernel : RegularizedLaplacian, Diffusion, PStepRandomWalk or Spectral
    node : the id of a node
    positions : array-like of shape (n_nodes, 2), or a dict or frame by node id, default=None
        By default, distances in the picture follow the lengths of shortest paths. That is for
        graphs of up to 1,500 nodes.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import Graph, plot
    >>> from gramian.kernels import Diffusion
    >>> ring = Graph.from_edges([(i, (i + 1) % 12) for i in range(12)])
    >>> ax = plot.node_kernel(Diffusion(ring, 2.0), 0)
    """
    if not isinstance(kernel, NodeKernel):
        raise ValueError(f"This needs a kernel on a graph's nodes, such as Diffusion: {kernel!r}.")
    graph = freeze(kernel.graph)
    ids = np.arange(graph.n_nodes) if graph.node_ids is None else graph.node_ids
    (centre,) = Numbering(graph.n_nodes, graph.node_ids).numbers(as_nodes([node]))
    points = node_points(graph, positions)
    values = kernel(ids, [node])[:, 0]

    ax = axes(ax)
    draw_lines(ax, points[graph.edges], color="0.75", linewidth=0.7)
    size = np.clip(8000 / len(points), 2, 120)
    dots = ax.scatter(*points.T, c=values, s=size, zorder=3, **colours(values))
    ax.scatter(*points[centre], s=2 * size + 40, facecolors="none", edgecolors="red", zorder=4)
    ax.figure.colorbar(dots, ax=ax).set_label(f"k({node}, ·)", **VERBATIM)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def node_points(graph: Graph, positions: Samples) -> Array:
    """Where to draw each node."""
    ids = np.arange(graph.n_nodes) if graph.node_ids is None else graph.node_ids
    names = frames.row_names(positions) if is_frame(positions) else None
    # An index that merely counts names no nodes, unless the nodes are those numbers.
    if names and (names != list(range(len(names))) or set(names) == set(ids.tolist())):
        positions = dict(zip(names, _points(positions, "positions"), strict=True))
    if isinstance(positions, Mapping):
        if missing := [name for name in ids.tolist() if name not in positions]:
            raise ValueError(f"positions has no entry for the node {missing[0]!r}.")
        positions = [positions[name] for name in ids.tolist()]
    points = _layout(graph) if positions is None else _points(positions, "positions")
    if len(points) != graph.n_nodes:
        raise ValueError(f"positions has {len(points)} rows for {graph.n_nodes} nodes.")
    return points


def matching(
    first: ArrayLike,
    second: ArrayLike,
    partners: ArrayLike,
    *,
    truth: ArrayLike | None = None,
    ax: Axes = None,
) -> Axes:
    """Draw two sets of points side by side, with a line for each match.

    Parameters
    ----------
    first, second : array-like of shape (n_points, 2)
    partners : array-like of int, of shape (len(first),)
        For each point of the first set its partner in the second, or −1, as `GraphMatchingSVM`
        predicts. Points with no partner are hollow.
    truth : like `partners`, default=None
        If given, right matches are blue and wrong ones red.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import plot
    >>> ax = plot.matching([[0, 0], [0, 1]], [[0, 1], [0, 0]], [1, 0], truth=[1, -1])
    """
    left, right = _points(first, "first"), _points(second, "second")
    found = _partners(partners, len(left), len(right), "partners")
    true = found if truth is None else _partners(truth, len(left), len(right), "truth")
    width = max(np.ptp(left, axis=0).max(), np.ptp(right, axis=0).max()) or 1.0
    shift = left[:, 0].max() - right[:, 0].min() + 0.4 * width
    right = right + np.array([shift, left[:, 1].mean() - right[:, 1].mean()])

    ax = axes(ax, (8, 4))
    for chosen, colour, name in ((found == true, "C0", "right"), (found != true, "C3", "wrong")):
        if (drawn := chosen & (found >= 0)).any():
            segments = np.stack([left[drawn], right[found[drawn]]], axis=1)
            draw_lines(ax, segments, color=colour, linewidth=1, label=name)
    for points, matched in ((left, found >= 0), (right, np.isin(np.arange(len(right)), found))):
        faces = np.where(matched, "black", "white")
        ax.scatter(*points.T, s=22, c=faces, edgecolors="black", zorder=3)
    if truth is not None:
        ax.set_title(f"{np.count_nonzero(found == true)} of {len(found)} right")
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _points(values: object, name: str) -> Array:
    points = as_points(values, name)
    if points.shape[1] != 2:
        raise ValueError(
            f"{name} must have 2 coordinates for each point. It has {points.shape[1]}."
        )
    return points


def _partners(values: ArrayLike, n_first: int, n_second: int, name: str) -> Array:
    found = np.asarray(values)
    if found.shape != (n_first,) or not np.isin(found, np.arange(-1, n_second)).all():
        raise ValueError(f"{name} must be {n_first} integers from -1 to {n_second - 1}.")
    return found.astype(np.intp)


def draw_lines(ax: Axes, segments: Array, **style: object) -> None:
    ax.add_collection(require("matplotlib.collections", "plot").LineCollection(segments, **style))


def _layout(graph: Graph) -> Array:
    """Classical scaling of the path lengths, improved by stress majorisation."""
    if (size := graph.n_nodes) > _LARGEST_LAYOUT:
        raise ValueError(f"A graph of {size:,} nodes needs positions. The limit without is 1,500.")
    if size < 3:
        return np.eye(size, 2)
    lengths = shortest_path(graph.to_sparse(), directed=False, unweighted=True)
    lengths[np.isinf(lengths)] = lengths[np.isfinite(lengths)].max() + 1
    squares = lengths**2 - (lengths**2).mean(axis=0)
    values, vectors = np.linalg.eigh(-0.5 * (squares - squares.mean(axis=1, keepdims=True)))
    # Nodes with the same neighbours would start at one point, and stay there.
    jitter = np.random.default_rng(0).normal(0, 0.1, (size, 2))
    start = vectors[:, :-3:-1] * np.sqrt(abs(values[:-3:-1])) + jitter
    return smacof(lengths, init=start, n_init=1, max_iter=50)[0]
