"""A small raw table."""

import numpy as np
import pandas as pd

from gramian import AutoKernelRegressor


def flats(size, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.lognormal(4, 0.6, size),
            "town": rng.choice(["Oslo", "Bergen", "Bodø", None], size),
            "lift": rng.random(size) < 0.5,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, size), "D"),
            "junk": rng.standard_cauchy(size),
            "country": "Norway",
            "id": [f"flat {seed}-{number}" for number in range(size)],
        }
    )
    y = 2 * np.log(frame["area"]) + 2 * (frame["town"] == "Oslo") + frame["lift"]
    y += frame["sold"].dt.day_of_week >= 5
    frame.loc[rng.random(size) < 0.1, ["junk", "sold"]] = None
    return frame, y.to_numpy() + 0.1 * rng.normal(size=size)


(X, Y), (X_TEST, Y_TEST) = flats(60), flats(100, 1)


def fitted(X, y=Y, **options):
    return AutoKernelRegressor().fit(X, y, **options)
