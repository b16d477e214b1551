"""The steps of `KernelGPRegressor`'s fit."""

from gramian.approximation._process._preparing import Settings
from gramian.approximation._process._preparing import Units
from gramian.approximation._process._training import posterior_fields
from gramian.approximation._process._preparing import prepare
from gramian.approximation._process._training import train
