"""`rbfit compress`."""

from pathlib import Path

from rbfit.assess.compression import compress as compressed
from rbfit.cli.datasets import data_for_model, require_writable
from rbfit.cli.describing import compression_summary
from rbfit.estimators.loading import load
from rbfit.tables.text import printable


def compress(
    model_path: Path, data: Path, count: int, output: Path, test: Path | None, target: str | None
) -> None:
    require_writable(output)
    model = load(model_path).set_params(n_jobs=None, verbose=True)
    train = data_for_model(model, data, target)
    held_out = test and data_for_model(model, test, target)
    measured = (held_out.table, held_out.y) if held_out else (None, None)
    small = compressed(model, train.table, train.y, count, *measured)
    small.save(output)
    print(compression_summary(small))
    print(printable(f"Saved {output}."))
