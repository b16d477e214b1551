"""What holds for every estimator in the package."""

import inspect
import multiprocessing
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, kernel_approximation, kernel_ridge
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, estimator_html_repr

import gramian as g
from gramian.kernels import RBF, Convolution, Kernel, Pairwise, Polynomial, Sigmoid

ANY_KERNEL = [
    g.Nystroem(n_components=8),
    g.Nystroem(n_components=8, landmarks="greedy"),
    g.PivotedCholesky(n_components=8),
    g.PivotedCholesky(n_components=8, pivoting="largest"),
    g.KernelPCA(3),
    g.KernelPCA(3, n_centers=12),
    g.KernelRidge(),
    g.KernelRidge(n_centers=12),
    g.KernelRidgeClassifier(),
    g.KernelRidgeClassifier(n_centers=12),
    g.KernelGPRegressor(),
    g.KernelGPRegressor(n_centers=12),
]
ALL = [*ANY_KERNEL, g.Nystroem(n_components=8, landmarks="kmeans"), g.RandomFourierFeatures()]
TRANSFORMERS = [model for model in ALL if hasattr(model, "transform")]
any_kernel = pytest.mark.parametrize("model", ANY_KERNEL, ids=repr)
every = pytest.mark.parametrize("model", ALL, ids=repr)

X = np.random.default_rng(0).normal(size=(48, 4))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)
# The last two are empty, and have NULs, which np.asarray would strip.
WORDS = ["".join(row) for row in np.random.default_rng(0).choice(list("abcdefgé😀"), (46, 5))]
WORDS += ["", "a\0\0"]


def shared_letters(a, b):
    return sum(a.count(letter) for letter in b)


class SharedLetters(Kernel):
    def gram(self, X, Y):
        return [[shared_letters(x, y) for y in Y] for x in X]


def using(model, kernel, **parameters):
    return clone(model).set_params(kernel=kernel, random_state=0, **parameters)


