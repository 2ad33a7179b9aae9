import matplotlib.pyplot as plt
import numpy as np

import rbfit

rng = np.random.default_rng(0)
X = rng.uniform(-4, 4, (80, 1))
y = np.sin(1.5 * X[:, 0]) + 0.2 * rng.normal(size=80)
grid = np.linspace(-12, 12, 600)[:, None]

figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
ax.plot(X, y, ".", color="grey")
for kernel in ("gaussian", "polynomial"):
    ax.plot(grid, rbfit.RBFRegressor(kernel=kernel).fit(X, y).predict(grid), label=kernel)
ax.set(xlabel="x", ylabel="y", ylim=(-4, 4))
ax.legend()
figure.savefig("outside.png", dpi=90)
