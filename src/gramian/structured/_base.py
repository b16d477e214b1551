"""The base of the structured estimators: their common parameters and fitted attributes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from sklearn.utils import Tags

from gramian._base import NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, RANDOM_STATE, adopt, one_of
from gramian._estimator import Estimator, Monitor
from gramian._runtime import Array, Resources
from gramian._solvers.structured import Solution
from gramian.structured._training import Examples, Seed, fitted_fields, report, train


class BaseStructured(Estimator):
    """A subclass lists the parameters that it offers; the others keep the values below."""

    solver: str = "frank-wolfe"
    rescaling: str = "margin"
    surrogate: str = "hinge"
    cache_size: float
    random_state: Seed = 0

    coef_: Array
    objective_: float
    dual_objective_: float
    duality_gap_: float
    convergence_: dict[str, Array]
    n_iter_: int

    _constraints = {
        "C": [POSITIVE],
        "solver": [one_of("frank-wolfe", "cutting-plane", "subgradient")],
        "rescaling": [one_of("margin", "slack")],
        "surrogate": [one_of("hinge", "ramp")],
        "tol": [NON_NEGATIVE],
        "max_iter": [POSITIVE_COUNT],
        "cache_size": [POSITIVE],
        "random_state": RANDOM_STATE,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _slack_obstacle(self) -> str | None:
        """Why the oracle can't rescale slacks, or None if it can."""
        return f"{type(self).__name__} has no exact inference for it"

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.rescaling != "slack":
            return
        ramp = "the ramp, max(f + Δ) − max f, rescales the margin"
        if obstacle := ramp if self.surrogate == "ramp" else self._slack_obstacle():
            raise ValueError(
                f'rescaling="slack" is not available: {obstacle}. Use rescaling="margin".'
            )

    def _resources(self) -> Resources:
        # The solvers are serial. A feature map has threads of its own.
        return Resources.of(1, self.cache_size)

    def _learn(
        self,
        examples: Examples,
        resources: Resources,
        given: tuple[object, object, object],
        train: Callable[[Examples, Resources, Monitor[Solution]], Solution] = train,
    ) -> Self:
        """The steps after `prepare`. Callbacks see the X, y and sample_weight that were `given`."""
        fields = partial(fitted_fields, examples.layout)
        monitor = self._monitor(*given, None, fields)
        solution = train(examples, resources, monitor)
        report(examples.settings, solution)
        adopt(self, fields(solution))
        monitor.finish()
        return self


def check_same_columns(names: Sequence[object], known: Sequence[object] | None) -> None:
    if known is not None and names != known:
        raise ValueError(
            f"X has a data frame with the columns {names}, where {known} are expected. "
            "All must have the same names in the same order, as in fit."
        )
