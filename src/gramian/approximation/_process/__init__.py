"""The steps of `KernelGPRegressor`'s fit."""

from gramian.approximation._process._preparing import Settings, Units, prepare
from gramian.approximation._process._training import posterior_fields, train
