"""The format of the TUDataset collection: a few files that each cover all the graphs."""

import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gramian._core.jit import Array
from gramian.io._table import Table, find_delimiter, open_table, read_numbers, split_fields
from gramian.io._text import FilePath, file_error
from gramian.kernels import Graph
from gramian.kernels._features import offsets_of
from gramian.kernels._graphs._graph import as_column

_FILE = re.compile(
    r"(?!\._)(.+)_(A|graph_indicator|(?:graph|node|edge)_labels|(?:graph|node)_attributes)"
    r"\.txt(?:\.gz|\.bz2|\.xz)?"
)
# Graphs without nodes leave gaps in the numbers, but not gaps like this.
_MOST_EMPTY = 10**5


def read_tu(path: FilePath, *, name: str | None = None) -> tuple[list[Graph], Array | None]:
    """Read a data set of graphs in the TU format, in time about linear in its size.

    It takes NAME_A.txt and NAME_graph_indicator.txt, and if they are there, the files of node
    labels, node attributes, edge labels and graph labels or attributes. Edge attributes are not
    read. An entry of A that is repeated is one edge. The graphs are undirected if every entry
    of A has its reverse, with the same label.

    Parameters
    ----------
    path : str or Path
        A folder, the folder above it, a zip archive, or one of the files. The files may be
        compressed with gzip, bzip2 or xz.
    name : str, default=None
        Which data set to read, if there are several.

    Returns
    -------
    graphs : list of Graph
        A label that has several columns in its file becomes a tuple.
    y : ndarray or None
        The graphs' labels, or else their attributes.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import read_tu
    >>> files = {"A": "1, 2\\n2, 1", "graph_indicator": "1\\n1\\n2", "graph_labels": "1\\n-1"}
    >>> for part, text in files.items():
    ...     _ = Path(f"TOY_{part}.txt").write_text(text)
    >>> read_tu(".")
    ([<Graph with 2 nodes and 1 edge>, <Graph with 1 node and 0 edges>], array([ 1, -1]))
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no folder or archive {path}.")
    if path.is_file() and (match := _FILE.fullmatch(path.name)):
        return _assemble(_choose(path.parent, path.parent.iterdir(), name or match[1]))
    if path.is_dir():
        files = list(path.iterdir())
        if not any(_FILE.fullmatch(file.name) for file in files):
            files = list(path.glob("*/*"))
        return _assemble(_choose(path, files, name))
    with tempfile.TemporaryDirectory() as folder:
        extracted = _extract(path, name, Path(folder))
        try:
            return _assemble(extracted)
        except ValueError as error:
            raise ValueError(str(error).replace(folder, os.fspath(path))) from None


def _choose(place: Path, files: Iterable[Any], name: str | None) -> dict[str, Any]:
    """One data set's files, by what they hold."""
    sets: dict[tuple[str, str], dict[str, Any]] = {}
    # A file comes after its compressed copies here, so it is the one that is kept.
    for file in sorted(files, reverse=True):
        if match := _FILE.fullmatch(file.name):
            sets.setdefault((match[1], str(file.parent)), {})[match[2]] = file
    if not sets:
        raise FileNotFoundError(f"{place} has no files in the TU format, such as NAME_A.txt.")
    chosen = [key for key in sets if name in (None, key[0])]
    if len(chosen) != 1:
        found = sorted(key[0] for key in sets)
        raise ValueError(
            f"{place} has the data sets {found}. Choose one by name= or by its folder."
        )
    for part in ("A", "graph_indicator"):
        if part not in sets[chosen[0]]:
            raise FileNotFoundError(f"{place} has no file {chosen[0][0]}_{part}.txt.")
    return sets[chosen[0]]


def _extract(path: Path, name: str | None, folder: Path) -> dict[str, Path]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(text.replace("\\", "/")): text for text in archive.namelist()}
            chosen = _choose(path, members, name)
            for member in chosen.values():
                with (
                    archive.open(members[member]) as packed,
                    open(folder / member.name, "wb") as out,
                ):
                    shutil.copyfileobj(packed, out)
    except (zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is not a zip archive, or it is truncated or damaged ({error})."
        ) from error
    return {part: folder / member.name for part, member in chosen.items()}


