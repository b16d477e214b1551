"""Lists of edges, one a line."""

import ast
import os
from array import array
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

import numpy as np

from gramian._core.jit import Array
from gramian.io._table import (
    Line,
    Split,
    each_row,
    find_delimiter,
    is_number,
    open_table,
    parse_number,
    read_numbers,
    split_fields,
)
from gramian.io._text import FilePath, file_error
from gramian.kernels import Graph
from gramian.kernels._graphs._graph import as_column

# Beyond this, a node's number is more likely an id from a database than a position.
_MOST_UNANNOUNCED = 10**8
_HEADERS = {
    *(("source", "target"), ("from", "to"), ("src", "dst")),
    *(("node1", "node2"), ("node_1", "node_2"), ("id_1", "id_2")),
}
_NAMES_ADVICE = " If the nodes have names, pass names=True."


def read_edge_list(
    path: FilePath,
    *,
    directed: bool = False,
    n_nodes: int | None = None,
    names: bool = False,
    weighted: bool = True,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Graph:
    """Read a graph from a file with two nodes, and perhaps a weight, on each line.

    Fields are separated by white space, commas or semicolons, and may be quoted. Lines that start
    with # or % are comments. The file may be compressed with gzip, bzip2 or xz. Every line is an
    edge, so a pair that is listed twice, or in both directions, has twice the weight. Time and
    memory are linear in the number of lines.

    Parameters
    ----------
    path : str or Path
    directed : bool, default=False
    n_nodes : int, default=None
        The number of nodes, which are numbered from 0. By default one more than the largest in
        the file, which must then be below 100 million.
    names : bool, default=False
        Take the first two fields as text, and keep them as the graph's `node_ids`, in the order
        in which they appear. This suits large, sparse ids too.
    weighted : bool, default=True
        Take a third field as the weight: a number, or the dictionary that networkx writes.
        False ignores all fields after the second.
    header : bool, default=None
        Whether the first line names the columns. None skips it if it has words where numbers
        belong, or if it is a usual header such as "source,target".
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
    if names and n_nodes is not None:
        raise ValueError("n_nodes is for numbered nodes. With names=True, the names decide it.")
    first, rest = open_table(path, encoding)
    with closing(rest):
        if first is None:
            edges, weights, ids = np.empty((0, 2), np.int64), None, None
        else:
            edges, weights, ids = _read(path, first, rest, n_nodes, names, weighted, header)
    if len(edges) == 0 and n_nodes is None:
        advice = _NAMES_ADVICE if first and not names else ""
        raise ValueError(f"{os.fspath(path)}: the file has no edges.{advice}")
    return Graph.from_edges(
        edges, n_nodes=n_nodes, directed=directed, weights=weights, node_ids=ids
    )


def _read(
    path: FilePath,
    first: Line,
    rest: Iterator[Line],
    n_nodes: int | None,
    names: bool,
    weighted: bool,
    header: bool | None,
) -> tuple[Array, Array | None, Array | None]:
    delimiter = find_delimiter(first[1])
    if delimiter == "\t" and not names and not header and is_number(first[1].split()[0]):
        delimiter = None

    def split(line: str) -> list[str]:
        if line.endswith("}") and "{" in line:
            line, _, data = line.partition("{")
            return [*split_fields(line, delimiter), _weight_in("{" + data)][: 2 + weighted]
        return split_fields(line, delimiter)[: None if weighted else 2]

    width = len(split_fields(first[1].partition("{")[0], delimiter)) + first[1].endswith("}")
    if width < 2 or (width > 3 and weighted):
        advice = "Pass weighted=False to read only the first two." if width > 3 else ""
        cause = f"expected two nodes and perhaps a weight, but found {first[1][:60]!r}. {advice}"
        raise file_error(path, first[0], cause.strip())
    width = min(width, 2 + weighted)
    if tuple(split_fields(first[1].lower(), delimiter)[1:3]) in _HEADERS and header is not False:
        raise file_error(path, first[0], "the nodes must be in the first two columns.")
    if header is None:
        header = _is_header(next(each_row(path, [first], split, width))[1], names)
    lines = rest if header else chain([first], rest)
    if names:
        return _read_names(path, lines, split, width)

    table = read_numbers(path, lines, delimiter, split, width, _NAMES_ADVICE)
    edges = table.integers("a node's number", 2)
    table.require(edges >= 0, "the node {} is negative. To take it as a name, pass names=True.")
    if n_nodes is not None:
        table.require(edges < n_nodes, f"the node {{}} is not below n_nodes={n_nodes}.")
    else:
        table.require(
            edges < _MOST_UNANNOUNCED,
            f"the node {{}} is beyond the limit of {_MOST_UNANNOUNCED:,}. Pass names=True to "
            "number the nodes as they appear, or n_nodes if there really are so many.",
        )
    return edges, table.values[:, 2] if width == 3 else None, None


def _weight_in(data: str) -> str:
    try:
        return "1" if data == "{}" else repr(ast.literal_eval(data).get("weight", 1))
    except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{data[:60]!r} is not a dictionary of plain values.") from None


def _is_header(fields: list[str], names: bool) -> bool:
    if (fields[0].lower(), fields[1].lower()) in _HEADERS:
        return True
    numeric = fields[2:] if names else fields
    return bool(numeric) and all(field[:1].isalpha() and not is_number(field) for field in numeric)


def _read_names(
    path: FilePath, lines: Iterator[Line], split: Split, width: int
) -> tuple[Array, Array | None, Array]:
    numbers: dict[str, int] = {}
    ends, weights = array("q"), array("d")
    for line, fields in each_row(path, lines, split, width):
        for name in fields[:2]:
            if not name:
                raise file_error(path, line, "a node's name is empty.")
            ends.append(numbers.setdefault(name, len(numbers)))
        if width == 3:
            weights.append(parse_number(path, line, fields[2]))
    edges = np.asarray(ends).reshape(-1, 2)
    return edges, np.asarray(weights) if width == 3 else None, as_column(list(numbers))
