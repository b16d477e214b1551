"""Hashed multitask learning: a personal model for each task, in one table of fixed size."""

from gramian._base.saved import publish

__all__: list[str] = []

publish(__name__)
