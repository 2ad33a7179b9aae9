"""From a file, the flags and what a model remembers, to the way each column is read."""

from dataclasses import astuple
from pathlib import Path

import numpy as np

from rbfit.cli.datasets import Dataset, Reader, Roles
from rbfit.cli.flags import ColumnFlags, FileFlags
from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator
from rbfit.model.classes import Classes
from rbfit.tables.codings import Category, Effects, Number
from rbfit.tables.files import dates
from rbfit.tables.files.inference import Inference
from rbfit.tables.files.opening import open_table
from rbfit.tables.files.readings import Reading
from rbfit.tables.files.source import Source
from rbfit.tables.vectors import MOST_CLASSES

MOST_VALUES_THAT_MAY_BE_CLASSES = 10


def named(source: Source, flags: list[str] | None) -> list[str]:
    """Columns are given as words, or with commas between them."""
    words = [w for flag in flags or [] for w in ([flag] if source.find(flag) else flag.split(","))]
    return list(dict.fromkeys(map(source.column, words)))


def _inference(source: Source, flags: FileFlags) -> Inference:
    orders: dict[str, str] = {}
    for flag in flags.date or []:
        name, _, order = flag.rpartition(":")
        if order not in dates.ORDERS:
            name, order = flag, ""
        orders |= dict.fromkeys(named(source, [name]), order)
    return Inference(source.sample(), source.separator, flags.decimal, orders)


def for_training(
    path: Path, roles: Roles, task: str | None, flags: ColumnFlags
) -> tuple[Source, Reader, Dataset]:
    """With a sample of the rows."""
    source = open_table(path, [roles.target], flags.sheet)
    roles = Roles(*(name and source.column(name) for name in astuple(roles)))
    aside = {roles.target, roles.weight, roles.group, *named(source, flags.drop)}
    numeric, categorical = named(source, flags.numeric), named(source, flags.categorical)
    infer = _inference(source, flags)
    kinds = [*numeric, *categorical, *infer.orders]
    if twice := [name for name in kinds if kinds.count(name) > 1]:
        raise InputError(
            f"Column {twice[0]!r} can take only one of --numeric, --categorical and --date."
        )

    def reading(name: str) -> Reading:
        if name in categorical:
            return Reading("category")
        if name in numeric or (name == roles.target and task == "regression"):
            return infer.number(name)
        return (
            infer.date(name) if name in infer.orders else infer.reading(name, name == roles.target)
        )

    if not (inputs := {name: (name, reading(name)) for name in source.names if name not in aside}):
        raise InputError(f"{path} has no column left to predict {roles.target!r} from.")
    others = {"target": reading(roles.target)} | _weight_and_group(infer, roles)
    if roles.order_by is not None:
        others["order_by"] = reading(roles.order_by)
        if others["order_by"].kind == "category":
            raise InputError(
                f"--order-by needs numbers or dates, and {roles.order_by!r} holds text."
            )
    values, levels = others["target"].read(infer.sample, roles.target)
    distinct = np.unique(values[~np.isnan(values)])
    if not len(distinct):
        raise InputError(f"The target {roles.target!r} is empty.")
    task = task or _likely_task(roles.target, distinct, levels is not None)
    if task == "classification" and len(distinct) > MOST_CLASSES:
        raise InputError(
            f"The target {roles.target!r} has {len(distinct):,} different values, such as "
            f"{str((levels or distinct)[0])[:60]!r}. The limit is {MOST_CLASSES:,} classes."
        )
    reader = Reader(inputs, roles, others, task)
    return source, reader, reader(infer.sample)


def _weight_and_group(infer: Inference, roles: Roles) -> dict[str, Reading]:
    found = {} if roles.weight is None else {"weight": infer.number(roles.weight)}
    return found if roles.group is None else found | {"group": Reading("category")}


