"""The ONNX graph as TensorRT wants it."""

import importlib

import onnx

from ebll_ros.runtimes import import_onnxruntime


def static_graph(graph: bytes, half: bool) -> bytes:
    """For one picture at a time. With `half` it computes in fp16, and still gives fp32."""
    model = onnx.load_from_string(graph)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    if half:
        import_onnxruntime()
        tools = importlib.import_module("onnxruntime.transformers.onnx_model").OnnxModel(model)
        tools.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
        tools.topological_sort()
        model = tools.model
    return bytes(model.SerializeToString())
