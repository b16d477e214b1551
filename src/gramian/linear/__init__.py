"""Linear SVMs by dual coordinate descent, in memory or from a stream."""

from gramian._base import publish
from gramian.linear._base import BaseLinear as BaseLinear
from gramian.linear._classification import LinearSVC
from gramian.linear._problem import Classes as Classes
from gramian.linear._problem import Description as Description
from gramian.linear._problem import Result as Result
from gramian.linear._problem import Settings as Settings
from gramian.linear._problem import fields as fields
from gramian.linear._problem import report as report
from gramian.linear._regression import LinearSVR
from gramian.linear._source import Source as Source
from gramian.linear._source import Spill as Spill
from gramian.linear._units import Moments as Moments
from gramian.linear._units import Standardised as Standardised
from gramian.linear._units import Units as Units

__all__ = ["LinearSVC", "LinearSVR"]
publish(__name__)
