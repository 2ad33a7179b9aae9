import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rbfit

rng = np.random.default_rng(0)
days = pd.date_range("2023-01-01", "2023-12-31")
rows = pd.DataFrame({"day": days.repeat(2), "shop": np.tile(["north", "south"], len(days))})
walks = 0.01 * rng.normal(size=(len(days), 2)).cumsum(axis=0) + 0.04 * rng.normal(size=(365, 2))
effects = 0.25 * (rows["day"].dt.day_of_week >= 5) + 0.4 * (rows["day"].dt.day == 1)
rows["sales"] = np.exp(np.tile([4, 4.9], len(days)) + rows.index / 1500 + effects + walks.ravel())

is_past = rows["day"] < "2023-10-20"
model = rbfit.RBFRegressor().fit(rows[is_past], "sales")

figure, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
ax.plot(rows["day"], rows["sales"], ".", color="grey", markersize=3)
for shop, later in rows[~is_past].groupby("shop"):
    ax.plot(later["day"], model.predict(later), linewidth=1, label=shop)
    ax.fill_between(later["day"], *model.predict_interval(later).T, alpha=0.25)
ax.set(ylabel="sales")
ax.legend()
figure.savefig("forecast.png", dpi=90)
