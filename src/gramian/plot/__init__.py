"""Pictures of kernels and fitted models. They need the extra `plot`.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from gramian._base import publish
from gramian.plot._boundary import decision_boundary
from gramian.plot._fits import convergence, kernel_weights, search_scores
from gramian.plot._graphs import matching, node_kernel
from gramian.plot._kernels import eigenvalues, gram_matrix, kernel_profile
from gramian.plot._parts import graph_parts, sequence_parts, tree_parts, variant_map

__all__ = [
    "convergence",
    "decision_boundary",
    "eigenvalues",
    "gram_matrix",
    "graph_parts",
    "kernel_profile",
    "kernel_weights",
    "matching",
    "node_kernel",
    "search_scores",
    "sequence_parts",
    "tree_parts",
    "variant_map",
]
publish(__name__)
