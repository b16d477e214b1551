"""Structured SVMs: sequences, segments, matchings and rankings."""

from gramian._base import publish
from gramian.structured._base import Layout as Layout
from gramian.structured._base import ListStructured as ListStructured
from gramian.structured._images import ImageTransform, image_transforms
from gramian.structured._invariant import InvariantSVC
from gramian.structured._learner import StructuredModel, StructuredSVM
from gramian.structured._learner import defines as defines
from gramian.structured._matching import GraphMatchingSVM
from gramian.structured._multivariate import MultivariateSVC
from gramian.structured._ranking import RankingSVM
from gramian.structured._segment import SegmentSVM
from gramian.structured._sequence import SequenceSVM
from gramian.structured._shape_context import shape_context
from gramian.structured._spans import read_spans as read_spans
from gramian.structured._spans import span_f1 as span_f1

__all__ = [
    "GraphMatchingSVM",
    "ImageTransform",
    "InvariantSVC",
    "MultivariateSVC",
    "RankingSVM",
    "SegmentSVM",
    "SequenceSVM",
    "StructuredModel",
    "StructuredSVM",
    "image_transforms",
    "shape_context",
]

publish(__name__)