def apply(model, X):
    """What a fitted model says of X, in a form that a rotation of features leaves alone."""
    if hasattr(model, "transform"):
        return (Z := model.transform(X)) @ Z.T
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize(
    "model",
    [
        *TRANSFORMERS,
        g.Nystroem(),
        g.KernelPCA(),
        g.KernelRidge(),
        g.KernelRidge(kernel="rbf", n_centers=300),
        g.KernelRidgeClassifier(),
        g.KernelGPRegressor(),
        g.KernelGPRegressor(n_centers=200),
        g.KernelRidgeClassifier(kernel=RBF(), n_centers=300),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:n_components > n_samples")
def test_scikit_learns_checks(model):
    estimator_checks.check_estimator(model, on_skip=None)


@pytest.mark.parametrize("model", TRANSFORMERS, ids=repr)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_feature_names_and_set_output(model):
    pytest.importorskip("pandas"), pytest.importorskip("polars")
    for check in (
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ):
        check(type(model).__name__, model)


@pytest.mark.parametrize("model", TRANSFORMERS, ids=repr)
def test_float32_frames_stay_float32(model):
    frame = pytest.importorskip("pandas").DataFrame(X.astype("f4"))
    assert clone(model).fit_transform(frame).dtype == np.float32
    assert clone(model).fit_transform(frame.astype({0: int})).dtype == np.float64


@pytest.mark.parametrize(
    "theirs", [kernel_approximation.Nystroem, kernel_ridge.KernelRidge, decomposition.KernelPCA]
)
def test_namesakes_keep_parameters_defaults_and_attributes(theirs):
    ours = getattr(g, theirs.__name__)
    own = inspect.signature(ours).parameters
    for name, parameter in inspect.signature(theirs).parameters.items():
        assert (own[name].default, own[name].kind) == (parameter.default, parameter.kind)
    big = np.vstack([X, X + 1, X + 2])
    fitted, peer = (make().fit(big, big[:, 0]) for make in (ours, theirs))
    for name in vars(peer):
        if name.endswith("_"):
            assert np.shape(getattr(fitted, name)) == np.shape(getattr(peer, name))


@any_kernel
def test_a_kernel_may_be_a_name_an_object_a_function_or_a_matrix(model):
    kernel, new = Polynomial(2, gamma=0.5, coef0=1.0), X[:5] + 0.5
    expected = apply(using(model, kernel).fit(X, Y), new)
    named = using(model, "poly", degree=2, gamma=0.5, coef0=1.0)
    assert_allclose(apply(named.fit(X, Y), new), expected)
    on_pairs = isinstance(model, g.Nystroem | g.KernelRidge | g.KernelPCA)
    function = (lambda x, y: (x @ y / 2 + 1) ** 2) if on_pairs else kernel.__call__
    assert_allclose(apply(using(model, function).fit(X, Y), new), expected, atol=1e-6)
    precomputed = using(model, "precomputed").fit(kernel(X), Y)
    assert_allclose(apply(precomputed, kernel(new, X)), expected, atol=1e-6)


@any_kernel
@pytest.mark.parametrize(
    "kernel",
    [Pairwise(shared_letters), SharedLetters(), Convolution(Pairwise(str.__eq__))],
    ids=lambda kernel: type(kernel).__name__,
)
def test_strings(model, kernel):
    new = ["abc", "", "zz\0"]
    fitted = pickle.loads(pickle.dumps(using(model, kernel).fit(WORDS, Y)))
    precomputed = using(model, "precomputed").fit(kernel(WORDS), Y)
    assert_allclose(apply(fitted, new), apply(precomputed, kernel(new, WORDS)), atol=1e-6)
    with pytest.raises(ValueError, match="single string"):
        apply(fitted, "abc")


@every
def test_a_search_over_a_pipeline(model):
    steps = [using(model, RBF()), *([Ridge()] if hasattr(model, "transform") else [])]
    name = f"{type(model).__name__.lower()}__kernel__gamma"
    search = GridSearchCV(make_pipeline(*steps), {name: [50.0, 0.3]}, cv=3, error_score="raise")
    assert search.fit(X, (X[:, 0] > 0).astype(int)).best_params_ == {name: 0.3}


@any_kernel
def test_a_search_slices_a_precomputed_matrix(model):
    steps = [using(model, "precomputed"), *([Ridge()] if hasattr(model, "transform") else [])]
    search = GridSearchCV(make_pipeline(*steps), {}, cv=3, error_score="raise")
    assert np.isfinite(search.fit(RBF(0.3)(X), Y).best_score_)


@every
def test_a_saved_model_names_public_paths_only(model):
    fitted = using(model, "rbf").fit(X, Y)
    expected, saved = apply(fitted, X), pickle.dumps(fitted)
    names = [item for _, item, _ in pickletools.genops(saved) if str(item).startswith("gramian")]
    assert set(names) == {"gramian.approximation", "gramian.kernels"}
    assert_array_equal(apply(pickle.loads(saved), X), expected)
    skops = pytest.importorskip("skops.io")
    saved = skops.dumps(fitted)
    loaded = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert_allclose(apply(loaded, X), expected, atol=1e-12)


@every
def test_awkward_layouts_are_accepted_and_left_alone(model, tmp_path):
    expected = apply(using(model, "rbf").fit(X, Y), X)
    np.save(tmp_path / "X.npy", X)
    # Each entry is stored as two halves, in descending order, with 64-bit indices.
    indices, offsets = np.tile([3, 2, 1, 0], 96).astype("i8"), np.arange(0, 385, 8, dtype="i8")
    messy = sp.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), indices, offsets), X.shape)
    for given in (np.load(tmp_path / "X.npy", "r"), np.asfortranarray(X), sp.coo_matrix(X), messy):
        assert_allclose(apply(using(model, "rbf").fit(given, Y), given), expected, atol=1e-6)
    assert messy.nnz == 384
    assert_array_equal(messy.indices[:4], [3, 2, 1, 0])


@every
def test_a_model_does_not_alias_its_input(model):
    mine = X.copy()
    fitted = using(model, "rbf").fit(mine, Y)
    mine[:] = 0
    assert_array_equal(apply(fitted, X), apply(using(model, "rbf").fit(X, Y), X))


@every
@pytest.mark.filterwarnings("ignore:n_components > n_samples")
def test_degenerate_data(model):
    for rows in ([[0.0], [1.0]], [[1.0], [1.0]], [[0.0], [0.0]]):
        for kernel in ["rbf"] if isinstance(model, g.RandomFourierFeatures) else ["rbf", "linear"]:
            fitted = using(model, kernel).fit(rows, [0, 1])
            assert np.isfinite(apply(fitted, [[0.5], [1.0]])).all()


@any_kernel
def test_bad_kernels_are_named(model):
    with pytest.raises(ValueError, match=r"Polynomial.*infinite"):
        using(model, Polynomial(400, gamma=10.0, coef0=10.0)).fit(X, Y)
    with pytest.raises(ValueError, match=r"Pairwise.*NaN"):
        using(model, Pairwise(lambda x, y: np.nan)).fit(X, Y)
    with pytest.raises(ValueError, match="returned shape"):
        using(model, lambda x, y: np.ones(3)).fit(X, Y)
    with pytest.raises(ValueError, match="not symmetric"):
        using(model, "precomputed").fit(np.triu(RBF()(X)), Y)
    with pytest.raises(ValueError, match="not symmetric"):
        using(model, Pairwise(lambda x, y: x @ y + 9 + x[0])).fit(X, Y)
    with pytest.raises(ValueError, match="square"):
        using(model, "precomputed").fit(X, Y)
    with pytest.raises(ValueError, match=r"Polynomial.*infinite"):
        apply(using(model, Polynomial()).fit(X, Y), X * 1e200)


