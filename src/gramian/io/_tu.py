"""The format of the TUDataset collection: a few files that each cover all the graphs."""

import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gramian._arrays import offsets_of
from gramian._data import Graph, as_column
from gramian._runtime import Array
from gramian.io._table import (
    Table,
    content,
    find_delimiter,
    is_number,
    open_table,
    read_numbers,
    split_exactly,
    split_fields,
)
from gramian.io._text import MOST_TITLES, FilePath, file_error

_FILE = re.compile(
    r"(?!\._)(.+)_(A|graph_indicator|(?:graph|node|edge)_labels|(?:graph|node)_attributes)"
    r"\.txt(?:\.gz|\.bz2|\.xz|\.zst)?",
    re.IGNORECASE,
)
# Graphs without nodes leave gaps in the numbers, but not gaps like this.
_MOST_EMPTY = 10**5
# Commas both within numbers and between them.
_DECIMAL_COMMAS = re.compile(r"-?\d+(,\d+)?(, +-?\d+(,\d+)?)+")


def read_tu(
    path: FilePath, *, name: str | None = None, directed: bool | None = None, check_end: bool = True
) -> tuple[list[Graph], Array | None]:
    """Read a data set of graphs in the TU format, in time about linear in its size.

    It takes NAME_A.txt and NAME_graph_indicator.txt, and if they are there, the files of node
    labels, node attributes, edge labels and graph labels or attributes. Edge attributes are not
    read. An entry of A that is repeated is one edge. Files that disagree with each other,
    or that seem to be cut off, are refused.

    Parameters
    ----------
    path : str or Path
        A folder, the folder above it, a zip archive, or one of the files. The files may be
        compressed.
    name : str, default=None
        Which data set to read, if there are several.
    directed : bool, default=None
        None makes the graphs undirected if every entry of A has its reverse, with the same label,
        and directed if at most half have. It refuses a file in which only a few lack it, or only
        those of the last graph, since lines are then likely to be missing.
    check_end : bool, default=True
        Refuse a data set whose last nodes have no edges, unless that is usual in it.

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
    assemble = partial(_assemble, directed=directed, check_end=check_end)
    if path.is_file() and (match := _FILE.fullmatch(path.name)):
        return assemble(_choose(path.parent, path.parent.iterdir(), name or match[1]))
    if path.is_dir():
        files = list(path.iterdir())
        if not any(_FILE.fullmatch(file.name) for file in files):
            files = list(path.glob("*/*"))
        return assemble(_choose(path, files, name))
    with tempfile.TemporaryDirectory() as folder:
        extracted = _extract(path, name, Path(folder))
        try:
            return assemble(extracted)
        except ValueError as error:
            raise ValueError(str(error).replace(folder, os.fspath(path))) from None


def _choose(place: Path, files: Iterable[Any], name: str | None) -> dict[str, Any]:
    """One data set's files, by what they hold."""
    sets: dict[tuple[str, str], dict[str, Any]] = {}
    # A file comes after its compressed copies here, so it is the one that is kept.
    for file in sorted(files, reverse=True):
        if match := _FILE.fullmatch(file.name):
            part = "A" if match[2] in "Aa" else match[2].lower()
            sets.setdefault((match[1], str(file.parent)), {})[part] = file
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
    with open_table(path) as head:
        texts = [(number, text) for number, line in head.lines if (text := content(line))]
        # Titles and a header hold no data, and the counts of rows would show it if they did.
        start = next((i for i, line in enumerate(texts[:MOST_TITLES]) if _has_data(line[1])), 0)
        number, first = texts[start] if texts else (0, "0")
        delimiter = head.separator or find_delimiter([text for _, text in texts[start:]])
        for at, text in texts[start:]:
            if _DECIMAL_COMMAS.fullmatch(text) and re.search(r"\d,\d", text):
                raise file_error(path, at, "write numbers with a decimal point, not a comma.")
        width = width or len(split_fields(first, delimiter))
        lines = chain((line for line in head.lines if line[0] >= number), head.rest)
        split = partial(split_exactly, delimiter=delimiter, width=width)
        table = read_numbers(path, lines, delimiter, split, width)
    if rows and (size := len(table.lines)) != rows[0]:
        line = table.lines[min(size - 1, rows[0])] if size else 1
        raise file_error(path, line, f"the file has {size:,} rows for {rows[0]:,} {rows[1]}.")
    return table


