"""The continuous parameters of kernels: where to start them, and gradients for them."""

from gramian.kernels._learning._traced import Fixed
from gramian.kernels._learning._traced import Parameter
from gramian.kernels._learning._traced import Traced
from gramian.kernels._learning._gradient import gradient
from gramian.kernels._learning._gradient import trace
