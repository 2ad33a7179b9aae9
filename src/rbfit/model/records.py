"""A model's dataclasses to JSON values and a list of arrays, and back."""

from dataclasses import fields
from math import isfinite
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.kernels import Algebraic, Box, Decaying, Linear, Matching, Polynomial, Radial
from rbfit.kernels.basis import Basis
from rbfit.kernels.gate import Gate
from rbfit.kernels.ramps import Ramps
from rbfit.losses.tweedie import Tweedie
from rbfit.model.classes import Classes
from rbfit.model.column_terms import Additive, Boxes
from rbfit.model.fitted import Model
from rbfit.model.posterior import Covariance, Posterior, Process
from rbfit.model.quantiles import Quantiles
from rbfit.model.seen import Seen
from rbfit.model.soundness import require_types
from rbfit.model.targets import Exponential, ExpTarget, Identity, Logarithm, LogLink, Target
from rbfit.model.terms import Origin, Term
from rbfit.model.trend import Trend
from rbfit.model.uncertainty import Conformal, Novelty, Spread
from rbfit.solvers.criteria import L0
from rbfit.tables.codings import Category, Number, TargetEncoding, Unused
from rbfit.tables.drift import Usual
from rbfit.tables.encoder import Encoder
from rbfit.tables.projection import Projection
from rbfit.tables.readings import Reading
from rbfit.tables.scaling import Affine, Warp
from rbfit.tables.table import Table

# These tags and their classes' field names are the file format: see docs/model-file.md.
RECORDS: dict[str, type] = {
    "model": Model,
    "encoder": Encoder,
    "reading": Reading,
    "usual": Usual,
    "number": Number,
    "category": Category,
    "effects": TargetEncoding,
    "projection": Projection,
    "unused": Unused,
    "term": Term,
    "additive": Additive,
    "ramps": Ramps,
    "boxes": Boxes,
    "origin": Origin,
    "gate": Gate,
    "seen": Seen,
    "affine": Affine,
    "basis": Basis,
    "decaying": Decaying,
    "algebraic": Algebraic,
    "box": Box,
    "matching": Matching,
    "linear": Linear,
    "polynomial": Polynomial,
    "trend": Trend,
    "target": Target,
    "log_link": LogLink,
    "classes": Classes,
    "warp": Warp,
    "identity": Identity,
    "logarithm": Logarithm,
    "exponential": Exponential,
    "conformal": Conformal,
    "quantiles": Quantiles,
    "spread": Spread,
    "novelty": Novelty,
    "posterior": Posterior,
    "process": Process,
    "covariance": Covariance,
    "table": Table,
    "exp_target": ExpTarget,
    "l0": L0,
    "tweedie": Tweedie,
}
MOST_DEPTH = 32
TAGS = {kind: tag for tag, kind in RECORDS.items()}


def to_json(value: Any, arrays: list[Array]) -> Any:
    """Arrays are appended to `arrays`, and stand in the result as their number."""
    if type(value) in TAGS:
        named = {field.name: to_json(getattr(value, field.name), arrays) for field in fields(value)}
        return {"type": TAGS[type(value)], **named}
    match value:
        case np.ndarray() if value.dtype == object:
            return {"type": "objects", "items": to_json(value.tolist(), arrays)}
        case np.ndarray():
            known = [number for number, array in enumerate(arrays) if array is value]
            if not known:
                arrays.append(value)
            return {"type": "array", "number": known[0] if known else len(arrays) - 1}
        case np.generic():
            return to_json(value.item(), arrays)
        case tuple():
            return [to_json(item, arrays) for item in value]
        case list():
            return {"type": "list", "items": to_json(tuple(value), arrays)}
        case dict():
            return {"type": "mapping", "items": to_json(tuple(value.items()), arrays)}
        case frozenset():
            return {"type": "set", "items": to_json(tuple(sorted(value)), arrays)}
        case float() if not isfinite(value):
            return {"type": "float", "text": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case Radial():
            raise InputError(
                "A model file holds no code, so it cannot hold your own Radial kernel. Use pickle."
            )
    raise InputError(f"A model file cannot hold {value!r}. Use pickle.")


def too_deep() -> InputError:
    return InputError(f"The model file nests its values beyond the limit of {MOST_DEPTH} levels.")


def from_json(value: Any, arrays: list[Array], depth: int = 0) -> Any:
    if depth > MOST_DEPTH:
        raise too_deep()
    if isinstance(value, list):
        return tuple(from_json(item, arrays, depth + 1) for item in value)
    if not isinstance(value, dict):
        return value
    named = {name: from_json(item, arrays, depth + 1) for name, item in value.items()}
    match named.pop("type"):
        case "array":
            return arrays[named["number"]]
        case "objects":
            return np.array(named["items"], dtype=object)
        case "list":
            return list(named["items"])
        case "mapping":
            return dict(named["items"])
        case "set":
            return frozenset(named["items"])
        case "float":
            return float(named["text"])
        case tag:
            require_types(record := RECORDS[tag](**named))
            return record