def _has_data(text: str) -> bool:
    fields = re.split(r'[\s,;|"]+', text.strip('"'))
    return is_number(fields[0]) or 2 * sum(map(is_number, fields)) >= len(fields)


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


def _assemble(
    files: dict[str, Path], directed: bool | None, check_end: bool
) -> tuple[list[Graph], Array | None]:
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
    kinds = np.zeros(len(arcs), np.int64)
    if edge_labels is not None:
        kinds = np.unique(edge_labels, axis=0, return_inverse=True)[1].reshape(-1)
    placed = np.argsort(order)[arcs]
    if directed is None:
        directed = _is_directed(entries, arcs, kinds, owners)
    # An empty file of edge labels confirms an empty A.
    if check_end and (len(arcs) or edge_labels is None):
        _check_end(entries, arcs, owners)
    if not directed:
        placed = np.column_stack([placed.min(axis=1), placed.max(axis=1)])
    origins = _distinct(placed[:, 0] * n_nodes + placed[:, 1], kinds)
    edges = placed[origins]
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


def _distinct(pairs: Array, kinds: Array) -> Array:
    """The first entry with each pair of nodes and label, in the order of the pairs."""
    order = np.lexsort((kinds, pairs))
    return order[(np.diff(pairs[order], prepend=-1) != 0) | (np.diff(kinds[order], prepend=0) != 0)]


def _is_directed(entries: Table, arcs: Array, kinds: Array, owners: Array) -> bool:
    n_nodes = len(owners)
    kept = _distinct(arcs[:, 0] * n_nodes + arcs[:, 1], kinds)
    kept = kept[arcs[kept, 0] != arcs[kept, 1]]
    sources, targets = arcs[kept].T
    pairs = np.minimum(sources, targets) * n_nodes + np.maximum(sources, targets)
    order = np.lexsort((kinds[kept], pairs))
    twins = (np.diff(pairs[order]) == 0) & (np.diff(kinds[kept[order]]) == 0)
    paired = np.zeros(len(kept), bool)
    paired[1:] |= twins
    paired[:-1] |= twins
    if paired.all():
        return False
    lonely = kept[order[~paired]]
    last = owners[arcs[-1, 0]]
    only_last = (owners[arcs[lonely, 0]] == last).all() and (owners[sources] != last).any()
    if paired.mean() <= 0.5 and not only_last:
        return True
    source, target = arcs[lonely.min()] + 1
    cause = (
        f"the entry {source}, {target} has no reverse{' with its label' * bool(kinds.any())}, "
        f"though {paired.sum():,} of {len(kept):,} have one. The file seems to be cut off or to "
        "lack lines. If it is complete, pass directed=True or directed=False."
    )
    raise file_error(entries.path, entries.lines[lonely.min()], cause)


def _check_end(entries: Table, arcs: Array, owners: Array) -> None:
    """Refuse an A that stops short of the last nodes, as one cut between two edges does."""
    # A node that is a graph by itself needs no edge.
    expected = np.bincount(owners)[owners] > 1
    linked = np.zeros(len(owners), bool)
    linked[arcs] = True
    places = np.flatnonzero(linked[expected])
    gaps = np.diff(places, prepend=-1, append=expected.sum()) - 1
    # Among a handful of nodes, one or two without edges are no evidence.
    if gaps[-1] > max(2 * gaps[:-1].max(initial=0), 2 * (len(places) < 20)):
        cause = (
            f"the file seems to be cut off here, since the last {gaps[-1]:,} of {len(owners):,} "
            "nodes have no edges. If it is complete, pass check_end=False."
        )
        raise file_error(entries.path, entries.lines[-1] if len(arcs) else 1, cause)
