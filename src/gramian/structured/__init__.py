"""Structured SVMs: sequences, segments, matchings and rankings."""

from gramian._base import publish
from gramian.structured._learner import ModelSettings as ModelSettings
from gramian.structured._learner import StructuredModel, StructuredSVM
from gramian.structured._lists import ListSettings as ListSettings
from gramian.structured._lists import ListStructured as ListStructured
from gramian.structured._lists import prepare as prepare
from gramian.structured._matching import GraphMatchingSVM, shape_context
from gramian.structured._matching import MatchingSettings as MatchingSettings
from gramian.structured._matrices import (
    ImageTransform,
    InvariantSVC,
    MultivariateSVC,
    RankingSVM,
    image_transforms,
)
from gramian.structured._tagging import SegmentSettings as SegmentSettings
from gramian.structured._tagging import SegmentSVM, SequenceSVM
from gramian.structured._tagging import SequenceSettings as SequenceSettings
from gramian.structured._tagging import read_spans as read_spans
from gramian.structured._tagging import span_f1 as span_f1
from gramian.structured._training import Layout as Layout
from gramian.structured._training import fitted_fields as fitted_fields
from gramian.structured._training import report as report
from gramian.structured._training import solve as solve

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
