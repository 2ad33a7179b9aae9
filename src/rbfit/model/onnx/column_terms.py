"""Additive terms and boxes, as operators."""

import numpy as np
from onnx import TensorProto

from rbfit.arrays import Array
from rbfit.model.column_terms import Additive, Boxes, ColumnTerm
from rbfit.model.onnx.graph import Graph


def column_scores(graph: Graph, X: str, term: ColumnTerm, matrix: Array) -> str:
    """term(X)·matrix"""
    if isinstance(term, Additive):
        return _additive(graph, X, term, term.weights @ matrix)
    return _boxes(graph, X, term, term.values @ matrix)


def _additive(graph: Graph, X: str, term: Additive, weights: Array) -> str:
    (low, high), pairs = term.ramps.ends, term.ramps.pairs
    intercept, singles, products = np.vsplit(weights, [1, 1 + len(low)])
    cells = graph("Gather", X, term.ramps.columns.astype(np.int64), axis=1)
    heights = graph("Clip", graph("Div", graph("Sub", cells, low), high - low), 0.0, 1.0)
    ramps = graph("Sub", heights, term.ramps.means)
    total = graph("Gemm", ramps, singles, intercept[0])
    if not len(products):
        return total
    factors = (graph("Gather", ramps, side.astype(np.int64), axis=1) for side in pairs)
    return graph("Gemm", graph("Mul", *factors), products, total)


def _boxes(graph: Graph, X: str, term: Boxes, values: Array) -> str:
    """All trees go down a level at once. ONNX's own trees would round the edges to single."""
    trees = np.arange(term.size, dtype=np.int64)[None]
    place = ""  # of each row among the nodes of a level, with the trees end to end
    for level in range(term.depth):
        nodes = slice(2**level - 1, 2 ** (level + 1) - 1)
        columns, edges = term.columns[:, nodes].astype(np.int64), term.edges[:, nodes]
        if place:
            cells = graph("GatherElements", X, graph("Gather", columns.ravel(), place), axis=1)
            above = graph("Greater", cells, graph("Gather", edges.ravel(), place))
        else:
            above = graph("Greater", graph("Gather", X, columns.ravel(), axis=1), edges.ravel())
        first = graph("Add", place, place) if place else 2 * trees
        place = graph("Add", first, graph("Cast", above, to=TensorProto.INT64))
    found = graph("Gather", values.reshape(-1, values.shape[2]), place)
    return graph("ReduceSum", found, np.array([1]), keepdims=0)
