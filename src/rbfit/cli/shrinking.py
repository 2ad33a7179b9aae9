"""`rbfit compress` and `rbfit export`."""

from pathlib import Path

from rbfit.assess.compression import Labelled, compress_rows
from rbfit.cli.datasets import Dataset
from rbfit.cli.describing import compression_summary, held_rows_text
from rbfit.cli.flags import FileFlags
from rbfit.cli.labelled import LabelledFile, loaded
from rbfit.cli.output import require_writable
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
    model = loaded(model_path).set_params(verbose=True)

    def labelled(rows: Dataset) -> Labelled:
        return Labelled(rows.table, rows.y, rows.groups, rows.weights)

    train = labelled(LabelledFile(model, data, flags, target).training_rows())
    held_out = labelled(LabelledFile(model, test, flags, target).rows()) if test else None
    small = compress_rows(model, train, count, held_out)
    small.save(output)
    print(compression_summary(small))
    print(printable(f"Saved {output}. {held_rows_text(small)}"))


def export(model_path: Path, output: Path) -> None:
    require_writable(output, model_path)
    export_onnx(model := load(model_path), output)
    from rbfit.onnx.inputs import callers_duties  # onnx is optional

    print(printable(f"Saved {output}. {held_rows_text(model, is_exported=True)}"))
    print(printable(callers_duties(model._encoder)))
