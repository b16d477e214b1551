"""Following a fit from outside, as scikit-learn's callbacks do."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from sklearn import get_config
from sklearn.callback import CallbackContext, CallbackSupportMixin, with_callbacks

from gramian._base import Fields, Saved, is_fitted
from gramian._data import check_row_order

_BY_ROW = ("X", "y", "sample_weight", "qid")

Method = TypeVar("Method", bound=Callable[..., Any])
Solution = TypeVar("Solution")


def fitting(method: Method) -> Method:
    """Check the parameters and the rows' order before a fit, and close its callbacks after it."""
    managed = with_callbacks(method)

    @functools.wraps(method)
    def fit(self: Saved, *args: object, **kwargs: object) -> object:
        if not get_config()["skip_parameter_validation"]:
            self._validate_params()
        X, *others = *args, *(kwargs[name] for name in _BY_ROW if name in kwargs), None
        check_row_order(X, others)
        return managed(self, *args, **kwargs)

    return cast(Method, fit)


class Monitor(Generic[Solution]):
    """What `train` reports its steps to, from the calling thread. This one doesn't look."""

    watched = False
    """Whether steps are wanted. If not, they may be taken in any order, and side by side."""

    def step(self, name: str, solution: Callable[[], Solution]) -> bool:
        """Report a step, with the solution so far on demand, and return whether to stop."""
        return False


class Callbacks(Monitor[Solution]):
    """Passes the steps on to an estimator's callbacks, which see a fitted copy of it."""

    def __init__(
        self,
        root: CallbackContext,
        arguments: dict[str, object],
        fields: Callable[[Solution], Fields],
        watched: bool,
    ) -> None:
        self.root, self.arguments, self.fields, self.watched = root, arguments, fields, watched
        root.call_on_fit_task_begin(**arguments)

    def step(self, name: str, solution: Callable[[], Solution]) -> bool:
        if not self.watched:
            return False
        context = self.root.subcontext(task_name=name)
        context.call_on_fit_task_begin(**self.arguments)
        return context.call_on_fit_task_end(
            **self.arguments, reconstruction_attributes=lambda: dict(self.fields(solution()))
        )

    def finish(self) -> None:
        """Call this once the estimator has adopted its solution."""
        self.root.call_on_fit_task_end(**self.arguments, reconstruction_attributes={})


class Estimator(CallbackSupportMixin, Saved):
    """A model that is fitted in three steps, of which only the last touches it.

    `prepare` validates and encodes, `train` solves, and `adopt` sets every field at once.
    """

    def __sklearn_is_fitted__(self) -> bool:
        return is_fitted(self)

    def _monitor(
        self,
        X: object,
        y: object,
        sample_weight: object,
        n_steps: int | None,
        fields: Callable[[Solution], Fields],
    ) -> Callbacks[Solution]:
        """Start reporting a fit of `n_steps`, if that is known, in a method marked `fitting`."""
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        return Callbacks(
            self._init_callback_context(max_subtasks=n_steps),
            {"estimator": self, "X": X, "y": y, "metadata": metadata},
            fields,
            bool(getattr(self, "_skl_callbacks", None)),
        )
