"""Runs an ONNX graph in PyTorch, so that autograd can differentiate the graph as it was exported."""

from typing import Any

import onnx
from onnx import helper
from torch import Tensor

from .operators import OPS, tensor, widen


def attribute(proto: onnx.AttributeProto, scope: dict[str, Tensor]) -> Any:
    """An attribute's value. A subgraph becomes a function from its inputs to its outputs."""
    value = helper.get_attribute_value(proto)
    if isinstance(value, onnx.GraphProto):
        names = [parameter.name for parameter in value.input]
        return lambda *arguments: list(run(value, scope | dict(zip(names, arguments, strict=True))).values())
    if isinstance(value, onnx.TensorProto):
        return tensor(value)
    return value.decode() if isinstance(value, bytes) else value


def run(graph: onnx.GraphProto, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """The outputs of the graph. given holds the inputs and may override initializers."""
    values = {t.name: widen(tensor(t)) for t in graph.initializer} | {k: widen(v) for k, v in given.items()}
    for node in graph.node:
        attributes = {a.name: attribute(a, values) for a in node.attribute}
        result = OPS[node.op_type](*(values[i] if i else None for i in node.input), **attributes)
        values.update(zip(node.output, [result] if isinstance(result, Tensor) else result, strict=False))
    return {o.name: values[o.name] for o in graph.output}
