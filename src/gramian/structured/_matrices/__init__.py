"""The estimators whose X is one matrix: for rankings, measures and invariances."""

from gramian.structured._matrices._images import ImageTransform, image_transforms
from gramian.structured._matrices._invariant import InvariantSVC
from gramian.structured._matrices._multivariate import MultivariateSVC
from gramian.structured._matrices._ranking import RankingSVM
