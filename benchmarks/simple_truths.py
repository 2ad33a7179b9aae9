"""The default's log loss where a simple model is right, over that model's.

The logit is linear in eight columns, or a sum of curves in them; three of them are noise. The peer
is a logistic regression, on the columns or on cubic splines, with its penalty tuned by 5 folds.
The loss is the expected one on 10,000 new rows, as a mean over the seeds.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from accuracy_report import print_table
from scipy.optimize import brentq
from scipy.special import expit, xlogy
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from rbfit import RBFClassifier

ROWS, SHARES = (200, 1000, 5000), (0.5, 0.1, 0.02)
TRUTHS = {
    "linear": lambda a, b, c, d, e: 1.2 * a - b + 0.7 * c + 0.5 * d - 0.3 * e,
    "additive": lambda a, b, c, d, e: (
        1.5 * np.sin(2 * a) + abs(b) + np.tanh(2 * c) + d / 2 + (e > 0)
    ),
}


def losses(truth, n, share, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 10_000, 8))
    logits = TRUTHS[truth](*X.T[:5])
    p = expit(logits + brentq(lambda offset: expit(logits + offset).mean() - share, -20, 20))
    y = np.zeros(n, bool)
    while y.sum() < 2:  # so that the peer can be tuned
        y = rng.random(n) < p[:n]
    features = StandardScaler() if truth == "linear" else SplineTransformer(8, knots="quantile")
    peer = GridSearchCV(
        make_pipeline(features, LogisticRegression(max_iter=1000)),
        {"logisticregression__C": np.logspace(-3, 3, 13)},
        scoring="neg_log_loss",
        cv=min(5, y.sum()),
    )
    found = (model.fit(X[:n], y).predict_proba(X[n:]) for model in (RBFClassifier(), peer))
    return [-np.mean(xlogy(1 - p[n:], q[:, 0]) + xlogy(p[n:], q[:, 1])) for q in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(4))
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    flags, ratios = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for truth, n, share in product(TRUTHS, flags.rows, SHARES):
        seeds = flags.seeds[:1] if n > 1000 else flags.seeds
        ours, peers = np.mean([losses(truth, n, share, seed) for seed in seeds], axis=0)
        ratios.setdefault(f"{share:.0%} rare", {})[f"{truth}, {n:,} rows"] = ours / peers
    print(__doc__)
    print_table("Log loss over the peer's; one seed beyond 1,000 rows", pd.DataFrame(ratios))


if __name__ == "__main__":
    main()
