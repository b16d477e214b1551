"""Multiple kernel learning: how much each view of the data matters."""

from gramian._base.saved import publish

__all__: list[str] = []

publish(__name__)
