import bz2
import gzip
import lzma
import zipfile

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gramian.io import read_edge_list, read_tu

SAVINGS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: f"\n{text}".replace("\n", "\n \n").encode(),
    "comments": lambda text: f"# a, b\n% c\n{text}".replace("\n", " # d\n").encode(),
    "tabs": lambda text: text.replace(", ", "\t").encode(),
    "spaces": lambda text: text.replace(", ", "   ").encode(),
    "semicolons": lambda text: text.replace(", ", ";").encode(),
    "empty cells": lambda text: text.replace("\n", ",\n,,\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    ".gz": lambda text: gzip.compress(text.encode()),
    ".bz2": lambda text: bz2.compress(text.encode()),
    ".xz": lambda text: lzma.compress(text.encode()),
}
TOY = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 4\n",
    "graph_indicator": "1\n1\n1\n2\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "7\n8\n7\n9\n9\n",
    "edge_labels": "0\n0\n1\n1\n2\n",
    "node_attributes": "0.5, 1\n1e-1, 2\n-3, 3\n4, 4\n5, 5\n",
}


def write_tu(folder, saving="plain", name="TOY", **changes):
    folder.mkdir(exist_ok=True)
    for part, text in (TOY | changes).items():
        if text is not None:
            suffix = saving if saving.startswith(".") else ""
            (folder / f"{name}_{part}.txt{suffix}").write_bytes(SAVINGS[saving](text))
    return folder


def zipped(folder):
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.iterdir():
            archive.write(file, f"TOY/{file.name}")
            archive.writestr(f"__MACOSX/TOY/._{file.name}", b"\0\5")
    return path


def check_toy(graphs, y):
    assert y.tolist() == [1, -1, 1]
    assert [graph.edges.tolist() for graph in graphs] == [[[0, 1], [1, 2]], [[0, 0]], []]
    assert [graph.node_labels.tolist() for graph in graphs] == [[7, 8, 7], [9], [9]]
    assert [graph.edge_labels.tolist() for graph in graphs] == [[0, 1], [2], []]
    assert graphs[0].node_attributes.tolist() == [[0.5, 1], [0.1, 2], [-3, 3]]
    assert not graphs[0].directed


@pytest.mark.parametrize("saving", SAVINGS)
def test_tu_however_it_was_saved(tmp_path, saving):
    check_toy(*read_tu(write_tu(tmp_path, saving)))


def test_tu_wherever_it_is(tmp_path):
    folder = write_tu(tmp_path / "TOY")
    for path in [str(folder), tmp_path, folder / "TOY_A.txt", zipped(folder)]:
        check_toy(*read_tu(path))
    write_tu(folder, name="OTHER", graph_labels=None)
    with pytest.raises(ValueError, match=r"\['OTHER', 'TOY'\].*name="):
        read_tu(folder)
    check_toy(*read_tu(folder, name="TOY"))
    assert read_tu(folder, name="OTHER")[1] is None


def test_tu_repeats_directions_and_scattered_nodes(tmp_path):
    changes = {"A": "5, 1\n5, 1\n2, 4\n", "graph_indicator": "3\n1\n1\n1\n3\n", "edge_labels": None}
    targets = {"graph_labels": None, "graph_attributes": "1\n2\n3\n"}
    labels = "1, 0\n2, 0\n3, 0\n4, 0\n5, 1\n"
    graphs, y = read_tu(write_tu(tmp_path, **changes, **targets, node_labels=labels))
    assert [graph.edges.tolist() for graph in graphs] == [[[0, 2]], [], [[1, 0]]]
    assert [graph.n_nodes for graph in graphs] == [3, 0, 2]
    assert graphs[2].node_labels.tolist() == [(1, 0), (5, 1)]
    assert graphs[0].directed
    assert y.dtype == float


