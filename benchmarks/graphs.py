"""Kernels between graphs, beside GraKeL, and learning on one large graph."""

import gzip
import tempfile
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score

from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import SVC, Graph, GraphRegularizedClassifier
from gramian.graph import normalized_cut
from gramian.io import read_edge_list, read_tu
from gramian.kernels import (
    Diffusion,
    Propagation,
    PStepRandomWalk,
    RandomWalk,
    RegularizedLaplacian,
    ShortestPath,
    WeisfeilerLehman,
)

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def to_networkx(graph: Graph) -> Any:
    import networkx as nx

    result = nx.empty_graph(graph.n_nodes)
    result.add_edges_from(graph.edges.tolist())
    for name, values in [("label", graph.node_labels), ("attributes", graph.node_attributes)]:
        if values is not None:
            nx.set_node_attributes(result, dict(enumerate(values.tolist())), name)
    return result


def _tree_with_rings(rng: Any, size: int) -> Any:
    """The edges of a chain with short branches and a few rings, like a molecule's."""
    nodes = np.arange(1, size)
    tree = np.column_stack([np.maximum(nodes - rng.integers(1, 3, size - 1), 0), nodes])
    firsts = rng.choice(size - 5, size // 10, replace=False)
    return np.vstack([tree, np.column_stack([firsts, firsts + 5])])


def generated_molecules(n_graphs: int, size: int) -> tuple[list[Graph], Any]:
    """Two classes that differ in how often each label occurs."""
    rng = np.random.default_rng(0)
    y = np.arange(n_graphs) % 2
    shares = [[0.7, 0.2, 0.07, 0.03], [0.7, 0.07, 0.2, 0.03]]
    sizes = rng.integers(size * 2 // 3, size * 4 // 3, n_graphs)
    return [
        Graph.from_edges(_tree_with_rings(rng, n), node_labels=rng.choice(4, n, p=shares[label]))
        for n, label in zip(sizes, y, strict=True)
    ], y


def attributed_classes(kind: str, n_graphs: int, seed: int = 0) -> tuple[list[Graph], Any]:
    """Graphs of one distribution, whose two classes differ only in their nodes' attributes."""
    rng = np.random.default_rng(seed)
    graphs, y = [], np.arange(n_graphs) % 2
    for label in y:
        size = rng.integers(15, 30)
        values = rng.normal(size=(size, 3))
        if kind == "mean":
            values += 0.4 * label
        elif kind == "spread":
            values *= 1 + 0.4 * label
        else:
            # Both classes draw the same values, and one lays the first column out in order.
            values[:, 0] = np.sort(values[:, 0]) if label else values[:, 0]
        graphs.append(Graph.from_edges(_tree_with_rings(rng, size), node_attributes=values))
    return graphs, y


def communities(n_nodes: int, n_classes: int = 4) -> tuple[Any, Any]:
    """Ten edges a node, of which 80% are drawn within its class and the rest anywhere."""
    rng = np.random.default_rng(0)
    sources, targets = rng.integers(n_nodes, size=(2, 10 * n_nodes), dtype=np.int32)
    inside = rng.random(len(sources), np.float32) < 0.8
    targets += inside * (sources % n_classes - targets % n_classes)
    # Numbers say nothing about classes, and neighbours are far apart in memory.
    numbers = rng.permutation(n_nodes).astype(np.int32)
    return numbers[np.column_stack([sources, targets])], np.argsort(numbers) % n_classes


def grid(side: int) -> tuple[Any, Any]:
    """A square grid, with a disc in its middle as one of two classes."""
    nodes = np.arange(side * side, dtype=np.int32).reshape(side, side)
    pairs = [(nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])]
    edges = np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])
    return edges, (np.hypot(*(np.indices(nodes.shape) / side - 0.5)) < 0.4).ravel().astype(int)


def cora(folder: Path) -> tuple[Graph, Any, Any]:
    """The citations, each paper's class, and the test nodes. Nodes 0 to 139 are for training."""
    with gzip.open(folder / "cora/cora.svmlight.gz", "rt") as lines:
        y = np.array([int(line.split()[0]) for line in lines])
    test = np.loadtxt(folder / "cora/cora.test.index", int)
    return read_edge_list(folder / "cora/cora.edges.gz"), y, test


class Case(NamedTuple):
    name: str
    data: str
    kernel: Any
    peer: str
    parameters: dict[str, Any]


def _cases() -> list[Case]:
    walk = {"lamda": 0.01}
    return [
        Case("Weisfeiler-Lehman", "NCI1", WeisfeilerLehman(), "WeisfeilerLehman", {"n_iter": 5}),
        Case("shortest path", "NCI1", ShortestPath(), "ShortestPath", {}),
        Case("random walk", "MUTAG", RandomWalk(0.01, node_label=None), "RandomWalk", walk),
        Case("labelled random walk", "MUTAG", RandomWalk(0.01), "RandomWalkLabeled", walk),
    ]


