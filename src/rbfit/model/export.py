"""ONNX export of the whole model: encoder, terms, trend and link."""

import json
from functools import partial
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.model.classes import Classes, Threshold
from rbfit.model.fitted import Model
from rbfit.model.targets import Exponential, Identity, Logarithm
from rbfit.onnx.graph import Graph, Operand
from rbfit.onnx.inputs import callers_duties, column_names, encoded, takes_a_matrix
from rbfit.onnx.tracing import Traced, traced_scores

DOUBLE = np.dtype(np.float64)
MAX_BYTES = 2**31 - 2**20  # a protocol buffer holds under 2 GiB


def serialized(model: Model, threshold: Threshold | None = None) -> bytes:
    link, columns = model.link, column_names(model.encoder)
    graph = Graph(["X"] if takes_a_matrix(model.encoder) else columns)
    metadata = {} if model.encoder.n_sparse_columns else {"columns": columns}
    n_scores, X = model.n_outputs, encoded(graph, model.encoder)
    if isinstance(link, Classes):
        # With two classes, the first one's logit is 0.
        to_classes = np.eye(len(link.labels))[-n_scores:]
        logits = _scores(
            graph, model, X, link.temperature * np.eye(n_scores), np.full(n_scores, link.offset)
        )
        logits = graph("MatMul", _with_forecast(graph, model, X, logits), to_classes)
        graph("Softmax", logits, axis=1)
        probabilities = graph.output("probabilities", DOUBLE, [len(link.labels)])
        labels = _labels(link.labels)
        metadata["classes"] = labels.tolist()
        if threshold is not None:  # the positive class must beat it, and a tie goes to the other
            order = [1 - threshold.positive, threshold.positive]
            labels, bar = labels[order], np.array([threshold.probability, 0.0])
            logits = graph("Gemm", probabilities, np.diag([0.0, 1.0])[order], bar)
        graph("Gather", labels, graph("ArgMax", logits, axis=1, keepdims=0))
        graph.output("prediction", labels.dtype, [])
        graph.outputs.reverse()
    else:
        z = _scores(graph, model, X, np.diag(link.unit), link.centre)
        if model.bounds is not None:
            least, greatest = link.transformed(model.bounds)
            z = graph("Min", graph("Max", z, least), greatest)
        values = _inverse_transform(graph, link.transform, z)
        if link.floor is not None:
            values = graph("Max", values, link.floor)
        _with_forecast(graph, model, X, values)
        graph.output("prediction", DOUBLE, [n_scores])
    if (size := sum(constant.ByteSize() for constant in graph.constants)) > MAX_BYTES:
        raise InputError(f"An ONNX file holds 2 GB, and this needs {size:,} bytes. Compress it.")
    texts = {key: json.dumps(items, ensure_ascii=False) for key, items in metadata.items()}
    return graph.model(callers_duties(model.encoder), texts).SerializeToString()


def _scores(graph: Graph, model: Model, X: str, matrix: Array, offset: Array) -> str:
    """Add the nodes that compute scores·matrix + offset, and return the result's name."""
    total: Operand = offset
    for term in model.ensemble.summands:
        total = term.to_onnx(graph, X, matrix, total)
    return str(total)


def _with_forecast(graph: Graph, model: Model, X: str, outputs: str) -> str:
    if not (forecast := model.forecast) or not forecast.moves:
        return outputs
    rows: Any = Traced(graph, X)
    ensemble_outputs: Any = Traced(graph, outputs)
    later: Any = forecast.outputs(rows, ensemble_outputs, partial(traced_scores, model.n_outputs))
    times: Any = forecast.clock.times(rows)
    return graph("Where", graph("Greater", times.name, forecast.clock.last), later.name, outputs)


def _inverse_transform(graph: Graph, transform: Identity, z: str) -> str:
    if isinstance(transform, Logarithm):
        return graph("Mul", graph("Exp", graph("Min", z, transform.ceiling)), transform.smearing)
    if isinstance(transform, Exponential):
        logarithm = graph("Log", graph("Max", z, transform.floor))
        return graph("Div", graph("Add", logarithm, transform.shift), transform.tau)
    if type(transform) is not Identity:
        raise NotImplementedError(f"{type(transform).__name__} has no inverse in ONNX.")
    return z


def _labels(labels: Array) -> Array:
    if labels.dtype.kind in "biuf":
        return labels
    return np.array([str(label) for label in labels], dtype=object)
