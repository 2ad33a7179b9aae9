"""How often evaluate's 90% interval holds the true RMSE or AUC, in 2,000 simulated test sets."""

import numpy as np
from scipy.special import ndtr

from rbfit.assess.metrics import Probabilities
from rbfit.assess.scores import Evaluator

rng = np.random.default_rng(0)
GROUPS = np.arange(1000) // 20
# Each draws errors of variance 1.
CASES = {
    "1,000 rows": lambda: (rng.normal(size=1000), None),
    "50 groups of 20": lambda: (
        0.8 * rng.normal(size=1000) + 0.6 * rng.normal(size=50)[GROUPS],
        GROUPS,
    ),
    "30 rows": lambda: (rng.normal(size=30), None),
    "1,000 rows, Student's t on 5 degrees": lambda: (rng.standard_t(5, 1000) * 0.6**0.5, None),
    "1,000 rows, Student's t on 3 degrees": lambda: (rng.standard_t(3, 1000) / 3**0.5, None),
    "30 rows, Student's t on 3 degrees": lambda: (rng.standard_t(3, 30) / 3**0.5, None),
}


def holds(errors, groups):
    """By the default, and by Student's plain interval."""
    evaluators = (Evaluator(errors, groups=groups, method=method) for method in ("auto", "t"))
    results = (evaluator.score(0 * errors, "rmse") for evaluator in evaluators)
    return [result.low <= 1 <= result.high for result in results]


def holds_auc(n_rows, distance, groups):
    """A 5% class, whose normal scores lie this far above the others'. Rows of a group share a part
    of their scores."""
    y, scores = rng.random(n_rows) < 0.05, rng.normal(size=n_rows)
    y[:2] = True, False
    if groups is not None:
        scores = 0.8 * scores + 0.6 * rng.normal(size=50)[groups]
    scores += distance * y
    outputs = Probabilities(np.arange(2), np.c_[-scores, scores])
    result = Evaluator(y, groups=groups).score(outputs, "roc_auc")
    return result.low <= ndtr(distance / 2**0.5) <= result.high


AUC_CASES = {
    "AUC 0.76, 1,000 rows": (1000, 1.0, None),
    "AUC 0.92, 1,000 rows": (1000, 2.0, None),
    "AUC 0.76, 300 rows": (300, 1.0, None),
    "AUC 0.76, 50 groups of 20": (1000, 1.0, GROUPS),
}

if __name__ == "__main__":
    print(__doc__, "\n\n| test set | covered | by Student's t |\n| --- | --- | --- |")
    for name, draw in CASES.items():
        default, plain = np.mean([holds(*draw()) for _ in range(2000)], axis=0)
        print(f"| {name} | {default:.1%} | {plain:.1%} |")

    for name, case in AUC_CASES.items():
        print(f"| {name} | {np.mean([holds_auc(*case) for _ in range(2000)]):.1%} | |", flush=True)
