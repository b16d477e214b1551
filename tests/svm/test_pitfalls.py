"""Inputs on which other libraries are silently wrong, hang or crash."""

import _thread
import multiprocessing
import pickle
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from gramian import SVC, SVR, NuSVC, NuSVR, OneClassSVM, RampSVC
from gramian.kernels import RBF, Convolution, Linear, Pairwise
from tests.naming import described
from tests.svm.common import ESTIMATORS, MACHINES, decide, gaussian, problem


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    "kernel", ["rbf", "precomputed", gaussian, RBF() + Linear()], ids=described
)
def test_zero_weights_leave_rows_out(machine, kernel):
    model = machine(kernel=kernel, tol=1e-9)
    X, y = problem(model, 90, n_classes=3)
    kept = np.flatnonzero(np.arange(90) % 3)
    if kernel == "precomputed":
        X = gaussian(X, X)
    fewer = X[:, kept] if kernel == "precomputed" else X
    weighted = clone(model).fit(X, y, np.arange(90) % 3 > 0)
    model.fit(fewer[kept], y[kept])
    assert_allclose(decide(weighted, X), decide(model, fewer), atol=1e-9)
    assert_array_equal(weighted.support_, kept[model.support_])


@pytest.mark.parametrize("machine", [SVC, NuSVC, RampSVC])
@pytest.mark.parametrize("absent", [0, 1, 2])
@pytest.mark.parametrize("how", ["samples", "balanced", "class"])
def test_a_class_of_weight_zero(machine, absent, how):
    X, y = problem(machine(), 120, n_classes=3)
    class_weight = {"samples": None, "balanced": "balanced", "class": {absent: 0}}[how]
    model = machine(gamma=0.3, probability=True, class_weight=class_weight)
    model.fit(X, y, None if how == "class" else y != absent)
    two = machine(gamma=0.3).fit(X[y != absent], y[y != absent])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.predict(X), two.predict(X))
    assert_array_equal(model.decision_function(X).argmax(axis=1), two.predict(X))
    assert_array_equal(model.predict_proba(X)[:, absent], 0)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.dual_coef_.shape == (2, len(model.support_))
    assert model.n_support_[absent] == 0


@pytest.mark.parametrize(
    "model",
    [
        *(machine() for machine in MACHINES),
        SVC(class_weight="balanced"),
        NuSVC(class_weight="balanced"),
        SVC(kernel="poly"),
    ],
    ids=described,
)
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_integer_weights_repeat_rows(model, container, rng):
    model = clone(model).set_params(tol=1e-10)
    X, y = problem(model, 80, n_classes=3)
    weights = rng.integers(0, 4, 80)
    repeated = clone(model).fit(container(X.repeat(weights, axis=0)), y.repeat(weights))
    model.fit(container(X), y, weights)
    assert_allclose(decide(model, X), decide(repeated, X), atol=1e-7)


def test_weights_reach_a_kernel_inside_another(rng):
    bags = [rng.normal(size=(size, 2)) for size in rng.integers(1, 5, 30)]
    y, weights = np.arange(30) % 2, rng.integers(0, 3, 30)
    model = SVC(kernel=2 * Convolution(RBF()), tol=1e-9)
    repeated = clone(model).fit([bags[i] for i in np.arange(30).repeat(weights)], y.repeat(weights))
    assert_allclose(decide(model.fit(bags, y, weights), bags), decide(repeated, bags), atol=1e-6)


@pytest.mark.parametrize("machine", [SVC, SVR, NuSVC])
@pytest.mark.parametrize("size", [1e3, 1e5])
@pytest.mark.parametrize("n", [100, 700])
def test_a_polynomial_on_huge_features_ends_with_advice(machine, size, n, rng):
    X, y = rng.normal(size, 1, (n, 3)), rng.integers(0, 2, n)
    with pytest.warns(ConvergenceWarning, match="scaling"):
        model = machine(kernel="poly").fit(X, y)
    assert np.isfinite(decide(model, X)).all()


