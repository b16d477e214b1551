"""Matchings between the nodes of two graphs or point sets."""

from gramian.structured._matching._estimator import GraphMatchingSVM, MatchingSettings
from gramian.structured._matching._shape_context import shape_context
