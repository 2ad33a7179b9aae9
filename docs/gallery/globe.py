import warnings

import matplotlib.pyplot as plt
import numpy as np

import rbfit

rng = np.random.default_rng(0)
lon, lat = rng.uniform(-180, 100, 150), np.degrees(np.arcsin(rng.uniform(-1, 1, 150)))
waves = np.sin(np.radians(2 * lon + 3 * lat)) * np.cos(np.radians(lat)) ** 2
warmth = 30 * np.cos(np.radians(lat)) - 5 + 6 * waves + rng.normal(0, 1.5, 150)
model = rbfit.RBFRegressor(coordinates=("lon", "lat")).fit({"lon": lon, "lat": lat}, warmth)

east, north = np.meshgrid(np.linspace(-180, 180, 90), np.linspace(-90, 90, 45))
grid = {"lon": east.ravel(), "lat": north.ravel()}
with warnings.catch_warnings(action="ignore", category=rbfit.RBFitWarning):  # the poles are far out
    values, deviations = model.predict(grid, return_std=True)
    maps = {"prediction": values, "deviation": deviations, "one draw": model.sample_y(grid)}

figure = plt.figure(figsize=(10, 2.5), layout="constrained")
for place, (title, heights) in enumerate(maps.items(), start=1):
    ax = figure.add_subplot(1, 3, place, projection="mollweide")
    ax.set(title=title, xticks=[], yticks=[])
    colours = "Oranges" if title == "deviation" else "viridis"
    filled = ax.contourf(*np.radians([east, north]), heights.reshape(east.shape), 14, cmap=colours)
    ax.plot(*np.radians([lon, lat]), ".", color="black", markersize=2)
    figure.colorbar(filled, orientation="horizontal", shrink=0.7)
figure.savefig("globe.png", dpi=90)
