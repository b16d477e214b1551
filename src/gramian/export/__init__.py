"""Fitted models in other formats."""

from contextlib import suppress

from gramian._base import publish
from gramian.export._onnx import register_onnx_converters, to_onnx

__all__ = ["register_onnx_converters", "to_onnx"]
publish(__name__)

# A missing or broken skl2onnx must not stop the other formats. A call of one's own says why.
with suppress(Exception):
    register_onnx_converters()