def test_tu_without_edges(tmp_path):
    graphs, _ = read_tu(write_tu(tmp_path, A="", edge_labels=""))
    assert [len(graph.edges) for graph in graphs] == [0, 0, 0]


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        ("A", "1, 2\n\n2, 9\n", "line 3: the node 9 is not one of 1 to 5"),
        ("A", "0, 1\n", "line 1: the node 0 "),
        ("A", "1, 2\n3, 4\n", "line 2: the node 4 belongs to another graph"),
        ("A", "1, 2\n2\n", "line 2: expected 2 fields"),
        ("A", "1, 2.5\n", "line 1: .*integer"),
        ("graph_indicator", "0\n0\n0\n1\n2\n", "line 1: .*numbered from 1"),
        ("graph_indicator", "1\n1\n1\n2\n3000000000\n", "line 5: .*3000000000 graphs"),
        ("node_labels", "1\n2\n", "line 2: .*2 rows for 5 nodes"),
        ("node_labels", "1\nC\n", "line 2: 'C' is not a number"),
        ("graph_labels", "1\n1\n1\n1\n", "line 4: .*4 rows for 3 graphs"),
        ("node_attributes", "1, 2\nnan, 2\n", "line 2: 'nan' is not a finite"),
        ("node_attributes", "1,5, 2,5\n", "line 1: .*decimal point"),
        ("edge_labels", "0\n0\n1\n1\n", "line 4: .*4 rows for 5 entries"),
        ("node_attributes", "1,5;2\n", "line 1: .*decimal point"),
    ],
)
def test_tu_faults_give_file_line_and_cause(tmp_path, part, text, message):
    folder = write_tu(tmp_path / "TOY", **{part: text})
    with pytest.raises(ValueError, match=f"TOY.TOY_{part}.txt, {message}"):
        read_tu(folder)
    with pytest.raises(ValueError, match=f"TOY.zip.TOY_{part}.txt, {message}"):
        read_tu(zipped(folder))


def rings(sizes):
    """The lines of A, as the collection orders them, and the indicator."""
    graph = nx.disjoint_union_all(map(nx.cycle_graph, sizes))
    lines = [f"{u + 1}, {v + 1}\n" for u in graph for v in sorted(graph[u])]
    return lines, "".join(f"{i}\n" * size for i, size in enumerate(sizes, 1))


def write_bare(folder, lines, indicator):
    bare = dict.fromkeys(TOY) | {"A": "".join(lines), "graph_indicator": indicator}
    return write_tu(folder, **bare)


def test_tu_cut_after_any_line_or_lacking_one_is_refused(tmp_path):
    lines, indicator = rings([4, 3, 5, 3])
    assert len(read_tu(write_bare(tmp_path, lines, indicator))[0]) == 4
    for cut in range(len(lines)):
        for left in (lines[:cut], lines[:cut] + lines[cut + 1 :]):
            with pytest.raises(ValueError, match=r"TOY_A\.txt, line \d+: .*cut off"):
                read_tu(write_bare(tmp_path, left, indicator))


def test_tu_that_only_looks_cut_off(tmp_path):
    lines, indicator = rings([4, 3])
    folder = write_bare(tmp_path, lines[:-1], indicator)
    assert [len(graph.edges) for graph in read_tu(folder, directed=True)[0]] == [8, 5]
    assert [len(graph.edges) for graph in read_tu(folder, directed=False)[0]] == [4, 3]
    folder = write_bare(tmp_path, lines[:8], indicator)
    assert [len(graph.edges) for graph in read_tu(folder, check_end=False)[0]] == [4, 0]


def test_tu_with_titles_and_names_in_another_case(tmp_path):
    write_tu(tmp_path, A="sep=,\nToy graphs 2020\n\nrow,col\n" + TOY["A"])
    (tmp_path / "TOY_node_labels.txt").rename(tmp_path / "TOY_Node_Labels.TXT")
    check_toy(*read_tu(tmp_path))


def test_tu_missing_and_damaged_files(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(FileNotFoundError):
            read_tu(path)
    with pytest.raises(FileNotFoundError, match=r"TOY_graph_indicator\.txt"):
        read_tu(write_tu(tmp_path / "partial", graph_indicator=None))
    archive = zipped(write_tu(tmp_path / "TOY"))
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"TOY\.zip .*truncated"):
        read_tu(archive)


