"""Kernel ridge regression to and from scikit-learn."""

from copy import copy, deepcopy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import kernel_ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gramian._arrays import weighted_sums
from gramian._base import is_fitted
from gramian._data import as_vectors
from gramian._estimator import choose_kernel, is_precomputed, kernel_defaults
from gramian.approximation import KernelRidge, assemble_ridge
from gramian.export._machines import lacks_kernel
from gramian.export._names import named
from gramian.export._shared import Trial, columns_of, parameters_for, plain_rows, probes_among
from gramian.kernels import Kernel, Pairwise


def _unnamed(model: Any) -> Any:
    """A shallow copy that takes arrays with no warning."""
    vars(model := copy(model)).pop("feature_names_in_", None)
    return model


def _steadier(plain: Any) -> Any:
    """The same function in a form that scikit-learn's arithmetic suits on data far from 0."""
    other, samples, duals = copy(plain), plain.X_fit_, plain.dual_coef_
    if plain.kernel == "linear":
        other.X_fit_ = plain_rows(weighted_sums(duals.reshape(len(duals), -1), samples))
        other.dual_coef_ = np.ones(1) if duals.ndim == 1 else np.eye(duals.shape[1])
        return other
    if plain.kernel != "rbf" or sp.issparse(samples):
        return None
    # It expands ‖x − y‖² into norms and a product, which is accurate only near 0.
    centre = StandardScaler(with_std=False).fit(np.median(samples, axis=0, keepdims=True))
    other.X_fit_ = centre.transform(samples)
    return make_pipeline(centre.set_output(transform="default"), other)


def ridge_to_sklearn(model: KernelRidge) -> Any:
    kernel: Any = model.kernel_ if is_fitted(model) else choose_kernel(model)
    parameters = parameters_for(kernel_ridge.KernelRidge, model) | {"kernel_params": None}
    if found := named(kernel):
        parameters |= {"kernel": found.name, **found.arguments}
        if found.factor not in (0, 1):
            parameters["alpha"] = (np.asarray(model.alpha) / found.factor).tolist()
    elif isinstance(kernel, Kernel) and type(kernel) is not Pairwise:
        raise lacks_kernel(kernel)
    else:
        parameters["kernel"] = deepcopy(kernel.function if type(kernel) is Pairwise else kernel)
    if isinstance(parameters["gamma"], str):
        parameters["gamma"] = None
    target = kernel_ridge.KernelRidge(**parameters)
    if not is_fitted(model):
        return target
    target.dual_coef_ = model.dual_coef_ * (found.factor if found else 1.0)
    if is_precomputed(kernel):
        # It multiplies by whole rows, and looks only at the shape of its training matrix.
        size, duals = model.n_features_in_, target.dual_coef_
        target.X_fit_, target.dual_coef_ = (
            sp.csr_array((size, size)),
            np.zeros((size, *duals.shape[1:])),
        )
        target.dual_coef_[model.support_] = duals
    else:
        try:
            target.X_fit_ = plain_rows(as_vectors(model.X_fit_))
        except (TypeError, ValueError) as error:
            raise ValueError("scikit-learn's KernelRidge takes only tables of numbers.") from error
        target.n_features_in_ = target.X_fit_.shape[1]
        if found:
            X, plain = probes_among(target.X_fit_), target
            trial = Trial(_unnamed(model).predict(X), lambda other: other.predict(X))
            target = trial.settle("scikit-learn", plain, lambda: _steadier(plain))
    vars(getattr(target, "named_steps", {}).get("standardscaler", target)).update(columns_of(model))
    return target


def ridge_from_sklearn(model: Any) -> KernelRidge:
    parameters = parameters_for(KernelRidge, model)
    # Leave out what scikit-learn ignores, and ours would use or warn of.
    unused = ("gamma", "degree", "coef0") if callable(model.kernel) else ("kernel_params",)
    parameters.update((name, kernel_defaults(KernelRidge)[name]) for name in unused)
    target = KernelRidge(**parameters)
    if not hasattr(model, "dual_coef_"):
        return target
    kernel = choose_kernel(target)
    samples = np.empty((0, 0)) if is_precomputed(kernel) else plain_rows(model.X_fit_)
    kernel = kernel.resolve(samples) if isinstance(kernel, Kernel) else kernel
    duals = np.array(model.dual_coef_, np.float64, order="C")
    assemble_ridge(target, kernel, samples, duals, columns_of(model))
    if not (callable(model.kernel) or is_precomputed(kernel)):
        X = probes_among(samples)
        trial = Trial(_unnamed(model).predict(X), lambda ours: _unnamed(ours).predict(X))
        trial.settle("scikit-learn", target)
    return target
