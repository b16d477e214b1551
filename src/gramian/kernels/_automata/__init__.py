"""Weighted automata and transducers, and sums over their paths. Symbols are opaque here."""

from gramian.kernels._automata._automaton import Automaton, Transducer
from gramian.kernels._automata._machine import Machine, chain
from gramian.kernels._automata._pairs import Transduced
from gramian.kernels._automata._sums import DivergenceError
from gramian.kernels._automata._tasks import for_each
from gramian.kernels._automata._walk import as_floats
