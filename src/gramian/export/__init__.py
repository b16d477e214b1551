"""Models to and from other libraries and formats. What one can't hold is refused."""

from contextlib import suppress

from gramian._base import publish
from gramian.export._libsvm_reader import read_libsvm_model
from gramian.export._libsvm_writer import write_libsvm_model
from gramian.export._onnx import register_onnx_converters, to_onnx
from gramian.export._sklearn import from_sklearn, to_sklearn

__all__ = [
    "from_sklearn",
    "read_libsvm_model",
    "register_onnx_converters",
    "to_onnx",
    "to_sklearn",
    "write_libsvm_model",
]
publish(__name__)

# A missing or broken skl2onnx must not stop the other formats. A call of one's own says why.
with suppress(Exception):
    register_onnx_converters()
