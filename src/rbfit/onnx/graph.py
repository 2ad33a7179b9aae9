"""Building a graph one operator at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from rbfit.arrays import Array

OPSET = 19  # the first in which Equal compares strings
IR_VERSION = 9  # the one of that opset: runtimes refuse versions newer than themselves

Operand = str | Array | float  # a value's name, or a constant


class Graph:
    def __init__(self, input_names: Iterable[str] = ()) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self.names = {*input_names}  # reserved first, since the user chose them

    def _unused(self, name: str) -> str:
        while name in self.names:
            name += "_"
        self.names.add(name)
        return name

    def input(self, name: str, dtype: type, width: int) -> str:
        self.inputs.append(_typed(name, np.dtype(dtype), [width]))
        return name

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = self._unused(f"constant{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        name = self._unused(f"value{len(self.nodes)}")
        inputs = list(map(self._named, operands))
        self.nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

    def cast(self, value: str, dtype: type) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def output(self, name: str, dtype: np.dtype[Any], row_shape: list[int]) -> str:
        """Make the last node's value an output, and return the name that it gets."""
        self.nodes[-1].output[0] = name = self._unused(name)
        self.outputs.append(_typed(name, dtype, row_shape))
        return name

    def model(self, doc: str, metadata: dict[str, str]) -> ModelProto:
        graph = helper.make_graph(self.nodes, "rbfit", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            graph,
            opset_imports=opsets,
            ir_version=IR_VERSION,
            producer_name="rbfit",
            doc_string=doc,
        )
        helper.set_model_props(model, metadata)
        return model


def _typed(name: str, dtype: np.dtype[Any], row_shape: list[int]) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, element, ["rows", *row_shape])
