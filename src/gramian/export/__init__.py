"""Models to and from other libraries and formats. What one can't hold is refused."""

from gramian._base import publish
from gramian.export._libsvm_reader import read_libsvm_model
from gramian.export._libsvm_writer import write_libsvm_model
from gramian.export._sklearn import from_sklearn, to_sklearn

__all__ = [
    "from_sklearn",
    "read_libsvm_model",
    "to_sklearn",
    "write_libsvm_model",
]
publish(__name__)