def _table(path: Path, width: int | None = None, rows: tuple[int, str] | None = None) -> Table:
    """Read a file, and check that it has a row for each of so many things."""
    first, rest = open_table(path)
    with closing(rest):
        delimiter = find_delimiter(first[1]) if first else None
        width = width or (len(split_fields(first[1], delimiter)) if first else 1)
        lines = chain([first] if first else [], rest)
        table = read_numbers(path, lines, delimiter, lambda x: split_fields(x, delimiter), width)
    if rows and (size := len(table.lines)) != rows[0]:
        line = table.lines[min(size - 1, rows[0])] if size else 1
        raise file_error(path, line, f"the file has {size:,} rows for {rows[0]:,} {rows[1]}.")
    return table


def _labels(path: Path | None, size: int, what: str) -> Array | None:
    if path is None:
        return None
    values = _table(path, None, (size, what)).values
    if (np.abs(values) < 2**53).all() and (values == np.floor(values)).all():
        values = values.astype(np.int64)
    return values[:, 0] if values.shape[1] == 1 else values


def _single(labels: Array | None) -> Array | None:
    if labels is None or labels.ndim == 1:
        return labels
    return as_column(list(map(tuple, labels.tolist())))


def _assemble(files: dict[str, Path]) -> tuple[list[Graph], Array | None]:
    indicator = _table(files["graph_indicator"], 1)
    owners = indicator.integers("a graph's number", 1)
    n_nodes = len(owners)
    if n_nodes == 0:
        raise file_error(indicator.path, 1, "the file is empty.")
    indicator.require(owners >= 1, "graphs are numbered from 1, but this is {}.")
    indicator.require(owners <= n_nodes + _MOST_EMPTY, f"{n_nodes:,} nodes can't fill {{}} graphs.")
    owners = owners[:, 0] - 1
    n_graphs = int(owners.max()) + 1

    entries = _table(files["A"], 2)
    arcs = entries.integers("a node's number", 2) - 1
    entries.require(
        (arcs >= 0) & (arcs < n_nodes), f"the node {{}} is not one of 1 to {n_nodes:,}."
    )
    inside = owners[arcs] == owners[arcs[:, :1]]
    entries.require(inside, "the node {} belongs to another graph than the first on this line.")

    # Nodes are put in the order of their graphs, in case they are not.
    order = np.argsort(owners, kind="stable")
    starts = offsets_of(np.bincount(owners))
    edge_labels = _labels(files.get("edge_labels"), len(arcs), "entries of A")
    edges, origins, directed = _distinct_edges(np.argsort(order)[arcs], edge_labels, n_nodes)
    edge_starts = np.searchsorted(edges[:, 0], starts)
    by_node = {
        "node_labels": _single(_labels(files.get("node_labels"), n_nodes, "nodes")),
        "node_attributes": _labels(files.get("node_attributes"), n_nodes, "nodes"),
    }
    edge_labels = _single(edge_labels)
    graphs = []
    for graph in range(n_graphs):
        nodes, own = (
            order[starts[graph] : starts[graph + 1]],
            slice(*edge_starts[graph : graph + 2]),
        )
        graphs.append(
            Graph.from_edges(
                edges[own] - starts[graph],
                n_nodes=len(nodes),
                directed=directed,
                edge_labels=None if edge_labels is None else edge_labels[origins[own]],
                **{key: values[nodes] for key, values in by_node.items() if values is not None},
            )
        )
    if "graph_labels" in files:
        return graphs, _labels(files["graph_labels"], n_graphs, "graphs")
    targets = _labels(files.get("graph_attributes"), n_graphs, "graphs")
    return graphs, None if targets is None else targets.astype(np.float64)


def _distinct_edges(arcs: Array, labels: Array | None, n_nodes: int) -> tuple[Array, Array, bool]:
    """The edges sorted by source, the arcs that they came from, and whether they are directed."""
    kinds = np.zeros(len(arcs), np.int64)
    if labels is not None:
        kinds = np.unique(labels, axis=0, return_inverse=True)[1].reshape(-1)

    def distinct(sources: Array, targets: Array) -> tuple[Array, Array]:
        rows = np.column_stack([sources * n_nodes + targets, kinds])
        order = np.lexsort(rows.T[::-1])
        order = order[np.diff(rows[order], axis=0, prepend=-1).any(axis=1)]
        return rows[order], order

    forward, origins = distinct(arcs[:, 0], arcs[:, 1])
    directed = not np.array_equal(forward, distinct(arcs[:, 1], arcs[:, 0])[0])
    if not directed:
        origins = origins[arcs[origins, 0] <= arcs[origins, 1]]
    return arcs[origins], origins, directed
