import matplotlib.pyplot as plt
import numpy as np

import rbfit

figure, (costs, plane) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
margin = np.linspace(-2, 3, 501)
LOSSES = {
    "squared": (1 - margin) ** 2,
    "logistic": np.log1p(np.exp(-margin)),
    "hinge": np.maximum(0, 1 - margin),
    "perceptron": np.maximum(0, -margin),
}

rng = np.random.default_rng(0)
centres = np.repeat([[-1.5, 0], [1.5, 0], [14, -6]], [40, 40, 20], axis=0)
X, y = centres + rng.normal(size=(100, 2)) * [0.5, 1.5], centres[:, 0] > 0
plane.scatter(*X.T, c=y, s=8, cmap="coolwarm")
heights = np.array([-9, 5])
for loss, cost in LOSSES.items():
    costs.plot(margin, cost, label=loss)
    model = rbfit.RBFClassifier(kernel="linear", loss=loss).fit(X, y)
    across, up = model.coef_[0]
    plane.plot(-(model.intercept_ + up * heights) / across, heights)
costs.plot(margin, margin <= 0, "k--", label="0-1")
costs.set(xlabel="margin, y·f(x)", ylabel="loss", ylim=(-0.1, 3))
costs.legend()
plane.set(xlabel="x₁", ylabel="x₂", xlim=(-5, 16))
figure.savefig("losses.png", dpi=90)
