"""Files of earlier formats, as today's records. No other code knows how the formats differ."""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.fitted import Model
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.model.recipe import Ensemble, Part, Recipe
from rbfit.model.records import from_json, record
from rbfit.tables.codings import plain_reading
from rbfit.tables.readings import Reading
from rbfit.tables.zones import UTC

RENAMED = {"ramps": "splines", "boxes": "trees", "edges": "thresholds"}
ERROR_OF_CLASSES = 0.3  # a typical classifier's error over a constant's; old files hold none


def upgraded(manifest: dict[str, Any], arrays: list[Array]) -> tuple[Model, dict[str, Any]]:
    """The model and `about`, of format 1, 2 or 3."""
    about = from_json(manifest["about"], arrays)
    notes = about["notes"]
    readings = {name: Reading(*args[:3]) for name, args in notes.get("readings", {}).items()}

    def make(tag: str, fields: dict[str, Any]) -> Any:
        match tag := RENAMED.get(tag, tag):
            case "encoder" if "readings" not in fields:  # format 1 had them among its notes
                names = fields["names"] or [None] * len(fields["codings"])
                plain = zip(names, map(plain_reading, fields["codings"]), strict=True)
                read = (r if r.kind == "category" else readings.get(name, r) for name, r in plain)
                fields["readings"] = tuple(
                    replace(r, zone=UTC) if r.kind == "date" else r for r in read
                )
            case "reading" if fields["kind"] == "date":  # all of them were moved to UTC
                fields["zone"] = UTC
            case "origin":
                return fields
            case "term":
                origin = fields.pop("origin")
                return record("kernel", fields), origin
            case "spread":
                fields["term"] = fields["term"][0]
            case "additive" | "trees":
                share, scale = fields.pop("share"), fields.pop("scale", 1.0)
                fields = {RENAMED.get(name, name): value for name, value in fields.items()}
                return Part(tag, record(tag, fields), share, scale)
            case "model":
                fields["ensemble"] = _ensemble(fields)
        return record(tag, fields)

    model = from_json(manifest["model"], arrays, make)
    return model, about | {"notes": _notes(notes, readings)}


def _ensemble(model: dict[str, Any]) -> Ensemble:
    """Pop the terms and the trend from an old model's fields, and rebuild its recipe from them."""
    parts = list(model.pop("column_terms", ()))
    members = [(part.hyperparameters,) for part in parts]
    error, prototypes = ERROR_OF_CLASSES, model["novelty"].basis.prototypes
    if model["spread"] is not None:  # in standardized scores
        residuals = model["conformal"].misses * model["spread"].intercept ** 2
        error = min(1.0, float(np.sqrt(np.square(residuals).mean())))
    for _, group in groupby(model.pop("terms"), key=lambda pair: pair[1]["member"]):
        terms, origins = zip(*group, strict=True)
        learned = LearnedKernel.of(terms, [origin["amplitude"] for origin in origins])
        weighing = origins[0]["share"], origins[0].get("scale", 1.0)
        parts.append(Part("kernel", replace(learned, error=error), *weighing))
        members.append(terms)
    ensemble = Ensemble(Recipe(tuple(parts)), tuple(members), model.pop("trend"))
    if model["link"].labels is not None and len(parts) > 1 and ensemble.recipe.total_share < 1:
        baseline = ensemble(prototypes[:300], Resources(compiles=False)).mean(axis=0)
        return replace(ensemble, recipe=Recipe(tuple(parts), baseline))
    return ensemble


def _notes(old: dict[str, Any], readings: dict[str, Reading]) -> Any:
    file = {name: old.get(name) for name in ("target", "weight", "group", "encoding")}
    file |= {"header": tuple(old.get("header", ())), "is_named": old.get("named", False)}
    if reading := readings.get(old.get("target", "")):
        file["target_reading"] = replace(reading, missing=tuple(old.get("missing", ())))
    new = {name: old[name] for name in old.keys() & {"seen", "target_shape", "has_skill"}}
    if "test" in old:
        new |= {"held_out": record("held_out_error", old["test"])}
        new |= {"is_refitted": old["refitted"]}
    if "compression" in old:
        new["compression"] = record("compression_cost", old["compression"])
    return record("notes", new | {"file": record("training_file", file)})
