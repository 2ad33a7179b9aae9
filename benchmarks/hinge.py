"""A tuned Gaussian with the hinge loss against GridSearchCV(SVC, cv=5, n_jobs=-1), 8 sigma by 8 C.

Both get the standardized training rows of the protocol, and are judged on its test rows, after a
small fit that loads the compiled loops. rbfit runs with one width, as SVC has, and with its own.
"""

from functools import partial

import numpy as np
import tables
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import best_time

from rbfit import RBFClassifier

if __name__ == "__main__":
    print(__doc__)
    print("| table | | seconds | the peer's over it | test accuracy |\n" + "| --- " * 5 + "|")
    ours = partial(RBFClassifier, kernel="gaussian", loss="hinge")
    for name in ("phoneme", "spambase"):
        split = tables.split(name)
        scaler = StandardScaler().fit(split.X_train)
        X, X_test, y = (
            scaler.transform(split.X_train),
            scaler.transform(split.X_test),
            split.y_train,
        )
        ours().fit(X[:100], y[:100])
        sigmas = np.sqrt(X.shape[1]) * np.geomspace(1 / 16, 8, 8)
        grid = {"gamma": 1 / (2 * sigmas**2), "C": np.geomspace(0.1, 1000, 8)}
        peer_time = None
        for label, model in [
            ("GridSearchCV", GridSearchCV(SVC(), grid, cv=5, n_jobs=-1)),
            ("rbfit, one width", ours(widths="shared")),
            ("rbfit, learned widths", ours()),
        ]:
            seconds, _ = best_time(partial(model.fit, X, y), 1)
            peer_time = peer_time or seconds
            accuracy = model.score(X_test, split.y_test)
            cells = f"{seconds:.1f} | {peer_time / seconds:.1f}× | {accuracy:.2%}"
            print(f"| {name} | {label} | {cells} |", flush=True)
