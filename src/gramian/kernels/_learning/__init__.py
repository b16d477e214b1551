"""The continuous parameters of kernels: where to start them, and gradients for them."""

from gramian.kernels._learning._gradient import gradient, trace
from gramian.kernels._learning._traced import Fixed, Parameter, Traced
