"""What kernels and estimators have in common as scikit-learn objects."""

from gramian._base import saved
from gramian._base.extras import require
from gramian._base.frames import (
    Frame,
    is_frame,
    object_columns,
    put_together,
    standard,
    take_apart,
    with_objects,
    wrapped,
)
from gramian._base.names import Published, publish
from gramian._base.params import (
    ARRAY_LIKE,
    BOOLEAN,
    CALLABLE,
    COUNT,
    FRACTION,
    GAMMA,
    N_JOBS,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_COUNT,
    RANDOM_STATE,
    REAL,
    SPLITTING,
    VERBOSE,
    Choices,
    Constraints,
    InvalidParameterError,
    check_parameters,
    constraints_of,
    interval,
    one_of,
)
from gramian._base.saved import (
    FORMAT_VERSION,
    Fields,
    Saved,
    adopt,
    as_fitted_in,
    derived,
    fields_of,
    is_fitted,
    validate,
)
from gramian._base.warning import warn
