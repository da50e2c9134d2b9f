"""A graph as ONNX. It needs the `onnx` extra."""