@pytest.mark.parametrize(
    ("name", "n_graphs", "n_nodes", "n_edges"),
    [("MUTAG", 188, 3371, 3721), ("IMDB-BINARY", 1000, 19773, 193_062 // 2)],
)
def test_tu_public_sets(data, name, n_graphs, n_nodes, n_edges):
    graphs, y = read_tu(data / name)
    assert len(graphs) == len(y) == n_graphs
    assert sum(graph.n_nodes for graph in graphs) == n_nodes
    assert sum(len(graph.edges) for graph in graphs) == n_edges


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "edges.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_edge_list(path, **options)

    return read


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("header", ["", "u, v, w\n"])
@pytest.mark.parametrize("names", [False, True])
def test_edge_list_however_it_was_saved(read, saving, header, names):
    graph = read(SAVINGS[saving](header + "0, 1, 2\n1, 2, 0.5\n2, 1, 1e1\n"), names=names)
    assert graph.edges.tolist() == [[0, 1], [1, 2], [2, 1]]
    assert graph.weights.tolist() == [2, 0.5, 10]
    assert graph.n_nodes == 3


def test_edge_list_options(read):
    assert read("0 5\n").n_nodes == 6
    assert read("0 5\n", n_nodes=9, directed=True).to_sparse().nnz == 1
    assert read("", n_nodes=2).n_nodes == 2
    assert read("0 1 x y\n1 2 z\n", weighted=False).weights is None
    assert read("7 8\n0 1\n", header=True).edges.tolist() == [[0, 1]]
    assert read("from to\n", names=True, header=False).node_ids.tolist() == ["from", "to"]
    assert read("é b".encode("latin-1"), names=True, encoding="latin-1").node_ids[0] == "é"


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("New York,Köln\n", ["New York", "Köln"]),
        ("Washington, DC\tC#\n", ["Washington, DC", "C#"]),
        ('"a, b" "c;d"\n', ["a, b", "c;d"]),
        ("Source,Target\n007,7\n", ["007", "7"]),
        ("3000000000 a|b:c\n", ["3000000000", "a|b:c"]),
    ],
)
def test_names_stay_text(read, text, ids):
    assert read(text, names=True).node_ids.tolist() == ids


def test_edge_lists_that_other_libraries_write(tmp_path):
    graph, path = nx.karate_club_graph(), tmp_path / "edges"
    graph.add_edge(0, 33, weight=1, colour="red")
    for write in [
        nx.write_edgelist,
        nx.write_weighted_edgelist,
        lambda graph, path: np.savetxt(path, list(graph.edges(data="weight"))),
        lambda graph, path: nx.to_pandas_edgelist(graph)[["source", "target", "weight"]].to_csv(
            path, index=False
        ),
    ]:
        write(graph, path)
        assert_array_equal(
            read_edge_list(str(path)).to_sparse().toarray(), nx.to_numpy_array(graph)
        )


def test_a_long_edge_list(read, rng):
    edges = rng.integers(1000, size=(20_000, 2))
    lines = [f"{u} {v}\n" for u, v in edges.tolist()]
    lines.insert(9000, "# the second half\n")
    assert_array_equal(read("".join(lines)).edges, edges)
    with pytest.raises(ValueError, match="line 20002: the node -1"):
        read("".join(lines) + "0 -1\n")
    with pytest.raises(ValueError, match=r"edges\.txt, line \d+: .*truncated"):
        read(gzip.compress("".join(lines).encode())[:-500])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0 1\n1 x\n", {}, "line 2: 'x' is not a number.*names=True"),
        ("a b\nb c\n", {}, "line 2: .*names=True"),
        ("0 1\n1\n", {}, "line 2: expected 2 fields, but found 1"),
        ("0 1 2\n1 2\n", {}, "line 2: expected 3 fields"),
        ("0,1,2\n1,,2\n", {}, "line 2: '' is not a number"),
        ("0 1 2 3\n", {}, "line 1: .*weighted=False"),
        ("0,1\n#REF!,2\n", {}, "line 2: '#REF!' is not a number"),
        ("0 1.5\n", {}, "line 1: .*integer"),
        ("0 1 1\n0 2 nan\n", {}, "line 2: 'nan' is not a finite"),
        ("0 1 0,5\n", {}, "line 1: .*decimal point"),
        ("a;b;0,5\n", {"names": True}, "line 1: .*decimal point"),
        ("a,b\n,b\n", {"names": True}, "line 2: .*empty"),
        ("0 1 {'weight': }\n", {}, "line 1: .*dictionary"),
        ("0 1\n0 3000000000\n", {}, "line 2: .*limit of 100,000,000"),
        ("0 1\n0 99999999999999999999\n", {}, "line 2"),
        ("0 1\n0 2\n", {"n_nodes": 2}, "line 2: .*n_nodes=2"),
        ("%%MatrixMarket matrix\n2 2 1\n1 2 1\n", {}, "line 1: .*mmread"),
        ("# nothing\n", {}, "no edges"),
        pytest.param("1 " * 600_000, {}, "line 1: .*1,048,576 characters", id="endless line"),
    ],
)
def test_edge_list_faults_give_file_line_and_cause(read, text, options, message):
    with pytest.raises(ValueError, match=rf"edges\.txt.*{message}"):
        read(text, **options)
