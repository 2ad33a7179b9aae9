"""Default rbfit against default boosting and a tuned scikit-learn RBF pipeline, on 22 tables.

Three quarters of the shuffled rows train and the rest test, with seeds 0, 1 and 2 for tables of up
to 5,000 rows and seed 0 for larger ones. Error is the RMSE, or the root of the Brier score,
averaged over the seeds and divided by CatBoost's. Seconds are for fitting and predicting, summed
over the seeds. Each fit runs alone in a new process, and is stopped after ten minutes.
"""

import argparse
import multiprocessing
import os
import resource
import signal
import time
from pathlib import Path

import accuracy_report
import numpy as np
import tables
from contenders import CONTENDERS, VARIANTS

MOST_SECONDS = 600
QUICK = ["concrete", "energy", "kin8nm", "german_credit", "titanic"]


def fit(model, name, seed, path):
    os.setsid()  # so that a peer's own workers can be stopped with it
    split, contender = tables.split(name, seed), (CONTENDERS | VARIANTS)[model]
    start = time.perf_counter()
    result = contender(split)
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    np.savez(path, seconds=seconds, megabytes=megabytes, **result)


def run(model, name, seed, folder):
    """The stored result, made first if there is none."""
    path = folder / f"{model}-{name}-{seed}.npz"
    if not path.exists():
        process = multiprocessing.get_context("fork").Process(
            target=fit, args=(model, name, seed, path)
        )
        process.start()
        try:
            process.join(MOST_SECONDS)
        finally:
            if late := process.is_alive():
                os.killpg(process.pid, signal.SIGKILL)
        if late:
            np.savez(path, seconds=np.inf)
        print(f"{model} on {name}, seed {seed}: {np.load(path)['seconds']:.1f} s", flush=True)
    return dict(np.load(path))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="five tables, without the slow peer")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--models", nargs="+", choices=list(CONTENDERS | VARIANTS))
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parent / "results",
        help="a run resumes from what is here",
    )
    parser.add_argument("--picture", type=Path, help="an image file to draw the ratios in")
    flags = parser.parse_args()
    names = flags.tables or (QUICK if flags.quick else list(tables.index().index))
    models = flags.models or [m for m in CONTENDERS if not (flags.quick and m == "sklearn_rbf")]
    flags.results.mkdir(exist_ok=True)
    results = {
        (model, name): [run(model, name, seed, flags.results) for seed in tables.seeds(name)]
        for name in names
        for model in dict.fromkeys(["catboost", *models])
        if model != "conformal_catboost" or accuracy_report.judges_intervals(name)
    }
    print(__doc__)
    accuracy_report.show(results)
    if flags.picture:
        accuracy_report.draw(results, flags.picture)


if __name__ == "__main__":
    main()
