from itertools import product

import matplotlib.pyplot as plt
import numpy as np

import rbfit

NOISE = 0.25
TRUTHS = {"simple": lambda X: X[:, 0], "complex": lambda X: np.sin(7 * X[:, 0])}
DEGREES = {"simple": 1, "complex": 11}

figure, panels = plt.subplots(2, 4, figsize=(11, 5), sharex=True, sharey=True, layout="constrained")
for ax, (n, truth, kind) in zip(panels.flat, product([15, 300], TRUTHS, DEGREES), strict=True):
    X = np.linspace(-1, 1, n)[:, None]
    f = TRUTHS[truth](X)
    model = rbfit.RBFRegressor(kernel=rbfit.Polynomial(DEGREES[kind]), alpha=1e-6).fit(X, f)
    found = rbfit.bias_variance(model, X, f, NOISE)
    mean, spread = f + found.bias, np.sqrt(found.variance)
    ax.fill_between(X[:, 0], mean - spread, mean + spread, alpha=0.3)
    ax.plot(X, mean, X, f, "k--")
    ax.set_title(f"{n} rows, {truth} truth, {kind} model", size=9)
    ax.text(-1, 1.5, f"bias² {np.mean(found.bias**2):.3f}, variance {found.variance.mean():.3f}")
figure.supxlabel("x")
figure.supylabel("y")
ax.set_ylim(-1.7, 1.9)
figure.savefig("bias_and_variance.png", dpi=90)
