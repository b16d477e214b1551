"""An adjacency frame is the graph that it was made from."""

import io
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramian import SVC, GraphRegularizedClassifier, GraphRegularizedRegressor
from gramian.graph import fiedler_vector, normalized_cut
from gramian.kernels import Diffusion

ORDER = np.random.default_rng(0).permutation(34).tolist()
NUMBERED = nx.relabel_nodes(nx.karate_club_graph(), dict(enumerate(ORDER)))
NAMED = nx.relabel_nodes(NUMBERED, lambda node: f"n{node}")


def shuffled(frame):
    return frame.iloc[:, ORDER]


def with_names(frame):
    columns = {str(name): column.tolist() for name, column in frame.items()}
    return {"node": frame.index.tolist(), **columns}


@pytest.mark.parametrize(
    ("graph", "convert"),
    [
        (NUMBERED, lambda A: A),
        (NUMBERED, shuffled),
        (NUMBERED, lambda A: A.sort_index(axis=1)),
        (NUMBERED, lambda A: pd.read_csv(io.StringIO(shuffled(A).to_csv()), index_col=0)),
        (NUMBERED, lambda A: shuffled(A).reset_index()),
        (NUMBERED, lambda A: pl.DataFrame(with_names(shuffled(A)))),
        (NAMED, shuffled),
        (NAMED, lambda A: A.reset_index(drop=True)),
        (NAMED, lambda A: pd.DataFrame(A.to_numpy(), A.index)),
        (NAMED, pl.from_pandas),
        (NAMED, lambda A: pa.Table.from_pandas(shuffled(A))),
        (NAMED, lambda A: pa.Table.from_pandas(A, preserve_index=False)),
        (nx.relabel_nodes(NUMBERED, lambda node: divmod(node, 6)), shuffled),
    ],
)
def test_names_are_kept_and_matched(graph, convert):
    frame, nodes = convert(nx.to_pandas_adjacency(graph)), list(graph)
    assert_allclose(Diffusion(frame, 1)(nodes), Diffusion(graph, 1)(nodes), atol=1e-12)
    assert_allclose(fiedler_vector(frame), fiedler_vector(graph), atol=1e-9)
    assert_array_equal(normalized_cut(frame), normalized_cut(graph))
    for make in [
        GraphRegularizedClassifier,
        GraphRegularizedRegressor,
        lambda given: SVC(kernel=Diffusion(given, 1)),
    ]:
        model, other = (make(each).fit(nodes[::33], [0, 1]) for each in (frame, graph))
        loaded = pickle.loads(pickle.dumps(model))
        assert_allclose(loaded.predict(nodes), other.predict(nodes), atol=1e-7)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, lambda W: pl.from_pandas(pd.DataFrame(W))]
)
def test_a_frame_without_names_has_numbered_nodes(convert):
    matrix = nx.to_numpy_array(NAMED)
    assert_allclose(Diffusion(convert(matrix), 1)(ORDER), Diffusion(matrix, 1)(ORDER))


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda A: A.rename(index={"n3": "other"}), "The row 'other' has no column"),
        (lambda A: A.rename(index={"n3": "n4"}), "repeated"),
        (lambda A: A.iloc[1:], "square"),
        (lambda A: pl.from_pandas(shuffled(A)), "in one order"),
    ],
)
def test_names_that_do_not_pair_off_are_refused(convert, message):
    with pytest.raises(ValueError, match=message):
        normalized_cut(convert(nx.to_pandas_adjacency(NAMED)))


@pytest.mark.parametrize("graph", [NUMBERED, NAMED])
def test_nodes_in_any_container(graph):
    kernel, ids = Diffusion(graph, 1), list(graph)[3:7]
    for X in [
        pl.Series(ids),
        pl.DataFrame({"v": ids}),
        pa.chunked_array([ids]),
        pa.table({"v": ids}),
    ]:
        assert_array_equal(kernel(X), kernel(ids))
