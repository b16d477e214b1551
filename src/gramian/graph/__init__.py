"""Learning on the nodes of one large graph, and splitting it."""

from gramian._base import publish
from gramian.graph._regularized import GraphRegularizedClassifier, GraphRegularizedRegressor
from gramian.graph._segmentation import fiedler_vector, normalized_cut

__all__ = [
    "GraphRegularizedClassifier",
    "GraphRegularizedRegressor",
    "fiedler_vector",
    "normalized_cut",
]
publish(__name__)
