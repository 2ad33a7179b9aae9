"""2,000 Gaussian prototypes on 300,000 rows of Friedman's function, against Nystroem + Ridge.

Both have sigma = 1 and alpha = 0.1, fit, and predict 50,000 new rows, each in a process of its own.
"""

import numpy as np
from isolated import measured
from synthetic import friedman


def prepare():
    import sklearn.kernel_approximation  # noqa: F401  (neither side is timed on importing)

    import rbfit.estimators.regressor  # noqa: F401

    return friedman(300_000), friedman(50_000, seed=1)


def error(model, data):
    train, (X, y) = data
    return np.sqrt(np.mean(np.square(model.fit(*train).predict(X) - y)))


def ours(data):
    from rbfit import RBFRegressor

    given = {"kernel": "gaussian", "sigma": 1, "alpha": 0.1, "prototypes": 2000, "scale": "none"}
    return error(RBFRegressor(**given), data)


def peer(data):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    features = Nystroem(gamma=0.5, n_components=2000, random_state=0)
    return error(make_pipeline(features, Ridge(alpha=0.1)), data)


if __name__ == "__main__":
    print(__doc__, "\n| | seconds | peak GB | test RMSE |\n" + "| --- " * 4 + "|")
    results = [measured(prepare, work) for work in (ours, peer)]
    for name, (seconds, peak, rmse) in zip(["rbfit", "Nystroem + Ridge"], results, strict=True):
        print(f"| {name} | {seconds:.1f} | {peak:.2f} | {rmse:.4f} |")
    print(
        "| the peer's over rbfit's | {:.1f} | {:.1f} | {:.4f} |".format(*np.divide(*results[::-1]))
    )