def peer_matrix(name: str, parameters: dict[str, Any], graphs: list[Any], tag: str) -> Any:
    import grakel

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kernel = getattr(grakel, name)(normalize=name != "RandomWalkLabeled", **parameters)
        matrix = kernel.fit_transform(grakel.graph_from_networkx(graphs, node_labels_tag=tag))
    if kernel.normalize:
        return matrix
    # GraKeL also counts each pair of nodes with different labels as a walk of no steps.
    labels = [[label for _, label in graph.nodes(tag)] for graph in graphs]
    counts = np.array([np.bincount(own, minlength=max(map(max, labels)) + 1) for own in labels])
    matrix += counts @ counts.T - np.outer(counts.sum(axis=1), counts.sum(axis=1))
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def _molecules(run: Run, name: str) -> tuple[list[Any], Any, str]:
    if run.data:
        graphs, y = read_tu(run.data / name)
    else:
        graphs, y = generated_molecules(*{"NCI1": (4000, 30), "MUTAG": (188, 18)}[name])
        name = "generated"
    step = max(5, len(y) // 200) if run.quick else 1
    graphs, y = graphs[::step], y[::step]
    if find_spec("networkx"):
        graphs = [to_networkx(graph) for graph in graphs]
    return graphs, y, f"{name} ({len(y):,})"


def _between_graphs(run: Run, with_peer: bool) -> None:
    if not (cases := [case for case in run.some(_cases(), 3) if run.wants(case.name)]):
        return
    table = Table(
        "Gram matrices of graphs",
        *("kernel", "graphs", "gramian s", "MB", "GraKeL s", "speed-up", "largest difference"),
        "10-fold accuracy, C=10",
    )
    for case in cases:
        graphs, y, title = _molecules(run, case.data)
        case.kernel(graphs[:100])
        with PeakMemory() as memory:
            ours, matrix = median_time(lambda: case.kernel(graphs), run.repeats)  # noqa: B023
        accuracy = cross_val_score(SVC(kernel=case.kernel, C=10), graphs, y, cv=FOLDS).mean()
        peer: list[Any] = ["", "", ""]
        if with_peer:
            peer_call = (case.peer, case.parameters)
            peer_matrix(*peer_call, graphs[:5], "label")
            theirs, other = median_time(
                lambda: peer_matrix(*peer_call, graphs, "label"),  # noqa: B023
                min(run.repeats, 3),
            )
            peer = [theirs, times(theirs / ours), f"{np.abs(matrix - other).max():.1e}"]
        table.row(case.name, title, ours, round(memory.megabytes), *peer, f"{accuracy:.4f}")


def tuned_accuracy(matrix: Any, y: Any) -> float:
    """Five folds, with C chosen inside each training fold."""
    search = GridSearchCV(SVC(kernel="precomputed"), {"C": [0.1, 1, 10, 100, 1000]}, cv=3)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(search, matrix, y, cv=folds).mean()


def _attributes(run: Run, with_peer: bool) -> None:
    table = Table(
        "Propagation, on classes that differ only in their attributes",
        *("difference", "gramian s", "accuracy", "GraKeL s", "GraKeL's accuracy"),
    )
    for kind in run.some(["mean", "spread", "arrangement"]):
        graphs, y = attributed_classes(kind, 100 if run.quick else 400)
        graphs = [to_networkx(graph) for graph in graphs] if find_spec("networkx") else graphs
        Propagation()(graphs[:5])
        calls = [lambda graphs=graphs: Propagation()(graphs)]
        if with_peer:
            seed = {"random_state": 0}
            calls.append(
                lambda g=graphs, s=seed: peer_matrix("PropagationAttr", s, g, "attributes")
            )
        cells: list[Any] = []
        for call in calls:
            seconds, matrix = median_time(call, min(run.repeats, 3))
            cells += [seconds, f"{tuned_accuracy(matrix, y):.4f}"]
        table.row(kind, *cells, *[""] * (4 - len(cells)))


def _citations(run: Run) -> None:
    graph, y, test = cora(run.data)
    train = np.arange(140)
    table = Table("Cora, from its edges and 140 labels", "model", "fit and predict s", "accuracy")
    for name, model in [
        ("GraphRegularizedClassifier, defaults", GraphRegularizedClassifier(graph)),
        ('loss="squared_hinge"', GraphRegularizedClassifier(graph, loss="squared_hinge")),
        ('loss="logistic"', GraphRegularizedClassifier(graph, loss="logistic")),
        (
            "SVC, Diffusion(sigma=10, normalize=True)",
            SVC(kernel=Diffusion(graph, 10, normalize=True)),
        ),
    ]:

        def score(model: Any = model) -> float:
            return model.fit(train, y[train]).score(test, y[test])

        score()
        seconds, accuracy = median_time(score, run.repeats)
        table.row(name, seconds, f"{accuracy:.3f}")


def _classify(
    make: Callable[[int], Any], size: int, form: str, parameters: dict[str, Any], repeats: int
) -> list[Any]:
    """Label every node from 1% of them. The time includes building the Laplacian."""
    import psutil

    def attempt(graph: Any, y: Any) -> tuple[Any, float]:
        train = np.random.default_rng(0).choice(len(y), len(y) // 100, replace=False)
        if form == "edges":
            graph = Graph.from_edges(graph, n_nodes=len(y))
        model = GraphRegularizedClassifier(graph, **parameters).fit(train, y[train])
        predicted = model.predict(np.arange(len(y)))
        return model, np.delete(predicted == y, train).mean()

    def problem(size: int) -> tuple[Any, Any, int]:
        edges, y = make(size)
        matrix = Graph.from_edges(edges, n_nodes=len(y)).to_sparse() if form == "CSR" else edges
        return matrix, y, len(edges)

    attempt(*problem(min(size, 40 if make is grid else 2000))[:2])
    graph, y, n_edges = problem(size)
    before = psutil.Process().memory_info().rss / 2**20
    with PeakMemory() as memory:
        seconds, (model, accuracy) = median_time(lambda: attempt(graph, y), repeats)
    return [
        *(f"{len(y):,}", f"{n_edges:,}", seconds, round(before + memory.megabytes)),
        *(model.n_iter_, f"{model.residual_:.1e}", f"{accuracy:.4f}"),
    ]


def _large_graphs(run: Run) -> None:
    table = Table(
        "GraphRegularizedClassifier, from 1% of the labels",
        *("graph", "nodes", "edges", "s", "process MB", "iterations", "residual", "accuracy"),
        "time over a tenth's",
    )
    size = 20_000 if run.quick else 1_000_000
    for form in ("edges", "CSR"):
        small, large = (
            run.apart(_classify, communities, n, form, {}, run.repeats) for n in (size // 10, size)
        )
        table.row(f"4 communities, as {form}", *small, "")
        table.row("", *large, times(large[2] / small[2]))
    side, settings = 100 if run.quick else 1000, {"epsilon": 1e-3, "tol": 1e-6}
    cells = run.apart(_classify, grid, side, "edges", settings, run.repeats)
    table.row(f"{side:,} × {side:,} grid, ε=1e-3", *cells, "")


def _node_kernels(run: Run) -> None:
    side, n_nodes = (40, 2_000) if run.quick else (300, 20_000)
    table = Table(
        "Node kernels in SVC: 1,000 labels, then every node predicted",
        *("graph", "kernel", "fit s", "predict s", "accuracy"),
    )
    for name, (edges, y) in [
        (f"{side} × {side} grid", grid(side)),
        (f"4 communities, {n_nodes:,} nodes", communities(n_nodes)),
    ]:
        graph, nodes = Graph.from_edges(edges, n_nodes=len(y)), np.arange(len(y))
        train = np.random.default_rng(0).choice(len(y), 1000, replace=False)
        for title, kernel in [
            ("RegularizedLaplacian(epsilon=0.01)", RegularizedLaplacian(graph, 0.01)),
            ("Diffusion(sigma=10)", Diffusion(graph, 10)),
            ("PStepRandomWalk(p=8)", PStepRandomWalk(graph, p=8)),
        ]:
            model = SVC(kernel=kernel, C=1e4)
            model.fit(train[:40], y[train[:40]]).predict(train)
            fit, _ = median_time(lambda: model.fit(train, y[train]), 1)  # noqa: B023
            predict, labels = median_time(lambda: model.predict(nodes), 1)  # noqa: B023
            table.row(name, title, fit, predict, f"{np.delete(labels == y, train).mean():.4f}")


def _others(run: Run) -> None:
    side, n_nodes = (100, 10_000) if run.quick else (500, 200_000)
    table = Table("Segmenting and reading", "task", "s")
    for name, (edges, _) in [
        (f"a {side} × {side} grid", grid(side)),
        (f"4 communities, {n_nodes:,} nodes", communities(n_nodes)),
    ]:
        normalized_cut(Graph.from_edges(communities(2000)[0]))
        seconds, _ = median_time(lambda: normalized_cut(Graph.from_edges(edges)), 1)  # noqa: B023
        table.row(f"normalized_cut of {name}", seconds)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edges.txt")
        path.write_text("\n".join(map("{} {}".format, *edges.T.tolist())))
        seconds, _ = median_time(lambda: read_edge_list(path), 1)
    table.row(f"read_edge_list of {len(edges):,} lines", seconds)


def main(run: Run) -> None:
    with_peer = bool(find_spec("grakel") and find_spec("networkx"))
    if not with_peer:
        print("GraKeL or networkx is not installed, so there is nothing to compare with.")
    _between_graphs(run, with_peer)
    if run.wants("Propagation"):
        _attributes(run, with_peer)
    if run.data and run.wants("Cora"):
        _citations(run)
    if run.wants("large graphs"):
        _large_graphs(run)
    if run.wants("node kernels"):
        _node_kernels(run)
    if run.wants("segmenting and reading"):
        _others(run)
