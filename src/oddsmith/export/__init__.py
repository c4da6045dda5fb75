"""A model as SQL or ONNX. Both are written from one graph of arithmetic."""
