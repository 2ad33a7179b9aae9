"""Default rbfit against default boosting and a tuned scikit-learn RBF pipeline, on 22 tables.

Three quarters of the shuffled rows train and the rest test, with seeds 0, 1 and 2 for tables of up
to 5,000 rows and seed 0 for larger ones. Error is the RMSE, or the root of the Brier score,
averaged over the seeds and divided by CatBoost's. Seconds are summed over the seeds.
Each fit runs alone in a new process, and is stopped after ten minutes.
"""

import argparse
from functools import partial
from pathlib import Path

import accuracy_report
import stored
import tables
from contenders import CONTENDERS, VARIANTS, warm_up

QUICK = ["concrete", "energy", "kin8nm", "german_credit", "titanic"]


def run(model, name, seed, folder):
    contender, path = (CONTENDERS | VARIANTS)[model], folder / f"{model}-{name}-{seed}.npz"
    return stored.result(contender, partial(tables.split, name, seed), path)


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
    warm_up()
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
