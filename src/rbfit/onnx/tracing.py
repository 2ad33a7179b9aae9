"""Tracing NumPy arithmetic into ONNX operators, so that one formula serves both."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rbfit.onnx.graph import Graph, Operand

OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "power": "Pow",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "sin": "Sin",
}
COMPARISONS = {"equal": "Equal", "greater": "Greater"}


class Traced(NDArrayOperatorsMixin):
    """A value of the graph, in doubles. A comparison gives 0 or 1."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def _of(self, operator: str, *operands: Any, **attributes: Any) -> "Traced":
        return Traced(self.graph, self.graph(operator, *map(_operand, operands), **attributes))

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **_: Any) -> Any:
        if (name := ufunc.__name__) == "floor_divide":
            return self._of("Floor", self._of("Div", *inputs))
        if name == "remainder":
            return inputs[0] - inputs[0] // inputs[1] * inputs[1]
        if name in COMPARISONS:
            marks = self._of(COMPARISONS[name], *inputs)
            return Traced(self.graph, self.graph.cast(marks.name, np.float64))
        return self._of(OPERATORS[name], *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.hstack:
            return NotImplemented
        return self._of("Concat", *args[0], axis=1)

    def clip(self, min: float) -> "Traced":
        return self._of("Max", self, min)

    def take(self, columns: Any, axis: int) -> "Traced":
        gathered = self.graph("Gather", self.name, np.asarray(columns, np.int64), axis=axis)
        return Traced(self.graph, gathered)

    def rows_of(self, table: Any) -> "Traced":
        """The table's rows at these (n, 1) positions."""
        places = self.graph.cast(self.graph("Squeeze", self.name, np.array([1])), np.int64)
        return Traced(self.graph, self.graph("Gather", np.asarray(table, float), places))


def _operand(value: Any) -> Operand:
    return value.name if isinstance(value, Traced) else np.asarray(value, float)
