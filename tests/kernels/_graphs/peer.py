"""GraKeL's matrices, to compare with."""

import warnings

import networkx as nx
import pytest


def grakel_matrix(name, graphs, tag, **parameters):
    grakel = pytest.importorskip("grakel")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        converted = grakel.graph_from_networkx(list(map(to_networkx, graphs)), node_labels_tag=tag)
        return getattr(grakel, name)(normalize=True, **parameters).fit_transform(converted)


def to_networkx(graph):
    result = nx.empty_graph(graph.n_nodes)
    result.add_edges_from(graph.edges.tolist())
    for name, values in [("label", graph.node_labels), ("attributes", graph.node_attributes)]:
        if values is not None:
            nx.set_node_attributes(result, dict(enumerate(values.tolist())), name)
    return result
