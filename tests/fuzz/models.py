"""Uses damaged model files for so many seconds, and prints each failure that is no InputError."""

import contextlib
import io
import json
import random
import zipfile
from pathlib import Path

import numpy as np
from harness import fuzz, mutated

from rbfit.cli.commands import app
from rbfit.cli.flags import PredictFlags
from rbfit.model import file

RELEASED = Path(__file__).parents[1] / "released"
VALUES = [None, True, -1, 0, 3, 2**70, 1e308, -0.5, "", "x", [], [[]], {}, {"type": "box"}]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], dict) or (isinstance(value[key], list) and len(value[key]) < 9):
            yield from places(value[key])


def changed_manifest(text):
    manifest = json.loads(text)
    (holder, key), (other, other_key) = random.choices(list(places(manifest)), k=2)
    holder[key] = json.loads(json.dumps(random.choice([*VALUES, other[other_key]])))
    if random.random() < 0.1:
        del holder[key]
    return json.dumps(manifest)


def changed_array(stored):
    array = np.load(io.BytesIO(stored))
    options = [array[1:], array[..., :0], array.T, array[None], array[::-1], array.astype(str)]
    if array.dtype.kind in "fi":
        options += [array * np.nan, -array, array * 0, array + 10**9, array.astype(np.int8)]
    np.save(out := io.BytesIO(), random.choice(options))
    return mutated(out.getvalue()) if random.random() < 0.2 else out.getvalue()


def content():
    path, out = random.choice(list(RELEASED.glob("format*/*.rbfit"))), io.BytesIO()
    if random.random() < 0.1:
        return mutated(path.read_bytes())
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(out, "w") as copy:
        names = [name for name in source.namelist() if name != file.SEAL]
        chosen = random.choice(["model.json", random.choice(names)])
        for name in names:
            change = changed_manifest if name == "model.json" else changed_array
            copy.writestr(name, change(source.read(name)) if name == chosen else source.read(name))
        copy.writestr(file.SEAL, file._seal(copy))  # or the checksums would stop every one
    return out.getvalue()


def use(path):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        app["inspect"].default_command(path)
        app["predict"].default_command(
            path, RELEASED / "rows.csv", flags=PredictFlags(interval=0.9)
        )


if __name__ == "__main__":
    fuzz(content, use)
