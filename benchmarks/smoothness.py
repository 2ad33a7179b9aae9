"""Whether the default is smooth where the truth is: 300 noisy rows of smooth functions, 10 seeds.

Along the first column, it counts the turning points of the prediction, and measures how far
`gradient` is from central differences over 1% of the range, and from the true slope.
"""

import numpy as np

from rbfit import RBFRegressor

FUNCTIONS = {
    "sin x": (1, lambda X: np.sin(X[:, 0])),
    "sin x + y²/10": (2, lambda X: np.sin(X[:, 0]) + X[:, 1] ** 2 / 10),
    "sin x · cos(y/4) + z/3": (3, lambda X: np.sin(X[:, 0]) * np.cos(X[:, 1] / 4) + X[:, 2] / 3),
}
NOISE, STEP = 0.2, 0.03


def measured(n_columns, function, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 6, (300, n_columns))
    model = RBFRegressor().fit(X, function(X) + NOISE * rng.normal(size=300))
    line = np.full((1000, n_columns), 3.0)
    line[:, 0], step = np.linspace(0.3, 5.7, 1000), STEP * np.eye(n_columns)[0]
    turns = np.count_nonzero(np.diff(np.sign(np.diff(model.predict(line)))))
    slopes = [(f(line + step) - f(line - step)) / (2 * STEP) for f in (model.predict, function)]
    misses = np.linalg.norm(model.gradient(line)[:, 0] - slopes, axis=1)
    return turns, *misses / np.linalg.norm(slopes, axis=1)


if __name__ == "__main__":
    print(__doc__)
    print("| truth | with its 2 turning points | most | from differences | from the truth |")
    print("| --- " * 5 + "|")
    for name, case in FUNCTIONS.items():
        turns, *misses = np.transpose([measured(*case, seed) for seed in range(10)])
        cells = " | ".join(f"{np.median(own):.1%}, at worst {own.max():.0%}" for own in misses)
        print(f"| {name} | {np.sum(turns == 2)} of 10 | {turns.max():.0f} | {cells} |", flush=True)
