"""Structured SVMs: sequences, segments, matchings and rankings."""

from gramian._base.names import publish
from gramian.structured._images import ImageTransform, image_transforms
from gramian.structured._invariant import InvariantSVC
from gramian.structured._learner import StructuredModel, StructuredSVM
from gramian.structured._matching import GraphMatchingSVM
from gramian.structured._multivariate import MultivariateSVC
from gramian.structured._ranking import RankingSVM
from gramian.structured._segment import SegmentSVM
from gramian.structured._sequence import SequenceSVM
from gramian.structured._shape_context import shape_context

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