def test_a_solver_that_gets_nowhere_gives_up(rng):
    X, y = rng.normal(1e3, 1, (5000, 3)), rng.integers(0, 2, 5000)
    with pytest.warns(ConvergenceWarning, match="scaling"):
        assert SVC(kernel="poly").fit(X, y).fit_status_ == 1


def test_a_hard_margin(rng):
    X, y = problem(SVC(), 100)
    assert SVC(C=np.inf, gamma=2.0).fit(X, y).score(X, y) == 1
    with pytest.warns(ConvergenceWarning, match="lowering C"):
        SVC(C=np.inf, kernel="linear").fit(X, y)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("max_iter", [0, 7])
def test_max_iter(machine, max_iter):
    model = machine(max_iter=max_iter)
    X, y = problem(model, 700)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model.fit(X, y)
    assert caught[0].filename == __file__
    assert np.all(model.n_iter_ == max_iter)
    assert model.fit_status_ == 1
    assert np.isfinite(decide(model, X)).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ctrl_c_stops_a_fit_and_keeps_the_old_model(n_classes, rng):
    X, y = rng.normal(size=(60_000, 3)), rng.integers(0, n_classes, 60_000)
    model = SVC(n_jobs=2).fit(X[:2000], y[:2000]).set_params(C=1e5, max_iter=10**12)
    before = pickle.dumps(model)

    def interrupt():
        # Inside numba's compiler, Ctrl-C can turn into another error.
        with global_compiler_lock:
            _thread.interrupt_main()
            time.sleep(0.2)

    timer = threading.Timer(0.5, interrupt)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
        timer.join()
    assert pickle.dumps(model) == before
    busy = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - busy < 0.15, "a thread is still working"


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("poly", r"Polynomial\(.*infinite"),
        (lambda X, Y: np.full((len(X), len(Y)), np.nan), "lambda.*NaN"),
        (lambda X, Y: np.ones((len(X), len(Y) + 1)), "lambda.*shape"),
        (lambda x, y: 1.0, "Pairwise"),
        (lambda X, Y: np.tanh(X) @ np.tanh(Y[:, ::-1] + 1e110).T, "lambda.*not symmetric"),
    ],
)
@pytest.mark.parametrize("n", [30, 1200])
def test_a_broken_kernel_is_named_and_nothing_is_half_fitted(estimator, kernel, message, n):
    model = estimator(kernel=kernel, gamma=1.0)
    X, y = problem(model, n, n_classes=3 if n < 100 else 2)
    with pytest.raises(ValueError, match=message):
        model.fit(X * 1e110, y)
    assert vars(model) == model.get_params()
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_precomputed_matrices_are_checked(estimator):
    model = estimator(kernel="precomputed")
    X, y = problem(model, 600)
    K = gaussian(X, X)
    model.fit(K.astype(np.float32), y)
    with pytest.raises(ValueError, match="599 features"):
        model.predict(K[:, :-1])
    with pytest.raises(ValueError, match="square"):
        model.fit(K[:, :-1], y)
    K[3, 590] += 1e-3
    with pytest.raises(ValueError, match="not symmetric"):
        model.fit(K, y)


@pytest.mark.parametrize("machine", [SVC, SVR])
@pytest.mark.parametrize("n", [100, 1500])
def test_an_indefinite_kernel_ends_and_warns(machine, n):
    X, y = problem(machine(), n)
    with pytest.warns(UserWarning, match="Sigmoid.*indefinite"):
        model = machine(kernel="sigmoid", gamma=2.0, C=10).fit(X, y)
    assert np.isfinite(decide(model, X)).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("copies", [1, 400])
