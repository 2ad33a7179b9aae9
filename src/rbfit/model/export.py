"""ONNX export of the whole model: encoder, terms, trend and link."""

import json
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.model.classes import Threshold
from rbfit.model.fitted import Model
from rbfit.onnx.graph import Graph
from rbfit.onnx.inputs import callers_duties, column_names, encoded, takes_a_matrix
from rbfit.onnx.tracing import Traced

DOUBLE = np.dtype(np.float64)
MAX_BYTES = 2**31 - 2**20  # a protocol buffer holds under 2 GiB


def serialized(model: Model, threshold: Threshold | None = None) -> bytes:
    columns = column_names(model.encoder)
    graph = Graph(["X"] if takes_a_matrix(model.encoder) else columns)
    metadata = {} if model.encoder.n_sparse_columns else {"columns": columns}
    outputs = _outputs(model, Traced(graph, encoded(graph, model.encoder)))
    if classes := model.classes:
        labels = classes.labels
        if labels.dtype.kind not in "biuf":
            labels = np.array([str(label) for label in labels], dtype=object)
        metadata["classes"] = labels.tolist()
        # With two classes, the first one's logit is 0.
        logits = graph("MatMul", outputs, np.eye(len(labels))[-model.n_outputs :])
        graph("Softmax", logits, axis=1)
        probabilities = graph.output("probabilities", DOUBLE, [len(labels)])
        if threshold is not None:  # the positive class must beat it, and a tie goes to the other
            order = [1 - threshold.positive, threshold.positive]
            labels, bar = labels[order], np.array([threshold.probability, 0.0])
            logits = graph("Gemm", probabilities, np.diag([0.0, 1.0])[order], bar)
        graph("Gather", labels, graph("ArgMax", logits, axis=1, keepdims=0))
        graph.output("prediction", labels.dtype, [])
        graph.outputs.reverse()
    else:
        graph.output("prediction", DOUBLE, [model.n_outputs])
    if (size := sum(constant.ByteSize() for constant in graph.constants)) > MAX_BYTES:
        raise InputError(f"An ONNX file holds 2 GB, and this needs {size:,} bytes. Compress it.")
    texts = {key: json.dumps(items, ensure_ascii=False) for key, items in metadata.items()}
    return graph.model(callers_duties(model.encoder), texts).SerializeToString()


def _outputs(model: Model, X: Traced) -> str:
    """Add the nodes that compute the values or the logits, and return the result's name."""
    if classes := model.classes:
        outputs = _scaled_scores(model, X, classes.temperature, classes.offset)
    else:
        link = model.target
        z = _scaled_scores(model, X, link.unit, link.centre)
        if model.bounds is not None:
            least, greatest = link.transformed(model.bounds)
            z = np.minimum(np.maximum(z, least), greatest)
        outputs = link.floored(link.transform.mean(z))
    for regime in model.regimes:
        outputs = regime.to_onnx(X, outputs)
    return outputs.name


def _scaled_scores(model: Model, X: Traced, factor: Array | float, total: Any) -> Any:
    """total + factor·scores. The factor goes into the terms, since each operator takes time."""
    for term in model.ensemble.summands:
        scaled = term.times(factor)
        total = total + (scaled.to_onnx(X) if scaled else factor * term.to_onnx(X))
    return total
