"""Linear SVMs by dual coordinate descent, in memory or from a stream."""

from gramian._base.names import publish
from gramian.linear._classification import LinearSVC
from gramian.linear._regression import LinearSVR

__all__ = ["LinearSVC", "LinearSVR"]
publish(__name__)
