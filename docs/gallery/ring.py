import matplotlib.pyplot as plt
from sklearn.datasets import make_circles
from sklearn.inspection import DecisionBoundaryDisplay

import rbfit

X, y = make_circles(300, noise=0.1, factor=0.3, random_state=0)
X_test, y_test = make_circles(1000, noise=0.1, factor=0.3, random_state=1)

figure, panels = plt.subplots(1, 4, figsize=(11, 3), layout="constrained")
for ax, kernel in zip(panels, ["linear", "polynomial", "box", "gaussian"], strict=True):
    model = rbfit.RBFClassifier(kernel=kernel).fit(X, y)
    DecisionBoundaryDisplay.from_estimator(
        model, X, response_method="predict", eps=0.2, ax=ax, cmap="coolwarm", alpha=0.3
    )
    ax.scatter(*X.T, c=y, s=6, cmap="coolwarm")
    wrong = rbfit.evaluate(model, X_test, y_test).error
    ax.set(xlabel="x₁", ylabel="x₂", title=f"{kernel}: {wrong:.1%} wrong")
figure.savefig("ring.png", dpi=90)
