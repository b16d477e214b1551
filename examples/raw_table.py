"""Predict rents from a table with text, dates, gaps and useless columns, as it comes."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from gramian import AutoKernelRegressor

rng, size = np.random.default_rng(0), 700
districts = {"centre": 30, "harbour": 24, "hills": 20, "suburb": 14}
flats = pd.DataFrame(
    {
        "area": rng.lognormal(4, 0.4, size),
        "district": rng.choice(list(districts), size),
        "floor": rng.integers(0, 9, size),
        "lift": rng.random(size) < 0.6,
        "listed": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, size), "D"),
        "photos": rng.poisson(8, size),
        "reference": [f"flat-{number}" for number in range(size)],
    }
)
stairs = np.where(~flats["lift"] & (flats["floor"] > 3), 0.8, 1.0)
inflation = 1.05 ** (flats["listed"].dt.year - 2020)
rent = flats["area"] * flats["district"].map(districts) * stairs * inflation
rent += rng.normal(0, 50, size)
flats.loc[rng.random(size) < 0.05, "floor"] = np.nan

X_train, X_test, y_train, y_test = train_test_split(flats, rent, random_state=0)
model = AutoKernelRegressor().fit(X_train, y_train)
print(f"R² on new flats: {model.score(X_test, y_test):.3f}\n")
for name, share in dict(model.feature_importances_).items():
    print(f"{name:10} {share:6.1%}")

unusual = X_test[:1].assign(district="island", area=None)
print(f"\nIn a new district, and of unknown area: {model.predict(unusual)[0]:.0f}")
