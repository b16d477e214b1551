"""Running a fit: all or nothing, and reported to scikit-learn's callbacks."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn import get_config
from sklearn.callback import with_callbacks

Method = TypeVar("Method", bound=Callable[..., Any])
Attributes = Callable[[], dict[str, Any]]


def atomic_fit(method: Method) -> Method:
    """Validate the parameters, and put the estimator back as it was if the fit doesn't finish.

    The fit must replace attributes rather than change them in place.
    """
    managed = with_callbacks(method)

    @functools.wraps(method)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not get_config()["skip_parameter_validation"]:
            self._validate_params()
        before = dict(self.__dict__)
        try:
            # `reduce_set` and `distributed.fit` leave these, and they say nothing of a new fit.
            for name in ("reduction_error_", "communication_"):
                self.__dict__.pop(name, None)
            return managed(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, fit)


class Tasks:
    """A fit and its steps, as callbacks see them. Call the methods from the fitting thread.

    `attributes` gives the fitted attributes as they stand, and is called only if a callback asks
    for the fitted estimator.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, n_steps: int | None):
        self.watched = bool(getattr(estimator, "_skl_callbacks", None))
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._root = estimator._init_callback_context(max_subtasks=n_steps)
        self._root.call_on_fit_task_begin(**self._arguments)

    def step(self, name: str, attributes: Attributes) -> bool:
        """Report a step that has been taken, and return whether a callback asks to stop."""
        if not self.watched:
            return False
        context = self._root.subcontext(task_name=name)
        context.call_on_fit_task_begin(**self._arguments)
        return context.call_on_fit_task_end(**self._arguments, reconstruction_attributes=attributes)

    def finish(self) -> None:
        self._root.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})
