"""Lists of edges, one a line."""

import os
import warnings
from array import array
from collections.abc import Iterator
from itertools import chain
from numbers import Integral
from typing import Literal

import numpy as np

from gramian._data import Graph, as_column
from gramian._runtime import Array
from gramian.io._edge_header import HEADER_ADVICE, drops_first_edge, find_layout
from gramian.io._edge_lines import Layout
from gramian.io._table import (
    SPREADSHEET_ERROR,
    Table,
    each_row,
    open_table,
    parse_number,
    read_numbers,
)
from gramian.io._text import FilePath, Line, file_error

# Beyond this, a node's number is more likely an id from a database than a position.
_MOST_UNANNOUNCED = 10**8
_FEW_UNUSED = 1000
_WEIGHT_ADVICE = " If this column holds no weights, pass weighted=False."
_NAMES_ADVICE = " If the nodes have names, pass names=True."


def read_edge_list(
    path: FilePath,
    *,
    directed: bool = False,
    n_nodes: int | None = None,
    zero_based: bool | Literal["auto"] = "auto",
    names: bool = False,
    weighted: bool = True,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Graph:
    """Read a graph from a file with two nodes, and perhaps a weight, on each line.

    Fields are separated by white space, commas, semicolons or "|", and may be quoted. Titles and
    comments are skipped, and a header such as "target,source,weight" decides which column is
    which. The file may be compressed. Every line is an edge, so a pair that is listed twice, or in
    both directions, has twice the weight. Time and memory are about linear in the number of lines.

    Parameters
    ----------
    path : str or Path
    directed : bool, default=False
    n_nodes : int, default=None
        The number of nodes, counting those without edges. Without it, their numbers must be below
        100 million.
    zero_based : bool or "auto", default="auto"
        Whether the nodes are numbered from 0 or from 1. Unused numbers are then isolated nodes.
        "auto" counts from 0 if a node 0 occurs, or if `n_nodes` is given and no node has that
        number. With neither a node 0 nor `n_nodes`, the graph has just the nodes that occur, in
        ascending order. Nodes that don't count from 0 keep their numbers as `node_ids`.
    names : bool, default=False
        Take the nodes as text, and keep them as the graph's `node_ids`, in the order
        in which they appear. This suits large, sparse ids too.
    weighted : bool, default=True
        Take the column named "weight", or else a third field, as the weight: a number, or the
        dictionary that networkx writes. False ignores all fields but the nodes.
    header : bool, default=None
        Whether the first line of the table names the columns. None finds out, and refuses a file
        in which it could be either.
    encoding : str, default="utf-8"

    Returns
    -------
    Graph

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import read_edge_list
    >>> _ = Path("roads.csv").write_text("from,to,lanes\\nYork,Leeds,3\\nLeeds,Hull,2\\n")
    >>> roads = read_edge_list("roads.csv", names=True)
    >>> roads.node_ids.tolist(), roads.edges.tolist(), roads.weights.tolist()
    (['York', 'Leeds', 'Hull'], [[0, 1], [1, 2]], [3.0, 2.0])
    """
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto'. Got {zero_based!r}.")
    if names and (n_nodes is not None or zero_based != "auto"):
        raise ValueError("n_nodes and zero_based are for numbered nodes, not for names=True.")
    if n_nodes is not None and not (isinstance(n_nodes, Integral) and 0 <= n_nodes < 2**31):
        raise ValueError(f"n_nodes must be an integer from 0 to {2**31 - 1:,}. Got {n_nodes!r}.")
    with open_table(path, encoding) as head:
        layout, start = find_layout(path, head, names, weighted, header)
        lines = chain((line for line in head.lines if line[0] >= start), head.rest)
        if names:
            edges, weights, ids = _read_names(path, lines, layout, start)
        else:
            columns = list(layout.columns)
            table = read_numbers(
                path, lines, layout.delimiter, layout.split, layout.width, columns, _NAMES_ADVICE
            )
            if header is None and not layout.header:
                _refuse_counts(table)
            edges, ids = _number_nodes(table, n_nodes, zero_based)
            weights = table.values[:, 2] if len(columns) == 3 else None
    if len(edges) == 0 and n_nodes is None:
        advice = _NAMES_ADVICE if layout.header and not names else ""
        raise ValueError(f"{os.fspath(path)}: the file has no edges.{advice}")
    return Graph.from_edges(
        edges, n_nodes=n_nodes, directed=directed, weights=weights, node_ids=ids
    )


def _refuse_counts(table: Table) -> None:
    """Some formats start with the numbers of nodes and of edges."""
    ends = table.values[:, :2]
    if len(ends) > 3 and ends[0, 1] == len(ends) - 1 and ends[0, 0] - ends[1:].max() in (0, 1):
        cause = f"this may be an edge, or the numbers of nodes and of edges. {HEADER_ADVICE}"
        raise file_error(table.path, table.lines[0], cause)


def _number_nodes(
    table: Table, n_nodes: int | None, zero_based: bool | str
) -> tuple[Array, Array | None]:
    """The edges between positions, and the file's numbers for those if they differ."""
    edges = table.integers("a node's number", 2)
    table.require(edges >= 0, "the node {} is negative. To take it as a name, pass names=True.")
    if n_nodes is None:
        table.require(
            edges < _MOST_UNANNOUNCED,
            f"the node {{}} is beyond the limit of {_MOST_UNANNOUNCED:,}. Pass names=True to "
            "number the nodes as they appear, or n_nodes if there really are so many.",
        )
    top = int(edges.max(initial=0))
    if zero_based == "auto" and n_nodes is None and len(edges):
        used = np.zeros(top + 1, bool)
        used[edges] = True
        ids = np.flatnonzero(used)
        if ids[0]:
            gapless = len(ids) == top + 1 - ids[0]
            return edges - ids[0] if gapless else np.searchsorted(ids, edges), ids
        if top + 1 - len(ids) > max(len(ids), _FEW_UNUSED):
            warnings.warn(
                f"{os.fspath(table.path)} uses only {len(ids):,} of the numbers from 0 to {top:,}, "
                "and the rest become isolated nodes. If they are ids, pass names=True. If that is "
                "meant, pass n_nodes.",
                stacklevel=3,
            )
    if zero_based == "auto":
        zero_based = top != n_nodes or not edges.min(initial=top)
    if zero_based:
        if n_nodes is not None:
            table.require(edges < n_nodes, f"the node {{}} is not below n_nodes={n_nodes}.")
        return edges, None
    table.require(edges > 0, "it has the node 0, but nodes were to start at 1 (zero_based=False).")
    size = top if n_nodes is None else n_nodes
    table.require(edges <= size, f"the node {{}} is above n_nodes={n_nodes}.")
    return edges - 1, np.arange(1, size + 1)


def _read_names(
    path: FilePath, lines: Iterator[Line], layout: Layout, start: int
) -> tuple[Array, Array | None, Array | None]:
    numbers: dict[str, int] = {}
    ends, values = array("q"), array("d")
    for line, fields in each_row(path, lines, layout.split):
        for name in fields[:2]:
            if name not in numbers:
                if not name or SPREADSHEET_ERROR.fullmatch(name):
                    raise file_error(path, line, f"a node's name is {name or 'empty'}.")
                numbers[name] = len(numbers)
            ends.append(numbers[name])
        if fields[2:]:
            values.append(parse_number(path, line, fields[2], _WEIGHT_ADVICE))
    edges, ids = np.asarray(ends).reshape(-1, 2), list(numbers)
    weights = np.asarray(values) if len(layout.columns) == 3 else None
    if layout.in_doubt and drops_first_edge(path, start, edges, ids):
        n_names = int(edges[0].max()) + 1
        edges, ids = edges[1:] - n_names, ids[n_names:]
    return edges, weights, as_column(ids)
