"""Hashed multitask learning: a personal model for each task, in one table of fixed size."""

from gramian._base import publish
from gramian.hashing._classes import permutations as permutations
from gramian.hashing._classes import table_of as table_of
from gramian.hashing._classifier import HashedMultitaskClassifier
from gramian.hashing._hasher import MultitaskHasher
from gramian.hashing._probability import Calibration as Calibration
from gramian.hashing._tasks import empty_filter as empty_filter
from gramian.hashing._tasks import only_seen as only_seen
from gramian.hashing._tasks import remember as remember
from gramian.hashing._text import Tokens as Tokens

__all__ = ["HashedMultitaskClassifier", "MultitaskHasher"]

publish(__name__)
