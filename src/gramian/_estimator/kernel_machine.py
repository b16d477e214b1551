"""The base of every estimator that is a weighted sum of kernel functions."""

from typing import Any

from gramian._data import Samples, dense
from gramian._estimator.kernel_estimator import KernelEstimator
from gramian._gram import Encoding, Expansion
from gramian._runtime import Array


class KernelMachine(KernelEstimator):
    """Keeps support vectors, and a row of `dual_coef_` for each sum over them."""

    support_: Array
    support_vectors_: Samples
    dual_coef_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "support_" in self.__dict__

    def _support_attributes(self, samples: Samples, support: Array) -> dict[str, Any]:
        vectors = self._kept_samples(samples, support)
        return {"support_": support, "support_vectors_": vectors, "_derived": {}}

    def _encode_support(self) -> Encoding:
        return self._encode_kept(self.support_vectors_, self.support_)

    def _expansions(self, groups: list[slice]) -> list[Expansion]:
        """For each group of support vectors, its sums with the rows of `dual_coef_`."""
        if "expansions" not in self._derived:
            support, coefficients = self._encode_support(), dense(self.dual_coef_)
            self._derived["expansions"] = [
                Expansion(support.take(group), coefficients[:, group].T) for group in groups
            ]
        return self._derived["expansions"]
