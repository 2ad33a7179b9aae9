import matplotlib.pyplot as plt
import numpy as np

import rbfit

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (60, 1))
y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=60)
grid = np.linspace(0, 10, 600)[:, None]

figure, panels = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for ax, sigma in zip(panels, [0.05, 1.5, 15], strict=True):
    model = rbfit.RBFRegressor(kernel="gaussian", sigma=sigma, alpha=0.1, scale="none").fit(X, y)
    ax.plot(X, y, ".", color="grey")
    ax.plot(grid, model.predict(grid))
    ax.set(xlabel="x", ylabel="y", title=f"σ = {sigma}: {rbfit.diagnose(model, X, y).verdict}")
figure.savefig("widths.png", dpi=90)
