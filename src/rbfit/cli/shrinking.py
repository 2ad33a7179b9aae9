"""`rbfit compress`."""

from pathlib import Path

from rbfit.assess.compression import compress as compressed
from rbfit.cli.columns import labelled_rows
from rbfit.cli.describing import compression_summary
from rbfit.cli.flags import FileFlags
from rbfit.cli.output import require_writable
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
    model = load(model_path).set_params(n_jobs=None, verbose=True)
    train = labelled_rows(model, data, flags, target)
    held_out = test and labelled_rows(model, test, flags, target)
    measured = (held_out.table, held_out.y) if held_out else (None, None)
    small = compressed(model, train.table, train.y, count, *measured)
    small.save(output)
    print(compression_summary(small))
    print(printable(f"Saved {output}."))
