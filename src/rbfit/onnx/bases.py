"""A basis, as ONNX operators. Constants are folded, since each operator slows every prediction."""

from functools import partial, reduce

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import profiles
from rbfit.errors import InputError
from rbfit.kernels import Algebraic, Box, Decaying, Fused, Matching, Monomials
from rbfit.kernels.basis import Basis
from rbfit.kernels.box import EDGE
from rbfit.kernels.polynomial import factors_of
from rbfit.onnx.graph import Graph, Operand
from rbfit.onnx.inputs import mapped
from rbfit.onnx.tracing import Traced

MAX_BROADCAST = 5000  # prototypes times columns, held for each row at once
LAST_AXIS = np.array([-1])


def features(graph: Graph, X: str, basis: Basis) -> str:
    """The (n, m) values of the basis at the encoded rows X."""
    kernel, identity = basis.kernel, np.eye(basis.prototypes.shape[1])
    if isinstance(kernel, Monomials):
        one = np.r_[np.zeros(len(identity)), 1]
        columns = mapped(graph, X, basis.scaler, np.c_[identity, np.zeros(len(identity))], one)
        factors = (graph("Gather", columns, f, axis=1) for f in factors_of(basis.prototypes).T)
        return reduce(partial(graph, "Mul"), factors)
    if isinstance(kernel, Matching):
        codes, centres = graph("MatMul", X, basis.metric), basis.prototypes @ basis.metric
        distance: Operand = kernel.rate * centres.shape[1]
        for number, column in enumerate(centres.T):
            same = graph("Equal", graph("Gather", codes, np.array([number]), axis=1), column)
            distance = graph("Sub", distance, graph("Where", same, kernel.rate, 0.0))
        return graph("Exp", graph("Neg", distance))
    if not isinstance(kernel, Box | Fused):
        raise InputError("An ONNX file holds no code, so it cannot hold your own Radial kernel.")

    centres, origin = basis.centres()
    rate = kernel.rate if isinstance(kernel, Decaying) else 1.0
    rate = np.sqrt(rate) if kernel.distance == "squared" else rate
    matrix = rate * basis.stretch(identity)
    U, centres = mapped(graph, X, basis.scaler, matrix, -origin @ matrix), rate * centres
    if isinstance(kernel, Box):
        inside = graph("LessOrEqual", _by_column(graph, U, centres, "Max"), EDGE)
        return graph.cast(inside, np.float64)
    if isinstance(kernel, Decaying) and kernel.distance == "l1":
        return _decay(graph, kernel, _by_column(graph, U, centres, "Add"))
    products = graph("Gemm", U, 2 * centres.T, -np.square(centres).sum(axis=1))
    negated_squares = graph("Sub", products, graph("ReduceSumSquare", U, LAST_AXIS))
    if isinstance(kernel, Algebraic):
        return profiles.values(kernel, Traced(graph, graph("Abs", negated_squares))).name
    if kernel.distance == "squared":
        return graph("Exp", negated_squares)
    return _decay(graph, kernel, graph("Sqrt", graph("Abs", negated_squares)))


def _by_column(graph: Graph, U: str, centres: Array, combine: str) -> str:
    """The sum or the largest of the absolute differences."""
    if combine == "Add" and centres.size <= MAX_BROADCAST:
        differences = graph("Sub", graph("Unsqueeze", U, np.array([1])), centres)
        return graph("ReduceL1", differences, LAST_AXIS, keepdims=0)
    gaps = (
        graph("Abs", graph("Sub", graph("Gather", U, np.array([number]), axis=1), column))
        for number, column in enumerate(centres.T)
    )
    return reduce(partial(graph, combine), gaps)


def _decay(graph: Graph, kernel: Decaying, r: str) -> str:
    """As `profiles.values`, whose rate and cutoff would make predictions a third slower."""
    if not kernel.linear:
        return graph("Exp", graph("Neg", r))
    rise = r if kernel.linear == 1 else graph("Mul", r, kernel.linear)
    if kernel.quadratic:
        rise = graph("Add", rise, graph("Mul", graph("Mul", r, r), kernel.quadratic))
    return graph("Div", graph("Add", rise, 1.0), graph("Exp", r))
