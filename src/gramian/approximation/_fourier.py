"""Random Fourier features."""

from typing import Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from gramian._arrays import cos_sin, simd
from gramian._base import BOOLEAN, POSITIVE_COUNT, Fields, derived
from gramian._data import Samples, as_vectors
from gramian._estimator import Callbacks, Inputs, KernelLike, choose_kernel, fitting
from gramian._gram import check_same_width, empty_features
from gramian._linalg import MULTIPLY_ADD_COST, RightFactor
from gramian._runtime import Array, Resources
from gramian.approximation import _spectra
from gramian.approximation._base import Transformer, output_dtype
from gramian.approximation._steps import Seed
from gramian.kernels import Kernel

_TILE_ENTRIES = 1 << 16
# In nanoseconds: a cosine and a sine, and a multiply-add of SciPy's sparse product.
_WAVE_COST = 2.0
_SPARSE_COST = 0.3
# Up to so many turns, float32 keeps an angle to about 1e-5.
_SINGLE_TURNS = 32


class RandomFourierFeatures(Transformer):
    """Features z(x) with E ⟨z(x), z(y)⟩ = k(x, y), for a translation-invariant kernel.

    Each frequency w, drawn from the kernel's spectrum, gives cos⟨w, x⟩ and sin⟨w, x⟩, times
    √(2 k(x, x) / m). With m features the error falls as 1 / √m, and a sample costs
    m n_features / 2 multiply-adds. The data sets only n_features and `gamma="scale"`.

    Parameters
    ----------
    kernel : "rbf", "laplacian" or Kernel, default="rbf"
        `RBF`, `Laplacian`, `Matern`, `RationalQuadratic`, `Periodic`, `BSpline`, `Sinc`, or sums,
        products and multiples of them. Any other kernel needs a `spectrum`, as a method or as the
        parameter of `Stationary`.
    n_components : int, default=100
        The number of features: first the cosines, then the sines. If it is odd, the last cosine
        has a random phase in place of a sine.
    orthogonal : bool, default=False
        Draw frequencies at right angles to one another, which lowers the variance. The kernel
        must depend on the Euclidean distance alone.
    gamma, n_jobs
        As in `SVC`.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    frequencies_ : ndarray of shape (ceil(n_components / 2), n_features)
    kernel_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from gramian import RandomFourierFeatures
    >>> from gramian.kernels import Matern
    >>> X = [[0.0, 0.0], [1.0, 0.0]]
    >>> Z = RandomFourierFeatures(Matern(), n_components=20_000, random_state=0).fit_transform(X)
    >>> bool(abs(Z @ Z.T - Matern()(X)).max() < 0.02)
    True
    """

    kernel_: Kernel
    frequencies_: Array
    _last_turn: float
    _amplitude: float

    _constraints = {"n_components": [POSITIVE_COUNT], "orthogonal": [BOOLEAN]}

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        n_components: int = 100,
        orthogonal: bool = False,
        gamma: float | str = "scale",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.n_components = n_components
        self.orthogonal = orthogonal
        self.gamma = gamma
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: object = None) -> Self:
        """Draw the frequencies. X is dense or sparse vectors."""
        kernel = choose_kernel(self)
        if not isinstance(kernel, Kernel) or kernel.sample_kind == "objects":
            raise ValueError(
                "Random Fourier features need a translation-invariant kernel on vectors, with a "
                f"spectrum. For kernel={self.kernel!r}, use Nystroem or PivotedCholesky."
            )
        inputs = Inputs.read(kernel, X, type(self).__name__)
        vectors = as_vectors(inputs.samples)
        kernel = cast(Kernel, inputs.kernel).resolve_on(vectors, None)
        monitor: Callbacks[Fields] = self._monitor(X, y, None, 0, dict)
        rng = check_random_state(self.random_state)
        waves = _draw_waves(kernel, vectors.shape[1], self.n_components, self.orthogonal, rng)
        self._adopt({**inputs.columns, **waves})
        monitor.finish()
        return self

    def waves(self) -> tuple[float, float]:
        # The amplitude, and the last wave's phase in turns, for code that writes them elsewhere.
        return self._amplitude, self._last_turn

    def _turns(self, sparse: bool, dtype: type) -> Array | RightFactor:
        """The frequencies in whole turns, as padded columns, laid out for a product."""
        if (key := f"turns {sparse} {dtype.__name__}") not in self._derived:
            size, n_features = self.frequencies_.shape
            columns: Array = np.zeros((n_features, simd.padded(size)), dtype)
            limit = np.sqrt(np.finfo(dtype).max)
            columns[:, :size] = np.clip(self.frequencies_.T / (2 * np.pi), -limit, limit)
            self._derived[key] = columns if sparse else RightFactor(columns, dtype)
        return self._derived[key]

    @derived
    def _typical_turns(self) -> float:
        return float(np.median(np.linalg.norm(self.frequencies_, axis=1)) / (2 * np.pi))

    def _suits_single(self, vectors: Samples) -> bool:
        """Whether the samples are near enough to 0 for their angles to be computed in float32."""
        values = vectors.data if sp.issparse(vectors) else vectors
        reach = max(values.max(initial=0), -values.min(initial=0))
        return bool(reach * self._typical_turns() <= _SINGLE_TURNS)

    def transform(self, X: object) -> Array:
        """Return the features: float32 for float32 input, and otherwise float64."""
        vectors, dtype = self._test_samples(X), output_dtype(X)
        if self.kernel_.sample_kind != "vectors":
            vectors = as_vectors(vectors)
            check_same_width(vectors.shape[1], self.n_features_in_)
        (n_samples, n_features), size = vectors.shape, len(self.frequencies_)
        resources = Resources.of(self.n_jobs)
        out = empty_features(n_samples, self._n_features_out, resources, dtype)
        if dtype is np.float32 and not self._suits_single(vectors):
            dtype = np.float64
        sparse = sp.issparse(vectors)
        factor, width = self._turns(sparse, dtype), simd.padded(size)
        step = max(_TILE_ENTRIES // (width * 48), 1) * 48

        def task(part: slice) -> None:
            space = np.empty((min(step, part.stop - part.start), width), dtype)
            for start in range(part.start, part.stop, step):
                some = slice(start, min(start + step, part.stop))
                if isinstance(factor, RightFactor):
                    factor.multiply(vectors[some], turns := space[: some.stop - start])
                else:
                    turns = np.ascontiguousarray(vectors[some].astype(dtype) @ factor)
                if self._last_turn:
                    turns[:, size - 1] += self._last_turn
                if turns.dtype != out.dtype:
                    turns = (turns - np.rint(turns)).astype(out.dtype)
                cos_sin(turns, size, self._amplitude, out[some])

        cost = _SPARSE_COST * vectors.nnz / n_samples if sparse else MULTIPLY_ADD_COST * n_features
        resources.split(task, n_samples, size, _WAVE_COST + cost)
        return out


def _draw_waves(
    kernel: Kernel, n_features: int, size: int, orthogonal: bool, rng: np.random.RandomState
) -> Fields:
    frequencies = _spectra.draw(kernel, (size + 1) // 2, n_features, rng)
    if orthogonal:
        frequencies = _spectra.orthogonalise(kernel, frequencies, rng)
    return {
        "kernel_": kernel,
        "n_features_in_": n_features,
        "frequencies_": frequencies,
        "_last_turn": float(rng.random_sample()) if size % 2 else 0.0,
        "_amplitude": float(np.sqrt(2 * _spectra.peak(kernel, n_features) / size)),
        "_n_features_out": int(size),
    }
