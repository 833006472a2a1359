"""Post-training quantization of an ONNX graph to int8."""
