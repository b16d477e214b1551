"""A support vector classifier on a few labelled nodes finds the planted groups."""

import numpy as np
import pytest

from gramian import SVC
from gramian.kernels import Diffusion, PStepRandomWalk, RegularizedLaplacian
from tests.kernels._nodes.dense import draw, planted


@pytest.mark.parametrize(
    "make",
    [
        lambda graph: RegularizedLaplacian(graph, 0.01),
        lambda graph: RegularizedLaplacian(graph, 0.01, normalize=True),
        lambda graph: Diffusion(graph, 3.0),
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
