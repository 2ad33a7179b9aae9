import matplotlib.pyplot as plt
import numpy as np

import rbfit

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (80, 1))
y = 5 + 0.6 * X[:, 0] + np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=80)
grid = np.linspace(-6, 16, 600)[:, None]

figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
ax.plot(X, y, ".", color="grey")
for trend in ("none", "constant", "linear"):
    model = rbfit.RBFRegressor(kernel="gaussian", sigma=0.3, trend=trend, target_transform="none")
    ax.plot(grid, model.fit(X, y).predict(grid), label=f"trend={trend!r}")
ax.set(xlabel="x", ylabel="y")
ax.legend()
figure.savefig("trend.png", dpi=90)
