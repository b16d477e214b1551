"""Structured SVMs: sequences, segments, matchings and rankings."""

from gramian._base.saved import publish
from gramian.structured._learner import StructuredModel, StructuredSVM

__all__ = [
    "StructuredModel",
    "StructuredSVM",
]

publish(__name__)
