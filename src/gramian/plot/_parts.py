"""Pictures of what each part of a sample adds to a decision value."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gramian._base import require
from gramian._data import Graph, Samples, is_networkx
from gramian._runtime import Array
from gramian.kernels import LABEL, Batch, Outline, SequenceKernel, as_text
from gramian.plot._common import VERBATIM, Axes, axes
from gramian.plot._graphs import draw_lines, node_points

# Beyond these numbers, letters and labels would be too small to read.
_MOST_LETTERS = 400
_MOST_LABELS = 100
_RAISES, _LOWERS = "#b2182b", "#2166ac"
# The colours that sequence logos usually have.
_BASES = {"A": "#109648", "C": "#255c99", "G": "#f7b32b", "T": "#d62839", "U": "#d62839"}
_LEGEND = "contribution"


def sequence_parts(sequence: Any, parts: ArrayLike, *, ax: Axes = None) -> Axes:
    """Draw what each position or word of a sequence adds to a decision value.

    Up to 400 letters are drawn as a logo, each as high as its part. Anything else gets bars.

    Parameters
    ----------
    sequence : str, bytes or list of tokens
        A string stands for its characters, or if there are fewer parts, for its words between
        white space. With other delimiters, pass the list of words.
    parts : array-like of shape (n_parts,)
        From `gramian.explain`. If that has columns, choose one.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import plot
    >>> ax = plot.sequence_parts("TGATAC", [0.1, 0.5, 0.6, 0.4, 0.3, -0.2])
    >>> ax = plot.sequence_parts("not a bad film", [0.2, 0.0, -0.7, 0.1])
    """
    values, given = _numbers(parts, "parts", 1), _sequence(sequence)
    if isinstance(given, str) and len(given) != len(values):
        given = list(map(as_text, sequence.split()))
    if len(given) != len(values):
        raise ValueError(
            f"There are {len(values)} parts, and the sequence has {len(sequence)} positions"
            + (f" and {len(given)} words." if isinstance(sequence, str | bytes) else ".")
        )
    is_logo = isinstance(given, str) and given.isascii() and given.isalpha()
    step = 0.12 if is_logo or len(values) > _MOST_LABELS else 0.3
    ax = axes(ax, (float(np.clip(1.5 + step * len(values), 5, 16)), 2.8))
    signs = np.where(values < 0, _LOWERS, _RAISES)
    if is_logo and len(values) <= _MOST_LETTERS:
        _logo(ax, given, values, signs)
        ax.locator_params("x", integer=True)
    elif len(values) <= _MOST_LABELS:
        ax.bar(np.arange(len(values)), values, color=signs)
        names = [str(as_text(token)) for token in given]
        slant = {"rotation": 45, "ha": "right"} if max(map(len, names), default=0) > 2 else {}
        ax.set_xticks(range(len(names)), names, **slant, **VERBATIM)
    else:
        edges = np.arange(len(values) + 1) - 0.5
        ax.stairs(values.clip(min=0), edges, fill=True, color=_RAISES)
        ax.stairs(values.clip(max=0), edges, fill=True, color=_LOWERS)
    ax.axhline(0, color="0.3", linewidth=0.6)
    ax.set(xlim=(-0.7, len(values) - 0.3), ylabel=_LEGEND)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _logo(ax: Axes, letters: str, values: Array, signs: Array) -> None:
    text, paths = require("matplotlib.textpath", "plot"), require("matplotlib.path", "plot")
    font = require("matplotlib.font_manager", "plot").FontProperties(
        family="DejaVu Sans", weight="bold"
    )
    glyphs = {letter: text.TextPath((0, 0), letter, prop=font) for letter in set(letters)}
    shapes = []
    for at, (letter, value) in enumerate(zip(letters, values, strict=True)):
        points, codes = glyphs[letter].vertices, glyphs[letter].codes
        drawn = points[codes != paths.Path.CLOSEPOLY]
        unit = (points - drawn.min(axis=0)) / np.ptp(drawn, axis=0)
        # Stretched to the full width, an I would be a block.
        width = min(0.9 * np.ptp(drawn[:, 0]) / np.ptp(drawn[:, 1]) / 0.7, 0.9)
        shapes.append(
            paths.Path(unit * [width, abs(value)] + [at - width / 2, min(value, 0)], codes)
        )
    is_dna = set(letters.upper()) <= {*_BASES, "N"}
    faces = [_BASES.get(letter, "0.5") for letter in letters.upper()] if is_dna else signs
    logo = require("matplotlib.collections", "plot").PathCollection(
        shapes, facecolors=faces, linewidths=0
    )
    ax.add_collection(logo, autolim=False)
    ax.update_datalim([(0, values.min(initial=0)), (len(values) - 1, values.max(initial=0))])
    ax.autoscale_view()


def variant_map(
    sequence: Any, effects: ArrayLike, *, alphabet: Any = "ACGT", ax: Axes = None
) -> Axes:
    """Draw the effect of each substitution as a colour, with a dot on the symbol that is there.

    Parameters
    ----------
    sequence : str, bytes or list of tokens
    effects : array-like of shape (length, len(alphabet))
        From `gramian.variant_effects`. If that has an axis for the outputs, choose one.
    alphabet : str or list of tokens, default="ACGT"
        The one that the effects are for. The default is spelt as the sequence spells its bases.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import plot
    >>> ax = plot.variant_map("GA", [[-0.5, -0.4, 0, -0.6], [0, 0.1, -0.3, 0.2]])
    """
    values, given, letters = (
        _numbers(effects, "effects", 2),
        _sequence(sequence),
        _sequence(alphabet),
    )
    rows = {token: row for row, token in enumerate(letters)}
    if letters == "ACGT":
        spellings = ["ACGT", "ACGU", "acgt", "acgu"]
        letters = max(spellings, key=lambda bases: sum(map(list(given).count, bases)))
        rows = {base: row for bases in spellings for row, base in enumerate(bases)}
    if values.shape != (len(given), len(letters)):
        raise ValueError(
            f"effects has the shape {values.shape}. It needs a row for each of the {len(given)} "
            f"positions and a column for each of the {len(letters)} symbols of alphabet."
        )
    if not values.size:
        raise ValueError("There are no effects to draw: the sequence or the alphabet is empty.")
    ax = axes(
        ax, (float(np.clip(2 + 0.12 * len(given), 5, 16)), min(1.2 + 0.22 * len(letters), 12))
    )
    image = ax.imshow(values.T, aspect="auto", interpolation="nearest", **_diverging(values))
    if len(given) <= _MOST_LETTERS:
        own = [(at, rows[token]) for at, token in enumerate(given) if token in rows]
        ax.scatter(*np.reshape(own, (-1, 2)).T, s=6, color="black", linewidths=0)
    ax.set_yticks(range(len(letters)), [str(as_text(token)) for token in letters], **VERBATIM)
    ax.locator_params("x", integer=True)
    ax.figure.colorbar(image, ax=ax, label="change", pad=0.01)
    return ax


def graph_parts(
    graph: Any,
    parts: ArrayLike,
    *,
    node_label: str | None = LABEL,
    positions: Samples = None,
    ax: Axes = None,
) -> Axes:
    """Draw a graph, with each node coloured by what it adds to a decision value.

    Parameters
    ----------
    graph : networkx graph, RDKit molecule, adjacency matrix or `Graph`
    parts : array-like of shape (n_nodes,)
        From `gramian.explain`. If that has columns, choose one.
    node_label : str or None, default="label"
        The attribute to write on the nodes, if there are at most 100.
    positions
        As in `node_kernel`.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import Graph, plot
    >>> ethanol = Graph.from_edges([(0, 1), (1, 2)], node_labels="CCO")
    >>> ax = plot.graph_parts(ethanol, [-0.1, 0.2, 0.6])
    """
    batch = Batch([graph], False)
    (part,) = batch.parts
    ids = list(graph) if is_networkx(graph) else getattr(graph, "node_ids", None)
    plain = Graph.from_edges(part.pairs, n_nodes=part.n_nodes, node_ids=ids)
    values = _node_values(parts, plain.n_nodes)
    labels = (
        None
        if node_label is None
        else batch.values("node", node_label, "node_label", node_label == LABEL)
    )
    points, ax = node_points(plain, positions), axes(ax)
    draw_lines(ax, points[np.unique(np.sort(plain.edges), axis=0)], color="0.6", linewidth=1)
    size = np.clip(12000 / max(len(points), 1), 4, 380)
    dots = ax.scatter(
        *points.T,
        c=values,
        s=size,
        edgecolors="0.4",
        linewidths=0.5,
        zorder=3,
        **_diverging(values),
    )
    if labels is not None and len(labels) <= _MOST_LABELS:
        for point, label, value in zip(points, labels, values, strict=True):
            _write(
                ax, point, "" if label is None else label, dots.norm(value), size=np.sqrt(size) / 2
            )
    ax.figure.colorbar(dots, ax=ax, label=_LEGEND)
    ax.margins(0.08)
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    return ax


def tree_parts(tree: Any, parts: ArrayLike, *, ax: Axes = None) -> Axes:
    """Draw a tree, with each node coloured by what the fragments that start there add.

    Parameters
    ----------
    tree : bracketed string, nested tuple or nltk tree
        Its labels are written if it has at most 400 nodes.
    parts : array-like of shape (n_nodes,)
        From `gramian.explain`. If that has columns, choose one.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import plot
    >>> ax = plot.tree_parts("(NP (D a) (N dog))", [0.3, -0.1, 0, 0.5, 0])
    """
    labels, parents = Outline.of(tree)
    values, size = _node_values(parts, len(labels)), len(labels)
    # A leaf is as wide as its label, and any other node stands over the middle of its leaves.
    is_leaf = ~np.isin(np.arange(size), parents)
    widths = is_leaf * (np.array(list(map(len, labels))).clip(2, 20) + 2.5)
    lefts, depths = widths.cumsum() - widths, np.zeros(size)
    for node in range(1, size):
        depths[node] = depths[parents[node]] + 1
    for node in range(size - 1, 0, -1):
        widths[parents[node]] += widths[node]
    points = np.column_stack([lefts + widths / 2, -depths])

    extent = 1.5 + 0.085 * widths.max(initial=0), 1 + 0.5 * depths.max(initial=0)
    ax = axes(ax, (float(np.clip(extent[0], 4, 24)), float(np.clip(extent[1], 2.5, 12))))
    draw_lines(ax, np.stack([points[1:], points[parents[1:]]], axis=1), color="0.6", linewidth=1)
    dots = ax.scatter(*points.T, c=values, s=8, zorder=3, **_diverging(values))
    if size <= _MOST_LETTERS:
        for point, label, shade in zip(points, labels, dots.norm(values), strict=True):
            box = {"boxstyle": "round", "facecolor": dots.cmap(shade), "edgecolor": "0.6"}
            _write(ax, point, label, shade, size=9, bbox=box)
    ax.figure.colorbar(dots, ax=ax, label=_LEGEND)
    ax.set_xlim(0, widths.max(initial=1))
    ax.set_ylim(-depths.max(initial=0) - 0.4, 0.4)
    ax.set_axis_off()
    return ax


def _write(ax: Axes, point: Array, label: object, shade: float, **style: object) -> None:
    colour = "white" if abs(shade - 0.5) > 0.3 else "black"
    ax.text(
        *point, str(label), color=colour, ha="center", va="center", zorder=4, **style, **VERBATIM
    )


def _diverging(values: Array) -> dict[str, object]:
    """Red raises the decision value, blue lowers it, and white is 0."""
    reach = abs(values).max(initial=0) or 1.0
    return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}


def _sequence(sequence: object) -> Any:
    return as_text(SequenceKernel().check_samples([sequence])[0])


def _numbers(given: ArrayLike, name: str, ndim: int) -> Array:
    values = np.asarray(given, np.float64)
    if values.ndim != ndim:
        raise ValueError(
            f"{name} must be one sample's array for one output, with {ndim} "
            f"{'axis' if ndim == 1 else 'axes'}. Got the shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite.")
    return values


def _node_values(parts: ArrayLike, n_nodes: int) -> Array:
    if len(values := _numbers(parts, "parts", 1)) != n_nodes:
        raise ValueError(f"There are {len(values)} parts for {n_nodes} nodes.")
    return values