@any_kernel
@pytest.mark.parametrize("kernel", [Sigmoid(2.0, coef0=-1.0), "additive_chi2"], ids=str)
def test_an_indefinite_kernel_ends_with_a_warning(model, kernel):
    model, rows = using(model, kernel), X if isinstance(kernel, Kernel) else np.abs(X)
    if isinstance(model, g.KernelPCA) and not model.n_centers:
        if isinstance(kernel, str):
            model.set_params(kernel=Sigmoid(0.5))  # Centring makes the other one definite.
        model.set_params(n_components=None)
    with pytest.warns(Warning, match="indefinite"):
        assert np.isfinite(apply(model.fit(rows, Y), rows)).all()


@every
def test_parameters_without_effect_are_errors(model):
    with pytest.raises(ValueError, match="no effect"):
        using(model, RBF(), gamma=0.1).fit(X, Y)
    with pytest.raises(ValueError, match="gama"):
        using(model, RBF(), kernel__gama=0.1)
    with pytest.raises(ValueError, match="no parameters of its own"):
        using(model, "rbf", kernel__gamma=0.1)


@any_kernel
def test_an_interrupted_fit_leaves_the_model_as_it_was(model):
    def interrupt(x, y):
        raise KeyboardInterrupt

    fitted = using(model, "rbf").fit(X, Y)
    expected = apply(fitted, X)
    with pytest.raises(KeyboardInterrupt):
        fitted.set_params(kernel=Pairwise(interrupt)).fit(X[:, :2], Y)
    assert_array_equal(apply(fitted, X), expected)


@every
def test_display_raises_nothing(model):
    fitted = using(model, "rbf").fit(X, Y)
    assert type(model).__name__ in estimator_html_repr(fitted)
    assert [name for name in dir(fitted) if hasattr(fitted, name)]


def fit_larger(model):
    rows = np.random.default_rng(0).normal(
        size=(6000 if model.get_params().get("n_centers") else 600, 4)
    )
    return apply(using(model, "rbf").fit(rows, rows[:, 0] > 0), X)


@pytest.mark.usefixtures("iterative")
def test_threads_give_the_serial_results():
    with ThreadPoolExecutor(3) as pool:
        for model, result in zip(ALL, list(pool.map(fit_larger, ALL)), strict=True):
            assert_allclose(result, fit_larger(model), atol=1e-9)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("iterative")
def test_a_fit_after_fork():
    expected = [fit_larger(model) for model in ALL]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for a, b in zip(pool.map_async(fit_larger, ALL).get(120), expected, strict=True):
            assert_allclose(a, b, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (g.KernelRidge(), "n_centers"),
        (g.KernelPCA(), "n_centers"),
        (g.KernelGPRegressor(solver="exact"), "n_centers"),
        (g.PivotedCholesky(n_components=50_000), "fewer components"),
        (g.RandomFourierFeatures(n_components=50_000), "fewer components"),
    ],
    ids=repr,
)
def test_what_cannot_fit_in_memory_is_refused(model, advice, limit_memory):
    limit_memory(1e9)
    rows = np.arange(60_000.0)[:, None]
    with pytest.raises(MemoryError, match=f"GB.*{advice}"):
        getattr(model, "fit_transform", model.fit)(rows, rows[:, 0])


class StopAfter:
    """Records what the model would say after each step."""

    def __init__(self, n_steps):
        self.n_steps, self.outputs = n_steps, []

    def setup(self, estimator, context):
        self.outputs.clear()

    def teardown(self, estimator, context):
        self.closed = True

    def on_fit_task_begin(self, estimator, context):
        self.began = True

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.outputs.append(apply(fitted_estimator, X))
        return len(self.outputs) == self.n_steps


@pytest.mark.parametrize(
    "model",
    [
        g.KernelRidge(n_centers=400),
        g.PivotedCholesky(n_components=400),
        g.Nystroem(landmarks="greedy"),
    ],
    ids=repr,
)
@pytest.mark.usefixtures("iterative")
def test_callbacks_see_each_step_and_can_stop_the_fit(model, rng):
    rows, callback = rng.normal(size=(12_000, 4)), StopAfter(3)
    fitted = using(model, RBF(1.0)).set_callbacks(callback)
    fitted.fit(rows, rows[:, 0])
    first, _, last, final = callback.outputs
    assert callback.closed
    assert not np.allclose(first, last)
    assert_array_equal(last, final)
    assert_array_equal(apply(fitted, X), final)


def test_features_that_cannot_fit_leave_the_estimator_unfitted(limit_memory):
    limit_memory(1e5)
    model = g.Nystroem(n_components=20)
    with pytest.raises(MemoryError, match="features"):
        model.fit_transform(np.tile(X, (50, 1)))
    assert not hasattr(model, "kernel_")
