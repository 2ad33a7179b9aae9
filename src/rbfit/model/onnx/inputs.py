"""The encoder and the scalers, as operators."""

import numpy as np
from onnx import TensorProto

from rbfit.arrays import Array
from rbfit.model.onnx.graph import Graph
from rbfit.tables.codings import Category, Coding, Effects, Number
from rbfit.tables.encoder import Encoder
from rbfit.tables.scaling import Affine, Scaler


def encoded(graph: Graph, encoder: Encoder) -> str:
    """The (n, D) encoded rows."""
    numbers = [coding for coding in encoder.codings if isinstance(coding, Number)]
    if len(numbers) == len(encoder.codings):
        return _numbers(graph, graph.input("X", np.float64, len(numbers)), numbers)
    codings = [encoder.codings[column] for column in encoder.used]
    names = encoder.used_names or [f"x{column}" for column in encoder.used]
    inputs = [
        graph.input(name, np.float64 if isinstance(coding, Number) else object, 1)
        for name, coding in zip(names, codings, strict=True)
    ]
    parts = [_column(graph, *pair) for pair in zip(inputs, codings, strict=True)]
    return graph("Concat", *parts, axis=1)


def _column(graph: Graph, cells: str, coding: Coding) -> str:
    if isinstance(coding, Number):
        return _numbers(graph, cells, [coding])
    assert isinstance(coding, Category | Effects)
    matches = graph("Equal", cells, np.array([coding.levels], dtype=object))
    marks = graph("Cast", matches, to=TensorProto.DOUBLE)
    return marks if isinstance(coding, Category) else graph("MatMul", marks, coding.effects[:-1])


def _numbers(graph: Graph, cells: str, codings: list[Number]) -> str:
    gaps = graph("IsNaN", cells)
    filled = graph("Where", gaps, np.array([coding.fill for coding in codings]), cells)
    if all(coding.width == 1 for coding in codings):
        return filled
    parts, order = [filled, graph("Cast", gaps, to=TensorProto.DOUBLE)], []
    width = 2 * len(codings)
    for j, coding in enumerate(codings):
        order += [j, *[j + len(codings)] * coding.marks_gaps]
        if coding.periods:
            frequencies, phases = coding.waves
            days = graph("Gather", filled, np.array([j]), axis=1)
            sines = graph("Sin", graph("Add", graph("Mul", days, frequencies), phases))
            parts.append(graph("Mul", graph("Add", sines, 1.0), 0.5))
            order += range(width, width := width + len(phases))
    return graph("Gather", graph("Concat", *parts, axis=1), np.array(order), axis=1)


def mapped(graph: Graph, X: str, scaler: Scaler, matrix: Array, offset: Array) -> str:
    """scaler(X)·matrix + offset"""
    if isinstance(scaler, Affine):
        if np.abs(scaler.centre * scaler.factor).max() > 1e3:  # folded in, it would cancel digits
            X = graph("Sub", X, scaler.centre)
        else:
            offset = offset - (scaler.centre * scaler.factor) @ matrix
        return graph("Gemm", X, scaler.factor[:, None] * matrix, offset)
    # A Warp is a sum of ramps, one for each segment.
    owners = np.repeat(np.arange(len(matrix)), np.diff(scaler.starts))
    firsts = np.flatnonzero(owners[1:] == owners[:-1])
    offset = offset + scaler.values[scaler.starts[:-1]] @ matrix
    slopes = np.eye(len(matrix))[:, owners[firsts]] / np.diff(scaler.knots)[firsts]
    starts = scaler.knots[firsts] / np.diff(scaler.knots)[firsts]
    ramps = graph("Clip", graph("Gemm", X, slopes, -starts), 0.0, 1.0)
    rises = np.diff(scaler.values)[firsts, None] * matrix[owners[firsts]]
    return graph("Gemm", ramps, rises, offset)
