"""How often evaluate's 90% interval holds the true RMSE, over 2,000 simulated test sets each."""

import numpy as np

from rbfit.assess.evaluation import score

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
    result = score(errors, 0 * errors, "rmse", 0.9, groups)
    return result.low <= 1 <= result.high


if __name__ == "__main__":
    print(__doc__, "\n\n| test set | covered |\n| --- | --- |")
    for name, draw in CASES.items():
        print(f"| {name} | {np.mean([holds(*draw()) for _ in range(2000)]):.1%} |")
