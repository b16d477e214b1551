import csv

import numpy as np
import pandas as pd
import pytest

from gramian.graph import normalized_cut
from gramian.io import read_edge_list

FRIENDS = [("ann", "bob"), ("bob", "cy"), ("cy", "ann"), ("cy", "di")]
NUMBERS = [(0, 1), (1, 2), (2, 0), (2, 3)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "edges.csv"


def pairs(path, text=None, **options):
    if text is not None:
        path.write_text(text)
    graph = read_edge_list(path, directed=True, **options)
    ends = graph.edges if graph.node_ids is None else graph.node_ids[graph.edges]
    return list(map(tuple, ends.tolist()))


@pytest.mark.parametrize("edges", [FRIENDS, NUMBERS])
@pytest.mark.parametrize("gap", [",", ";", "\t", " ", "|", ", "])
@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("target,source", "{v},{u}"),
        ("TO,From", "{v},{u}"),
        ("# ToNodeId,FromNodeId", "{v},{u}"),
        ("#dst,src", "{v},{u}"),
        ("user,friend", "{u},{v}"),
        ("#user,friend", "{u},{v}"),
        ("v,u", "{v},{u}"),
        ("protein_a,protein_b", "{u},{v}"),
        ("weight,target_id,source_id", "2,{v},{u}"),
        ("id,source,target", "{i},{u},{v}"),
        ("index,user,friend,strength", "{i},{u},{v},0.5"),
        ("Source,Target,Type,Id,Weight", "{u},{v},Directed,{i},1"),
        ("Who knows whom\nsource,target", "{u},{v}"),
        ("Our network\n\nuser,friend", "{u},{v}"),
        ("2020 survey of our club\nExported today, by me\n\nfrom,to,n", "{u},{v},1"),
        ("Who knows whom here\n", "{u},{v}"),
    ],
)
def test_titles_and_headers(path, edges, gap, top, row):
    rows = [row.format(i=i, u=u, v=v) for i, (u, v) in enumerate(edges)]
    text = "\n".join([top, *rows]).replace(",", gap)
    assert pairs(path, text, names=edges is FRIENDS) == edges


@pytest.mark.parametrize("edges", [FRIENDS, NUMBERS])
@pytest.mark.parametrize("sep", [",", "\t"])
@pytest.mark.parametrize("columns", [["source", "target"], ["user", "friend"]])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_frame_saved_with_its_index(path, edges, sep, columns, quoting):
    pd.DataFrame(edges, columns=columns).to_csv(path, sep=sep, quoting=quoting)
    assert pairs(path, names=edges is FRIENDS) == edges
    assert read_edge_list(path, names=edges is FRIENDS).weights is None


def test_the_weight_is_found_by_name(path):
    path.write_text("sep=:\nweight:year:target:source\n0.5:1999:1:0\n")
    assert read_edge_list(path).weights.tolist() == [0.5]
    assert pairs(path, weighted=False) == [(0, 1)]


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("#ml,ai\nai,#ml\n# a, b\n", [("#ml", "ai"), ("ai", "#ml")]),
        ("#ml #ai\n#ai #nlp\n", [("#ml", "#ai"), ("#ai", "#nlp")]),
        ("#a remark here\nann #ml\n%20 ann # note\n", [("ann", "#ml"), ("%20", "ann")]),
        ('"Store # 1",x\nx,"# 2" # note\n', [("Store # 1", "x"), ("x", "# 2")]),
        ("Store # 1,x\nx,Store # 2\n", [("Store # 1", "x"), ("x", "Store # 2")]),
        ("node1,node2\nnode2,node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("user,friend\nuser,ann\n", [("user", "friend"), ("user", "ann")]),
        ("a b\nc d\nd e\n", [("a", "b"), ("c", "d"), ("d", "e")]),
        ("ann,bob\ncy,di\n", [("ann", "bob"), ("cy", "di")]),
        ("u,v\na,b\n", [("a", "b")]),
        ("u,v\nv,w\n", [("u", "v"), ("v", "w")]),
        ("Käufer,Laden\n17,4\n", [("17", "4")]),
    ],
)
def test_names_that_look_like_something_else(path, text, edges):
    assert pairs(path, text, names=True) == edges


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("owner,pet\nann,rex\nbob,rex\n", True, "line 1: .*header=True"),
        ("source,target\nsource,a\n", True, "line 1: .*header=True"),
        ("from,to\na,b\nfrom,to\nb,c\n", True, "line 1: .*repeated"),
        ("from,to,n\na,b,1\nfrom,to,n\n", True, "line 3: .*repeated"),
        ("a,b\n#made by me, today\n", True, "line 2: .*name or start a comment"),
        ("#my comment\nann bob\nbob cy\n", True, "line 1: .*header=True"),
        ("a,b\n#N/A,b\n", True, "line 2: .*#N/A"),
        ("ann\nann,bob\nbob,cy\n", True, "line 1: expected two nodes"),
        ("ann,bob,NA\nbob,cy,1\n", True, "line 1: 'NA' is not a number"),
        ("source,target,year\n0,1,1999\n", False, "line 1: 'year' may not be a weight"),
        ("".join(f"{i},{i // 3},{i % 4}\n" for i in range(8)), False, "line 1: .*index"),
        ("4 3\n1 2\n2 3\n3 4\n", False, "line 1: .*numbers of nodes and of edges"),
        ("x 0\n1 2\n", False, "line 1: 'x' is not a number"),
        ("a b\nb c\n1 2\n", False, "line 2: 'b' is not a number"),
    ],
)
def test_what_is_ambiguous_is_refused(path, text, names, message):
    with pytest.raises(ValueError, match=message):
        pairs(path, text, names=names)


@pytest.mark.parametrize("ids", [np.arange(1, 7), np.arange(101, 107), np.arange(1, 7) ** 3])
def test_no_node_is_made_up(path, ids):
    edges = ids[[[0, 1], [1, 2], [2, 0], [2, 3], [3, 4], [4, 5], [5, 3]]]
    np.savetxt(path, edges, "%d")
    graph = read_edge_list(path)
    assert graph.node_ids.tolist() == ids.tolist()
    assert pairs(path) == list(map(tuple, edges.tolist()))
    assert normalized_cut(graph, n_clusters=2).tolist() in ([0] * 3 + [1] * 3, [1] * 3 + [0] * 3)


def test_the_base_can_be_given(path):
    path.write_text("1 2\n2 4\n")
    for options in ({"zero_based": False}, {"n_nodes": 4}):
        assert read_edge_list(path, **options).node_ids.tolist() == [1, 2, 3, 4]
    for options in ({"zero_based": True}, {"n_nodes": 5}):
        graph = read_edge_list(path, **options)
        assert (graph.n_nodes, graph.node_ids) == (5, None)
    with pytest.raises(ValueError, match=r"line 1: .*zero_based=False"):
        pairs(path, "0 1\n", zero_based=False)
    with pytest.warns(UserWarning, match="only 2 of the numbers"):
        pairs(path, "0 5000\n")
