"""`rbfit compress` and `rbfit export`."""

from pathlib import Path

from rbfit.assess.compression import Labelled, compress_rows
from rbfit.cli.columns import labelled_rows
from rbfit.cli.describing import compression_summary, held_rows_text
from rbfit.cli.flags import FileFlags
from rbfit.cli.output import require_writable
from rbfit.errors import warn
from rbfit.estimators.exporting import export_onnx
from rbfit.estimators.loading import load
from rbfit.tables.text import printable


def compress(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    count: int,
    output: Path,
    test: Path | None,
    target: str | None,
) -> None:
    require_writable(output, model_path, data, test)
    flags.require_a_workbook(data, test)
    model = load(model_path).set_params(n_jobs=None, verbose=True)

    def labelled(path: Path) -> Labelled:
        """With the columns of weights and groups that the model was fitted with."""
        rows = labelled_rows(model._model, model._notes.file, path, flags, target)
        return Labelled(rows.table, rows.y, rows.groups, rows.weights)

    train = labelled(data)
    if (group := model._notes.file.group) and train.groups is None:
        warn(
            f"{data} lacks the groups' column {group!r}, so the smaller model's "
            "error and intervals may not hold for new groups."
        )
    small = compress_rows(model, train, count, labelled(test) if test else None)
    small.save(output)
    print(compression_summary(small))
    print(printable(f"Saved {output}. {held_rows_text(small)}"))


def export(model_path: Path, output: Path) -> None:
    require_writable(output, model_path)
    export_onnx(model := load(model_path), output)
    from rbfit.onnx.inputs import callers_duties  # onnx is optional

    print(printable(f"Saved {output}. {held_rows_text(model, is_exported=True)}"))
    print(printable(callers_duties(model._encoder)))
