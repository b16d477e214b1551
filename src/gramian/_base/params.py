"""Parameter constraints. This is the one place that imports scikit-learn's private ones."""

from numbers import Integral, Real

from sklearn.utils._param_validation import Interval, Options, RealNotInt, StrOptions

__all__ = ["Interval", "Options", "RealNotInt", "StrOptions"]

REAL = Interval(Real, None, None, closed="neither")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
COUNT = Interval(Integral, 0, None, closed="left")
POSITIVE_COUNT = Interval(Integral, 1, None, closed="left")

GAMMA = [StrOptions({"scale", "auto"}), NON_NEGATIVE]
N_JOBS = [None, POSITIVE_COUNT, Interval(Integral, None, -1, closed="right")]
