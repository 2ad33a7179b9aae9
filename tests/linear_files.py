"""Fitting a linear model to a file on the command line, and predicting with it."""

import io
import json
from pathlib import Path

import pandas as pd

LINEAR = "--kernel linear --alpha 1e-8 -o m --json"


def lines(frame, **options):
    return frame.to_csv(index=False, **options).splitlines()


def fit(run, content, flags="", target="y", encoding="utf-8"):
    if content is not None:
        Path("data").write_text("\n".join(content) + "\n", encoding)
    result = run(f"fit data --target {target} {LINEAR} {flags}")
    return json.loads(result.out) | {"err": result.err}


def predicted(run, arguments="new"):
    out = io.StringIO(run(f"predict m {arguments}").out)
    return pd.read_csv(out, keep_default_na=False)["prediction"].tolist()
