"""A model as an ONNX graph in float64."""

from slopewise.exports.onnx.model import to_onnx

__all__ = ["to_onnx"]
