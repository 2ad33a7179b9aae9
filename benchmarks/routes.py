"""The time and memory that the planner states for each route, beside those measured.

Each is a fit of Friedman's function in a process of its own, whose peak includes the table.
"""

import contextlib
import io
import re
from functools import partial

from isolated import measured
from synthetic import friedman

from rbfit import RBFRegressor

CASES = [
    (1000, {}),
    (5000, {}),
    (3000, {"kernel": "gaussian", "widths": "shared"}),
    (40_000, {}),
    (300_000, {"prototypes": 2000}),
    (300_000, {}),
]
STATEMENT = r"Route: (.*), for .* about ([\d,]+) (s|min) and ([\d.]+) GB"


def fit(parameters, data):
    with contextlib.redirect_stderr(io.StringIO()) as progress:
        RBFRegressor(**parameters, verbose=True).fit(*data)
    route, time, unit, gigabytes = re.search(STATEMENT, progress.getvalue()).groups()
    return route, float(time.replace(",", "")) * (60 if unit == "min" else 1), float(gigabytes)


if __name__ == "__main__":
    print(
        __doc__, "\n| rows | given | route | stated s | s | stated GB | GB |\n" + "| --- " * 7 + "|"
    )
    for n, parameters in CASES:
        seconds, peak, (route, time, memory) = measured(
            partial(friedman, n), partial(fit, parameters)
        )
        given = ", ".join(f"`{name}={value!r}`" for name, value in parameters.items())
        print(
            f"| {n:,} | {given} | {route} | {time:.0f} | {seconds:.1f} | {memory} | {peak:.2f} |",
            flush=True,
        )