def test_degenerate_data(kernel, copies):
    same = np.ones((3 * copies, 2))
    model = SVC(kernel=kernel).fit(same, [0, 1, 1] * copies)
    assert_allclose(model.decision_function(same), 1)
    assert model.dual_objective_[0] == pytest.approx(-2 * copies)
    assert_allclose(SVR(kernel=kernel, epsilon=0).fit(same, [0, 1, 5] * copies).predict(same), 1)
    assert_array_equal(OneClassSVM(kernel=kernel).fit(same).predict(same), 1)
    with pytest.warns(ConvergenceWarning, match="overlap"):
        assert np.isfinite(decide(NuSVC(kernel=kernel).fit(same, [0, 1, 1] * copies), same)).all()

    X, y = [[0], [0], [-2], [2]] * copies, [0, 1, 0, 1] * copies
    assert_array_equal(SVC(kernel=kernel, C=10).fit(X, y).predict([[-2], [2]]), [0, 1])
    two = SVC(kernel=kernel, C=10).fit([[0], [2]], [0, 1])
    assert_allclose(two.decision_function([[0], [1], [2]]), [-1, 0, 1], atol=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", gaussian], ids=described)
@pytest.mark.parametrize("n", [1, 20, 600])
def test_targets_inside_the_tube(kernel, n, rng):
    X, y = rng.normal(size=(n, 3)), rng.uniform(4.9, 5.1, n)
    X = gaussian(X, X) if kernel == "precomputed" else X
    model = pickle.loads(pickle.dumps(SVR(kernel=kernel, epsilon=0.5).fit(X, y)))
    assert model.dual_coef_.shape == (1, 0)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize(
    ("shift", "dtype", "rows"),
    [
        (1e8, np.float64, 1500),
        (1e3, np.float32, 1500),
        (1e9, np.float64, 1),
        (1e7, np.float64, 700),
    ],
)
def test_far_data_gives_the_model_of_direct_subtraction(shift, dtype, rows):
    X, y = problem(SVC(), 1500)
    X[:rows] += shift
    X = X.astype(dtype)
    K = gaussian(X.astype(float), X.astype(float))
    expected = SVC(kernel="precomputed", tol=1e-6).fit(K, y).decision_function(K)
    assert_allclose(SVC(gamma=0.3).fit(X, y).decision_function(X), expected, atol=3e-3)


def awkward_layouts(X, folder):
    wide = sp.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    # Each entry in two halves, and each row backwards.
    tidy = sp.csr_matrix(X[:, ::-1])
    parts = (np.repeat(tidy.data / 2, 2), np.repeat(X.shape[1] - 1 - tidy.indices, 2))
    messy = sp.csr_matrix((*parts, 2 * tidy.indptr), X.shape)
    whole = sp.csr_matrix((parts[0].astype(int), parts[1], 2 * tidy.indptr), X.shape)
    np.save(folder / "X.npy", X)
    mapped = np.load(folder / "X.npy", mmap_mode="r")
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    others = [
        sp.coo_array(messy),
        sp.csc_matrix(X),
        sp.lil_array(X),
        X.astype(">f8"),
        X.astype(int),
    ]
    return [wide, messy, whole, mapped, np.asfortranarray(X), strided, *others]


def stored_bytes(X):
    if not sp.issparse(X) or X.format == "lil":
        return pickle.dumps(sp.csr_array(X.astype(float)).toarray())
    return pickle.dumps(
        [getattr(X, name, None) for name in ("data", "indices", "indptr", "coords")]
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_any_layout_is_accepted_and_left_alone(estimator, tmp_path):
    X, y = problem(estimator(), 60, n_features=20)
    X = 2 * X.round() * (abs(X) > 1.7)
    expected = decide(estimator().fit(X, y), X)
    for layout in awkward_layouts(X, tmp_path):
        before = stored_bytes(layout)
        model = estimator().fit(layout, y)
        assert_allclose(decide(model, layout), expected, atol=5e-3)
        assert_allclose(decide(model, X), expected, atol=5e-3)
        assert stored_bytes(layout) == before


def test_changing_x_afterwards_leaves_the_model_alone():
    X, y = problem(SVC(), 50)
    model, points = SVC().fit(X, y), X.copy()
    X[:] = 0
    assert_array_equal(decide(model, points), decide(SVC().fit(points, y), points))


def seeded_fit(seed, n_jobs=2):
    X, y = problem(SVC(), 2400, n_classes=2 + seed % 2, seed=seed)
    return SVC(probability=True, random_state=seed, n_jobs=n_jobs).fit(X, y).predict_proba(X)


def test_threads_and_fork_give_the_serial_results():
    serial = [seeded_fit(seed, n_jobs=1) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(np.hstack(list(pool.map(seeded_fit, range(4)))), np.hstack(serial))
    assert_array_equal(seeded_fit(1, n_jobs=5), serial[1])
    if "fork" in multiprocessing.get_all_start_methods():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert_array_equal(pool.apply_async(seeded_fit, [0]).get(120), serial[0])


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", Pairwise(np.dot) + RBF()], ids=described)
def test_showing_an_estimator_is_safe(estimator, kernel):
    model = estimator(kernel=kernel)
    for each in (clone(model), model.fit(*problem(model, 30, n_features=40, n_classes=3))):
        for name in dir(each):
            getattr(each, name, None)
        assert estimator.__name__ in each._repr_html_()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_misplaced_kernel_parameters(estimator):
    X, y = problem(estimator(), 30)
    for name in ("gamma", "degree", "coef0"):
        with pytest.raises(ValueError, match=f"kernel__{name}"):
            estimator(kernel=RBF(), **{name: 2}).fit(X, y)
    with pytest.raises(ValueError, match="gama"):
        estimator(kernel=RBF()).set_params(kernel__gama=1)
    with pytest.raises(ValueError, match="kernel object"):
        estimator().set_params(kernel__gamma=1)
    with pytest.raises(ValueError, match=r"kernel=RBF\(\)"):
        estimator(kernel=RBF).fit(X, y)
    assert_array_equal(
        decide(estimator(degree=9, coef0=2).fit(X, y), X), decide(estimator().fit(X, y), X)
    )


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (SVC(), ([[0], [np.nan]], [0, 1]), "NaN"),
        (SVC(kernel=gaussian), ([], []), "0 samples"),
        (SVC(), ([[0], [1]], [0, 0]), "1 class"),
        (SVC(), ([[0], [1]], [0, 1, 1]), "inconsistent"),
        (SVC(), ([[0], [1]], [0, 1], [1, -1]), "negative for sample 1"),
        (SVC(), ([[0], [1]], [0, 1], [1, np.nan]), "sample_weight"),
        (SVC(class_weight={0: -1}), ([[0], [1]], [0, 1]), "class_weight"),
        (SVC(class_weight={"a": 2}), ([[0], [1]], [0, 1]), "class_weight"),
        (SVC(n_jobs=0), ([[0], [1]], [0, 1]), "n_jobs"),
        (SVC(kernel=Pairwise(str.__eq__)), ("ab", [0, 1]), "single string"),
        (NuSVC(nu=0.9), ([[0], [1], [2], [3]], [0, 1, 1, 1]), r"infeasible.*0\.5"),
        (NuSVR(), ([[0], [1]], [0, np.inf]), "infinity"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


def test_nu_with_unequal_classes():
    X, y = problem(NuSVC(), 100, n_classes=10)
    with pytest.warns(UserWarning, match="2 of 3 pairs"):
        NuSVC().fit(X, np.minimum(y, 2))
    balanced = NuSVC(class_weight="balanced", tol=1e-9).fit(X, y > 0)
    weighted = NuSVC(tol=1e-9, gamma=balanced.kernel_.gamma).fit(X, y > 0, np.where(y > 0, 1, 9))
    assert_allclose(decide(balanced, X), decide(weighted, X), atol=1e-6)


def test_a_nu_too_small_for_the_overlap_warns(rng):
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        NuSVC(nu=0.1).fit(rng.normal(size=(1000, 2)), np.arange(1000) % 2)
