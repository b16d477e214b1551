"""Linear support vector regression."""

from sklearn.base import RegressorMixin

from gramian._base import NON_NEGATIVE, one_of
from gramian._runtime import Array
from gramian.linear._base import BaseLinear
from gramian.linear._problem import Seed


class LinearSVR(RegressorMixin, BaseLinear):
    """Linear support vector regression, from memory or from files larger than memory.

    It minimises R(w) + C Σ_i max(0, ``abs(y_i − ⟨w, x_i⟩ − b)`` − ε), or the same with squared
    terms, by the solvers of `LinearSVC`. The intercept b is not penalised, so shifting the targets
    or the features changes nothing else.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size are free.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive", default="epsilon_insensitive"
    intercept_scaling : float, default=1.0
        Accepted as in scikit-learn. It has no effect on a free intercept, and warns if it is set.

    Notes
    -----
    The other parameters and the attributes are those of `LinearSVC`, without those about classes.
    `coef_` has the shape (n_features,).

    Examples
    --------
    >>> from gramian import LinearSVR
    >>> LinearSVR(C=100).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[4]]).round(1)
    array([9.])
    """

    _constraints = {
        "loss": [one_of("epsilon_insensitive", "squared_epsilon_insensitive")],
        "epsilon": [NON_NEGATIVE],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
        penalty: str = "l2",
        l1_ratio: float = 0.5,
        warm_start: bool = False,
        cache_size: float = 200,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.warm_start = warm_start
        self.cache_size = cache_size

    def predict(self, X: object) -> Array:
        """Return the predictions for samples, or for the lines of svmlight files."""
        return self._scores(X).ravel()
