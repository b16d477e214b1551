"""Tags and spans for sequences of tokens."""

from gramian.structured._tagging._segment import SegmentSVM
from gramian.structured._tagging._segmentations import SegmentSettings
from gramian.structured._tagging._sequence import SequenceSettings, SequenceSVM
from gramian.structured._tagging._spans import read_spans, span_f1
