"""File readers."""

from gramian._base.saved import publish
__all__: list[str] = []
from gramian.io import _sequences  # noqa
from gramian.io._sequences import *  # noqa
__all__ += _sequences.__all__  # noqa
from gramian.io import _graphs  # noqa
from gramian.io._graphs import *  # noqa
__all__ += _graphs.__all__  # noqa
publish(__name__)
