"""The loop that the fuzzers share. They run by hand: `python tests/fuzz/tables.py SECONDS`."""

import faulthandler
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

from rbfit import InputError


def mutated(content):
    content = bytearray(content)
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(content))
        content[start : start + random.choice([0, 1, 1, 20])] = random.randbytes(
            random.randint(0, 2)
        )
    return bytes(content)


def fuzz(make, use):
    warnings.simplefilter("ignore")
    faulthandler.enable()
    folder, outcomes = Path(tempfile.mkdtemp(prefix="fuzz-")), Counter()
    path, end = folder / "current", time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        path.write_bytes(make())
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            use(path)
            outcomes["used"] += 1
        except InputError:
            outcomes["refused"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if "/rbfit/" in frame.filename][-1]
            where = f"{type(error).__name__} at {Path(own.filename).name}:{own.lineno}"
            if where not in outcomes:
                kept = path.rename(folder / str(len(outcomes)))
                print(where, repr(str(error)[:120]), kept, flush=True)
            outcomes[where] += 1
    print(dict(outcomes))
