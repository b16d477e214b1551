"""Hashed multitask learning: a personal model for each task, in one table of fixed size."""

from gramian._base.names import publish
from gramian.hashing._classifier import HashedMultitaskClassifier
from gramian.hashing._hasher import MultitaskHasher

__all__ = ["HashedMultitaskClassifier", "MultitaskHasher"]

publish(__name__)
