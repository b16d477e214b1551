"""Structured SVMs: sequences, segments, matchings and rankings."""

from gramian._base.saved import publish

__all__: list[str] = []

publish(__name__)
