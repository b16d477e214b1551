"""Writing fitted models as ONNX graphs. Nothing here imports the extra until it is called."""

from gramian.export._onnx._converters import register_onnx_converters
from gramian.export._onnx._writing import to_onnx
