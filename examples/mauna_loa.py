"""Forecasting ten years of carbon dioxide at Mauna Loa, with a kernel that learns its parameters.

It reads NOAA's monthly means from $GRAMIAN_DATA/mauna_loa, and without them makes up a like series.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from gramian import KernelGPRegressor
from gramian.kernels import RBF, Periodic, RationalQuadratic, Sum

path = Path(os.environ.get("GRAMIAN_DATA", ""), "mauna_loa", "co2-mm-mlo.csv")
if path.is_file():
    years, ppm = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
else:
    print("There is no data folder, so the series is generated.")
    years = np.arange(1985, 2020, 1 / 12)
    ppm = 315 + 0.8 * (years - 1958) + 0.012 * (years - 1958) ** 2 + 3 * np.sin(2 * np.pi * years)
    ppm += np.random.default_rng(0).normal(0, 0.3, len(years))
past, future = years < 2010, (years >= 2010) & (years < 2020)

# The factors let the terms' heights be learned. Without the last two terms, the trend would have to
# follow every wiggle, and so could not reach far.
kernel = Sum(
    [
        ("trend", 2500.0 * RBF(2e-4)),
        ("seasons", 4.0 * (RBF(5e-5) * Periodic(1.0))),
        ("years", 0.25 * RationalQuadratic()),
        ("months", 0.01 * RBF(50.0)),
    ]
)
model = KernelGPRegressor(kernel, optimize=True, random_state=0).fit(years[past, None], ppm[past])
mean, std = model.predict(years[future, None], return_std=True, include_noise=True)

learned = model.kernel_.get_params()
print(f"The period is {learned['seasons__kernel__periodic__period']:.4f} years.")
print(f"RMSE on 2010-19: {np.sqrt(np.mean((mean - ppm[future]) ** 2)):.2f} ppm")

figure, axes = plt.subplots(figsize=(9, 4), layout="constrained")
shown = (years >= 1995) & (years < 2020)
axes.plot(years[shown], ppm[shown], "k.", markersize=3, label="measured")
axes.plot(years[future], mean, label="forecast from before 2010")
axes.fill_between(years[future], mean - 1.96 * std, mean + 1.96 * std, alpha=0.3, label="95%")
axes.set(xlabel="year", ylabel="CO₂, ppm", title="Mauna Loa" if path.is_file() else "Generated")
axes.legend()
figure.savefig("mauna_loa.png", dpi=110)
