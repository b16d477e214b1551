"""What the estimators share: their kernel, their inputs, and how a fit is run."""

from gramian._estimator.monitor import Callbacks
from gramian._estimator.monitor import Estimator
from gramian._estimator.formula import Formula
from gramian._estimator.inputs import Inputs
from gramian._estimator.kernel_choice import KernelLike
from gramian._estimator.kernel_model import KernelModel
from gramian._estimator.monitor import Monitor
from gramian._estimator.kernel_choice import NAMED
from gramian._estimator.inputs import Support
from gramian._estimator.inputs import TrainingSet
from gramian._estimator.targets import check_labels
from gramian._estimator.targets import check_targets
from gramian._estimator.targets import check_two_classes
from gramian._estimator.targets import check_weights
from gramian._estimator.kernel_choice import choose_kernel
from gramian._estimator.inputs import column_fields
from gramian._estimator.inputs import encode
from gramian._estimator.monitor import fitting
from gramian._estimator.inputs import has_columns
from gramian._estimator.kernel_choice import is_precomputed
from gramian._estimator.kernel_choice import kernel_defaults
from gramian._estimator.targets import require_y
from gramian._estimator.inputs import validated
from gramian._estimator.kernel_choice import warn_beside_function
from gramian._estimator.targets import weigh_classes
