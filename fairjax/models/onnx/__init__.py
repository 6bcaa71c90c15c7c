"""ONNX models: running, importing and exporting them."""