def _likely_task(name: str, values: np.ndarray, is_text: bool) -> str:
    if is_text or len(values) == 2:
        return "classification"
    if 2 < len(values) <= MOST_VALUES_THAT_MAY_BE_CLASSES and (values % 1 == 0).all():
        warn(
            f"The target {name!r} has only {len(values)} values, and is fitted as a number. "
            "If they are classes, add --task classification."
        )
    return "regression"


def remembered(source: Source, reader: Reader) -> dict[str, object]:
    """What a model keeps for reading later files."""
    readings = dict(reader.inputs.values())
    readings[reader.roles.target] = reader.others["target"]
    return {
        "header": list(source.names),
        "named": source.named,
        "readings": {name: (r.kind, r.style, r.unit) for name, r in readings.items()},
    }


def for_model(
    model: RBFEstimator, path: Path, flags: FileFlags, labelled: bool, target: str | None = None
) -> tuple[Source, Reader]:
    encoder, notes, link = model._encoder, model._notes, model._model.link
    if labelled and (target := target or notes.get("target")) is None:
        raise InputError("This model does not know its target's name. Give it with --target.")
    source = open_table(path, [*(encoder.used_names or []), *filter(None, [target])], flags.sheet)
    infer = _inference(source, flags)
    target = target and source.column(target)
    memory = {name: Reading(*fields) for name, fields in notes.get("readings", {}).items()}

    inputs = {}
    for column, found in _located(model, source, target).items():
        name, coding = encoder.names[column] if encoder.names else found, encoder.codings[column]
        if isinstance(coding, Category | Effects):
            inputs[name] = found, Reading("category", levels=coding.levels)
        elif isinstance(coding, Number):
            inputs[name] = (
                found,
                (infer.date if coding.is_date else infer.number)(found, memory.get(name)),
            )
        else:
            inputs[name] = found, Reading("category")
    if not target:
        return source, Reader(inputs)

    roles = Roles(target, *(notes.get(r) and source.find(notes[r]) for r in ("weight", "group")))
    if isinstance(link, Classes) and link.labels.dtype.kind not in "biuf":
        truth = Reading("category", levels=tuple(map(str, link.labels)))
    else:
        known = memory.get(notes.get("target", ""))
        truth = (infer.date if known and known.kind == "date" else infer.number)(target, known)
    task = "classification" if isinstance(link, Classes) else "regression"
    return source, Reader(inputs, roles, {"target": truth} | _weight_and_group(infer, roles), task)


def _located(model: RBFEstimator, source: Source, target: str | None) -> dict[int, str]:
    """The file's name for each column that the model needs."""
    encoder, notes = model._encoder, model._notes
    if encoder.names is None:
        columns = [name for name in source.names if name != target]
        if len(columns) != len(encoder.codings):
            raise InputError(
                f"The model was fitted on {len(encoder.codings)} columns without names, and the "
                f"file has {len(columns)}."
            )
        return dict(enumerate(columns))
    header = notes.get("header", [])
    if header and not (notes["named"] and source.named) and not source.is_sparse:
        # By position: all the columns of training, or those without the target, or the inputs.
        layouts = header, [name for name in header if name != notes["target"]], list(encoder.names)
        for names in layouts:
            if len(names) == len(source.names):
                return {j: source.names[names.index(encoder.names[j])] for j in encoder.used}
        raise InputError(
            f"Without a header, the file needs the {len(header)} columns of training, with or "
            f"without the target. It has {len(source.names)}."
        )
    if missing := [name for name in encoder.used_names or [] if source.find(name) is None]:
        raise InputError(f"The model needs columns that the file lacks: {missing[:20]}.")
    return {j: source.column(encoder.names[j]) for j in encoder.used}


def labelled_rows(model: RBFEstimator, path: Path, flags: FileFlags, target: str | None) -> Dataset:
    source, reader = for_model(model, path, flags, labelled=True, target=target)
    return Dataset.join(list(map(reader, source.pieces())))
