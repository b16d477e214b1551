"""A support vector classifier on a few labelled nodes finds the planted groups."""

import numpy as np
import pytest

from gramian import SVC, KernelRidgeClassifier, MKLClassifier
from gramian.kernels import Diffusion, PStepRandomWalk, RegularizedLaplacian
from tests.kernels._nodes.dense import draw, planted


@pytest.mark.parametrize(
    "make",
    [
        lambda graph: RegularizedLaplacian(graph, 0.01),
        lambda graph: RegularizedLaplacian(graph, 0.01, normalize=True),
        lambda graph: Diffusion(graph, 3.0),
        lambda graph: 2 * RegularizedLaplacian(graph, 0.01),
        lambda graph: Diffusion(graph, 3.0, normalize=True) + RegularizedLaplacian(graph, 0.01),
        lambda graph: PStepRandomWalk(graph, p=4),
    ],
)
@pytest.mark.parametrize(
    ("sizes", "counts"), [([300, 300], [16, 4]), ([450, 150], [4, 16]), ([200] * 3, [14, 7, 3])]
)
def test_no_class_floods(make, sizes, counts, rng):
    graph, y = planted(sizes, rng)
    model = SVC(kernel=make(graph)).fit(nodes := draw(y, counts, rng), y[nodes])
    assert model.score(np.arange(600), y) > 0.9
    assert model.score(nodes, y[nodes]) == 1


@pytest.mark.parametrize(
    "learner",
    [
        SVC,
        KernelRidgeClassifier,
        lambda kernel: MKLClassifier([("one", kernel), ("two", 2 * kernel)], probability=True),
    ],
)
@pytest.mark.parametrize("counts", [[12, 8], [4, 16], [14, 7, 3]])
def test_nor_in_other_classifiers(learner, counts, rng):
    graph, y = planted([600 // len(counts)] * len(counts), rng)
    nodes, model = draw(y, counts, rng), learner(kernel=RegularizedLaplacian(graph, 0.01))
    assert model.fit(nodes, y[nodes]).score(np.arange(600), y) > 0.9
    if hasattr(model, "predict_proba"):
        assert np.mean(model.predict_proba(np.arange(600)).argmax(axis=1) == y) > 0.9


@pytest.mark.parametrize("counts", [[12, 8, 0], [14, 7, 3]])
def test_ridge_leaves_out_nodes_of_no_weight(counts, rng):
    graph, y = planted([200] * 3, rng)
    nodes, model = (
        draw(y, counts, rng),
        KernelRidgeClassifier(kernel=RegularizedLaplacian(graph, 0.01)),
    )
    expected = model.fit(nodes, y[nodes]).predict(np.arange(600))
    model.fit(np.r_[0, 1, nodes], np.r_[2, 2, y[nodes]], np.r_[0, 0, np.ones(len(nodes))])
    assert np.mean(model.predict(np.arange(600)) == expected) > 0.98
