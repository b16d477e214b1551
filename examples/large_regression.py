"""Kernel regression on 200,000 samples, whose Gram matrix would take 320 GB."""

import numpy as np
from sklearn.datasets import make_friedman1

from gramian import KernelGPRegressor, KernelRidge, PivotedCholesky
from gramian.kernels import RBF

X, y = make_friedman1(210_000, 5, noise=1.0, random_state=0)
X, X_test, y, y_test = X[:200_000], X[200_000:], y[:200_000], y[200_000:]


def error(predictions):
    return np.sqrt(np.mean((predictions - y_test) ** 2))


# A sample is enough to choose the kernel, by its marginal likelihood.
fits = [
    KernelGPRegressor(RBF(gamma), n_centers=500, random_state=0).fit(X[:5000], y[:5000])
    for gamma in (0.03, 0.1, 0.3, 1.0, 3.0)
]
process = max(fits, key=KernelGPRegressor.log_marginal_likelihood)
print(f"{process.kernel_} is the likeliest, with a noise variance of {process.noise_:.2f}")
print(f"Error from 5,000 samples: {error(process.predict(X_test)):.4f} (the noise alone gives 1)")

# It also shows how many centres that kernel needs.
probe = PivotedCholesky(process.kernel_, n_components=2000, tol=1e-8, random_state=0)
rank = probe.fit(X[:5000]).n_components_

alpha = process.noise_ / process.scale_
model = KernelRidge(alpha, kernel=process.kernel_, n_centers=rank, random_state=0)
# Ridge regression has no intercept, so it gets the mean that the process has learned.
model.fit(X, y - process.mean_)
predictions = model.predict(X_test) + process.mean_
print(f"Error from all of them, on {rank} centres: {error(predictions):.4f}")
