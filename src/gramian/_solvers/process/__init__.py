"""Gaussian processes: learning their parameters, and their posterior for many samples."""

from gramian._solvers.process.ascent import Climb, ascend
from gramian._solvers.process.iterative import LEAST_NOISE, Solved, solve
from gramian._solvers.process.kriging import Errors, Kriging, fast_sums
from gramian._solvers.process.learning import Learned, Range, Start, Task, learn
from gramian._solvers.process.likelihood import Block, Model, NotDefiniteError, Tape, likelihood
