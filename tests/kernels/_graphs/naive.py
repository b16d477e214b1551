"""The graph kernels as their definitions state them, and graphs to try them on."""

from collections import Counter

import networkx as nx
import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

from gramian import Graph

KINDS = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]


@st.composite
def graphs(draw, kinds=KINDS, labels=("a", 1, "1"), weights=(1, 1, 0.5, 2.25), most=6):
    """Small graphs with loops, sinks, parallel edges and ids of mixed types."""
    graph = draw(st.sampled_from(kinds))()
    nodes = draw(st.permutations([0, "0", 1, (1, 2), "x", 2.5, 7, -1]))[
        : draw(st.integers(0, most))
    ]
    for node in nodes:
        vector = [draw(st.integers(-8, 8)) / 4 for _ in range(2)]
        graph.add_node(node, label=draw(st.sampled_from(labels)), attributes=vector)
    for _ in range(draw(st.integers(0, 2 * len(nodes)))):
        ends = draw(st.sampled_from(nodes)), draw(st.sampled_from(nodes))
        graph.add_edge(
            *ends, bond=draw(st.sampled_from("-=")), weight=draw(st.sampled_from(weights))
        )
    return graph


def several(**options):
    return st.lists(graphs(**options), min_size=1, max_size=3)


def molecules(count, seed=0):
    """Two classes of labelled graphs: rings, and trees with other attributes."""
    rng = np.random.default_rng(seed)
    made, y = [], np.arange(count) % 2
    for label in y:
        size = int(rng.integers(5, 10))
        graph = nx.random_labeled_tree(size, seed=size) if label else nx.cycle_graph(size)
        for node in graph:
            graph.nodes[node]["label"] = str(rng.choice(["C", "N" if label else "O"]))
            graph.nodes[node]["attributes"] = rng.normal(size=2) + 2 * label
        for edge in graph.edges:
            graph.edges[edge]["bond"] = int(rng.integers(2))
        made.append(graph)
    return made, y


def renumbered(graph, random):
    """The same graph, with its nodes renamed and its nodes and edges in another order."""
    nodes = random.sample(list(graph), len(graph))
    names = dict(zip(nodes, random.sample(range(len(nodes)), len(nodes)), strict=True))
    edges = list(graph.edges(data=True))
    other = type(graph)()
    other.add_nodes_from((names[node], graph.nodes[node]) for node in nodes)
    other.add_edges_from((names[u], names[v], d) for u, v, d in random.sample(edges, len(edges)))
    return other


def light(graph):
    number = {node: at for at, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    return Graph.from_edges(
        [(number[u], number[v]) for u, v, _ in edges],
        directed=graph.is_directed(),
        weights=[data.get("weight", 1) for *_, data in edges],
        edge_labels=[data["bond"] for *_, data in edges],
        node_labels=[label for _, label in graph.nodes("label")],
        node_attributes=[vector for _, vector in graph.nodes("attributes")],
    )


def with_repeats(matrix):
    """Unsorted int64 indices, each entry in two halves, and a stored zero."""
    rows, columns = (np.append(0, np.tile(index, 2)) for index in matrix.nonzero())
    values = np.append(0, np.tile(matrix[matrix != 0], 2) / 2)
    order = np.argsort(rows, kind="stable")
    offsets = np.searchsorted(rows[order], np.arange(len(matrix) + 1))
    return sp.csr_array((values[order], columns[order], offsets), matrix.shape)


def arcs(graph):
    for u, v, data in graph.edges(data=True):
        yield u, v, data
        if not graph.is_directed() and u != v:
            yield v, u, data


def gram(counts, combine=lambda a, b: a * b):
    return np.array([[sum(combine(x[k], y[k]) for k in x) for y in counts] for x in counts], float)


def colour_counts(graph, n_iter, node_label, edge_label):
    colours = {node: data.get(node_label) for node, data in graph.nodes(data=True)}
    counts = Counter((0, colour) for colour in colours.values())
    for iteration in range(1, n_iter + 1):
        seen = {node: Counter() for node in graph}
        for u, v, data in arcs(graph):
            seen[u]["out", data.get(edge_label), colours[v]] += 1
            seen[v]["in", data.get(edge_label), colours[u]] += 1
        colours = {node: (colours[node], frozenset(seen[node].items())) for node in graph}
        counts.update((iteration, colour) for colour in colours.values())
    return counts


def path_counts(graph, node_label, edge_label, edge_weight):
    label = {node: data.get(node_label) for node, data in graph.nodes(data=True)}
    lengths = nx.all_pairs_dijkstra_path_length(graph, weight=edge_weight or (lambda *_: 1))
    counts = Counter(
        (label[u], label[v], length) for u, row in lengths for v, length in row.items() if u != v
    )
    if edge_label:
        counts.update((label[u], label[v], "edge", data[edge_label]) for u, v, data in arcs(graph))
    return counts


def product_matrix(first, second, node_label=None, edge_label=None):
    """The Kronecker product, summed over edge labels, on the pairs of nodes with equal labels."""

    def matrix(graph, wanted):
        number, out = {node: at for at, node in enumerate(graph)}, np.zeros((len(graph),) * 2)
        for u, v, data in arcs(graph):
            out[number[u], number[v]] += data.get("weight", 1) * (data.get(edge_label) == wanted)
        return out

    wanted = {None, *(data.get(edge_label) for *_, data in arcs(first))}
    product = sum(np.kron(matrix(first, label), matrix(second, label)) for label in wanted)
    kept = np.flatnonzero(
        [
            a.get(node_label) == b.get(node_label)
            for a in first.nodes.values()
            for b in second.nodes.values()
        ]
    )
    return product[np.ix_(kept, kept)]


def walks(first, second, decay, n_steps=None, node_label=None, edge_label=None):
    step = decay * product_matrix(first, second, node_label, edge_label)
    if n_steps is None:
        return np.linalg.solve(np.eye(len(step)) - step, np.ones(len(step))).sum()
    return sum(np.linalg.matrix_power(step, t).sum() for t in range(n_steps + 1))
