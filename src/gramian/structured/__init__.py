"""Structured SVMs: sequences, segments, matchings and rankings."""

from gramian._base.saved import publish
from gramian.structured._learner import StructuredModel, StructuredSVM
from gramian.structured._segment import SegmentSVM
from gramian.structured._sequence import SequenceSVM

__all__ = [
    "SegmentSVM",
    "SequenceSVM",
    "StructuredModel",
    "StructuredSVM",
]

publish(__name__)
