"""What the estimators share: their kernel, their inputs, and how a fit is run."""

from gramian._estimator.formula import Formula
from gramian._estimator.inputs import (
    Inputs,
    Support,
    TrainingSet,
    column_fields,
    encode,
    has_columns,
    validated,
)
from gramian._estimator.kernel_choice import (
    NAMED,
    KernelLike,
    choose_kernel,
    is_precomputed,
    kernel_defaults,
    warn_beside_function,
)
from gramian._estimator.kernel_model import Kept, KernelModel
from gramian._estimator.known_columns import KnownColumns, widened
from gramian._estimator.monitor import Callbacks, Estimator, Monitor, fitting
from gramian._estimator.targets import (
    check_labels,
    check_targets,
    check_two_classes,
    check_weights,
    require_y,
    weigh_classes,
)
