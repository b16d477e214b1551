"""Rational kernels."""

from gramian._base import BOOLEAN
from gramian._data import Samples
from gramian._gram import Encoding
from gramian._runtime import Resources
from gramian.kernels._automata import Automaton, Machine, Transduced, Transducer, chain
from gramian.kernels._strings import SequenceKernel, parse, plain_of, symbols_of


class Rational(SequenceKernel):
    """k(x, y) = Σ_z T(x, z) T(y, z), the kernel T∘T⁻¹ of a weighted transducer (Cortes et al.).

    Samples are plain sequences or automata. For an automaton, T(x, z) is Σ_p w(p) T(p, z) over its
    paths. Each sample is composed with T once. If it has few outputs z, they are listed, and
    compared as `Spectrum`'s features are. Otherwise a pair takes time in proportion to the product
    of the two compositions' sizes, even if the outputs are infinitely many. A sample for which the
    sum diverges is refused.

    Parameters
    ----------
    transducer : Transducer
        For one in a file, use ``io.read_fst(path, transducer=True)``.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import Rational, Transducer
    >>> Rational(Transducer.gappy(2, 0.5), normalize=False)(["cat"], ["car", "cut", "dog"])
    array([[0.0625  , 0.015625, 0.      ]])
    """

    _takes_automata = True
    _constraints = {"transducer": [Transducer], "normalize": [BOOLEAN]}

    def __init__(self, transducer: Transducer, *, normalize: bool = True) -> None:
        self.transducer = transducer
        self.normalize = normalize

    def _validate_params(self) -> None:
        if isinstance(self.transducer, Automaton):
            raise ValueError(
                "Rational needs an instance of 'Transducer', but got an Automaton, which has no "
                "input side. read_fst(path, transducer=True) keeps both sides of a file."
            )
        super()._validate_params()

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        plain = parse(plain_of(X))

        def acceptor(i: int) -> Machine:
            if isinstance(X[i], Automaton):
                return _keyed(X[i])
            return chain(plain.items[plain.offsets[i] : plain.offsets[i + 1]])

        sizes = [sample.n_arcs if isinstance(sample, Automaton) else len(sample) for sample in X]
        transducer = _keyed(self.transducer)
        return Transduced.of(self, sizes, acceptor, transducer, bool(self.normalize), resources)


def _keyed(given: Automaton | Transducer) -> Machine:
    return given.machine().with_keys(symbols_of(given.symbols))
