"""Linear SVMs by dual coordinate descent, in memory or from a stream."""

from gramian._base.saved import publish

__all__: list[str] = []

publish(__name__)
