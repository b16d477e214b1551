"""Conversions to and from scikit-learn. CI runs this on its oldest supported release too."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, kernel_ridge, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import RationalQuadratic
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import gramian
from gramian import SVC, SVCCV, SVR, SVRCV, KernelRidge, LinearSVC, OneClassSVM, RampSVC
from gramian import kernels as k
from gramian._data import dense
from gramian.approximation import reduce_set
from gramian.export import from_sklearn, to_sklearn

pytestmark = [
    pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning"),
    pytest.mark.filterwarnings("ignore:The kernel .* is indefinite"),
    pytest.mark.filterwarnings("ignore:Liblinear failed"),
]

RNG = np.random.default_rng(0)
X, TEST = RNG.normal(size=(2, 60, 4)) * (RNG.random((2, 60, 4)) < 0.8)
REAL = X[:, 0] + X[:, 1] ** 2 + RNG.normal(size=60) / 3
FOUR = np.array(list("dbca"))[REAL.argsort().argsort() // 15]
TWO = np.where(np.median(REAL) < REAL, 7, -2)
FITS = [
    *(("SVC", TWO), ("SVC", FOUR), ("NuSVC", FOUR), ("OneClassSVM", TWO)),
    *(("SVR", REAL), ("NuSVR", REAL), ("KernelRidge", np.column_stack([REAL, TWO]))),
]
each_fit = pytest.mark.parametrize(("name", "y"), FITS, ids=[name for name, _ in FITS])


def theirs(name):
    return getattr(kernel_ridge if name == "KernelRidge" else svm, name)


def assert_same(first, second, samples=TEST, atol=1e-9):
    for method in ("decision_function", "score_samples", "predict"):
        assert hasattr(first, method) == hasattr(second, method)
        if hasattr(first, method):
            ours, other = (getattr(model, method)(samples) for model in (first, second))
            assert ours.shape == other.shape
            if ours.dtype.kind == "f":
                assert_allclose(ours, other, rtol=0, atol=atol)
            else:
                assert_array_equal(ours, other, strict=True)


def both_ways(name, parameters, samples, y, test, **fit):
    ours = getattr(gramian, name)(**parameters).fit(samples, y, **fit)
    exported = to_sklearn(ours)
    assert type(exported) is theirs(name)
    assert b"gramian" not in pickle.dumps(exported)
    assert_same(ours, exported, test)
    assert_same(ours, from_sklearn(exported), test)
    original = theirs(name)(**parameters).fit(samples, y, **fit)
    imported = from_sklearn(original)
    assert type(imported) is type(ours)
    assert_same(original, pickle.loads(pickle.dumps(imported)), test)
    assert_same(original, to_sklearn(imported), test)
    return ours, exported, original, imported


@each_fit
@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        ("linear", np.asarray),
        ("linear", sp.csr_array),
        ("rbf", sp.csr_matrix),
        ("sigmoid", np.asarray),
    ],
)
def test_named_kernels(name, y, kernel, form):
    parameters = {"kernel": kernel, "coef0": 0.1, "degree": 2}
    if name == "KernelRidge":
        parameters["alpha"] = [5, 9]
    if name == "NuSVC":
        parameters["nu"] = 0.95
    ours, exported, original, imported = both_ways(name, parameters, form(X), y, form(TEST))
    assert set(vars(original)) <= set(vars(exported))
    if kernel == "linear" and name != "KernelRidge":
        assert_allclose(dense(exported.coef_), dense(ours.coef_), atol=1e-9)
        assert_allclose(dense(imported.coef_), dense(original.coef_), atol=1e-9)


@each_fit
def test_precomputed_functions_and_frames(name, y):
    gram = laplacian_kernel
    both_ways(name, {"kernel": "precomputed"}, gram(X), y, gram(TEST, X))
    both_ways(name, {"kernel": np.dot if name == "KernelRidge" else gram}, X, y, TEST[:5])
    frame, test = (pd.DataFrame(each, columns=list("pqrs")) for each in (X, TEST))
    for model in both_ways(name, {"kernel": "poly"}, frame, y, test)[1::2]:
        with pytest.raises(ValueError, match="feature names"):
            model.predict(test[list("qprs")])


@each_fit
def test_converted_models_are_whole(name, y):
    ours, exported, original, imported = both_ways(name, {"kernel": "rbf"}, X, y, TEST)
    saved = skops.io.dumps(imported)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert all(path.startswith("gramian.") for path in trusted)
    assert_same(skops.io.loads(saved, trusted=trusted), original)
    assert imported.get_params() == ours.get_params()
    assert_same(
        clone(exported).fit(X, y), clone(original).set_params(gamma=exported.gamma).fit(X, y)
    )
    assert_same(reduce_set(imported, 1000), original)
    assert vars(imported.fit(X, y)).keys() == vars(ours).keys()
    assert_same(imported, ours)


@pytest.mark.parametrize(
    "parameters", [{}, {"break_ties": True}, {"decision_function_shape": "ovo"}]
)
def test_tied_votes(parameters):
    noise, test = np.arange(60) % 5, np.random.default_rng(1).normal(size=(300, 4))
    ours, *_ = both_ways("SVC", parameters, X, noise, test)
    votes = np.sort(ours.set_params(decision_function_shape="ovr").decision_function(test).round())
    assert (votes[:, -1] == votes[:, -2]).any()


@pytest.mark.parametrize("points", [[-1, 1], [0, 2], [0, 2, 4]])
def test_a_decision_of_exactly_zero(points):
    samples, grid = np.c_[points] * 1.0, np.c_[-2.0:5]
    for convert, kind in [(to_sklearn, SVC), (from_sklearn, svm.SVC)]:
        model = kind(kernel="linear", decision_function_shape="ovo").fit(samples, points)
        assert (model.decision_function(grid) == 0).any()
        assert_same(model, convert(model), grid)
    assert_same(model.set_params(decision_function_shape="ovr"), from_sklearn(model), grid)
    for convert, kind in [(to_sklearn, OneClassSVM), (from_sklearn, svm.OneClassSVM)]:
        model = kind(kernel="linear", nu=0.5).fit([[2.0]] * 2)
        assert_same(model, convert(model), grid)


@pytest.mark.parametrize("y", [TWO, FOUR])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_probabilities(y, form):
    models = both_ways("SVC", {"probability": True, "random_state": 0}, form(X), y, TEST)
    ours, exported, original, imported = (model.predict_proba(TEST) for model in models)
    assert_allclose(imported, original, rtol=0, atol=1e-12)
    # The sigmoids are the same, and scikit-learn stops short in coupling them.
    assert_allclose(exported, ours, atol=0.01)
    assert_array_equal(from_sklearn(models[1]).probA_, models[0].probA_)
    assert_array_equal(from_sklearn(models[1]).probB_, models[0].probB_)
    assert not hasattr(to_sklearn(SVC().fit(X, y)), "predict_proba")
    assert not hasattr(from_sklearn(svm.SVC().fit(X, y)), "predict_proba")


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_zero_weights_and_a_class_with_none(kernel):
    samples, test = (X, TEST) if kernel == "rbf" else (X @ X.T, TEST @ X.T)
    weights = (FOUR != "b") * (np.arange(60) % 4)
    ours = SVC(kernel=kernel, probability=True, random_state=0).fit(samples, FOUR, weights)
    assert_same(ours, exported := to_sklearn(ours), test)
    assert_allclose(exported.predict_proba(test), ours.predict_proba(test), atol=0.01)
    with pytest.raises(ValueError, match="dropped a class"):
        from_sklearn(svm.SVC(kernel=kernel).fit(samples, FOUR, weights))


@pytest.mark.parametrize(
    "kernel",
    [
        3 * k.RBF(),
        2 * (0.1 * k.Linear()),
        k.RBF([0.3] * 4),
        k.RBF(0.1) * (2 * k.RBF(0.2)),
        k.Linear() * k.Linear(),
        k.RBF(0.2) + 2 * k.RBF(0.2),
        k.Power(2 * k.Polynomial(1, coef0=1), 2),
        k.Power(k.RBF(), 0.5),
        k.Matern(np.inf, length_scale=2),
        k.Normalized(2 * k.Linear()),
        k.Laplacian(),
        k.Chi2(),
        k.Polynomial(1.5, coef0=1),
        k.Pairwise(np.dot),
        RationalQuadratic(),
    ],
    ids=lambda kernel: repr(kernel).partition(" at 0x")[0],
)
def test_kernels_that_scikit_learn_can_compute(kernel):
    for kind in (SVR, KernelRidge):
        ours = kind(kernel=kernel).fit(abs(X[:20]), REAL[:20])
        assert_same(ours, exported := to_sklearn(ours), abs(TEST[:9]))
        assert b"gramian" not in pickle.dumps(exported)
    refitted = clone(exported).fit(abs(X[:20]), REAL[:20])
    assert_same(ours, refitted, abs(TEST[:9]), atol=1e-7)


def test_a_kernel_of_ours_inside_scikit_learn():
    words = ["ACAC", "CACA", "GTGT", "TGTG", "ACGT"]
    original = svm.SVC(kernel=k.Spectrum(2)).fit(words, [0, 0, 1, 1, 1])
    assert_same(original, from_sklearn(original), ["ACAG", "GTAC"])


@pytest.mark.parametrize("name", ["SVR", "KernelRidge"])
def test_long_rows_in_float32(name, rng):
    samples, test = rng.normal(size=(2, 30, 200)).astype(np.float32)
    both_ways(name, {"kernel": "rbf"}, samples, REAL[:30].astype(np.float32), test.astype(float))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_no_support_vectors(form):
    ours, *_ = both_ways("SVR", {"epsilon": 100}, form(X), REAL, form(TEST))
    assert not len(ours.support_)


def test_predictions_are_those_of_the_model_as_fitted():
    ours = SVC(kernel="poly").fit(X, FOUR).set_params(kernel="rbf", degree=5, gamma=9)
    assert_same(ours, to_sklearn(ours))


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(kernel="rbf", gamma="scale", n_centers=9, random_state=0),
        KernelRidge(kernel="precomputed", n_centers=3, random_state=0),
        KernelRidge(kernel="rbf", kernel_params={"gamma": 2.0}),
        RampSVC(),
        SVCCV(cv=2),
        SVRCV(cv=2, Cs=[1]),
        GridSearchCV(SVC(), {"kernel": [k.RBF(), k.Linear()]}, cv=2),
    ],
    ids=repr,
)
def test_models_that_are_one_of_scikit_learn_s_once_fitted(model):
    square = getattr(model, "kernel", "") == "precomputed"
    samples, test = (X @ X.T, TEST @ X.T) if square else (X, TEST)
    assert_same(model.fit(samples, TWO), to_sklearn(model), test)


@pytest.mark.parametrize(
    ("name", "y"), [("LinearSVC", TWO), ("LinearSVC", FOUR), ("LinearSVR", REAL)]
)
@pytest.mark.parametrize("intercept", [True, False])
def test_linear_models(name, y, intercept):
    parameters = {"fit_intercept": intercept, "random_state": 0}
    ours, exported, _, imported = both_ways(name, parameters, X, y, sp.csr_array(TEST))
    assert not np.shares_memory(ours.coef_, exported.coef_)
    assert_same(imported.set_params(warm_start=True).fit(X, y), imported)
    assert imported.duality_gap_ <= imported.tol


@pytest.mark.parametrize("y", [TWO, FOUR])
def test_the_logistic_loss_keeps_its_probabilities(y):
    ours = LinearSVC(loss="logistic").fit(X, y)
    assert_same(ours, exported := to_sklearn(ours))
    assert_allclose(exported.predict_proba(TEST), ours.predict_proba(TEST), rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="undo its class weights"):
        to_sklearn(ours.set_params(class_weight={y[0]: 3}).fit(X, y))


@pytest.mark.parametrize(
    "model", [SVC(kernel="linear"), SVC(kernel=2 * k.Linear()), SVC(), KernelRidge(kernel="rbf")]
)
@pytest.mark.parametrize(("shift", "atol"), [(1e3, 1e-9), (1e8, 1e-6)])
def test_data_far_from_zero(model, shift, atol):
    frame, test = (pd.DataFrame(each + shift, columns=list("pqrs")) for each in (X, TEST))
    model.fit(frame, REAL if isinstance(model, KernelRidge) else FOUR)
    assert_same(model, to_sklearn(model), test, atol)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_linear_kernel_on_unscaled_data(form):
    samples, y = datasets.load_breast_cancer(return_X_y=True)
    for model in (SVC(kernel="linear", C=10), KernelRidge()):
        assert_same(model.fit(form(samples[::5]), y[::5]), to_sklearn(model), form(samples))


def test_values_that_scikit_learn_would_get_wrong_are_refused():
    apart = X + 1e8 * (np.arange(60) % 2)[:, None]
    with pytest.raises(ValueError, match="cancel"):
        to_sklearn(KernelRidge(kernel="rbf").fit(apart, REAL))
    with pytest.raises(ValueError, match="cancel"):
        from_sklearn(kernel_ridge.KernelRidge(kernel="rbf").fit(X + 1e7, REAL))


def nested(machine):
    columns = ColumnTransformer([("scaled", StandardScaler(), [0, 1])], remainder="passthrough")
    inner = make_pipeline(FunctionTransformer(lambda rows: 2 * rows), machine)
    return Pipeline([("columns", columns), ("skipped", "passthrough"), ("inner", inner)])


@pytest.mark.parametrize(("convert", "kind"), [(to_sklearn, SVC), (from_sklearn, svm.SVC)])
def test_pipelines_are_copied_around_their_models(convert, kind):
    model = nested(GridSearchCV(kind(), {"C": [1, 9]}, cv=2)).fit(X, FOUR)
    before, converted = model.decision_function(TEST), convert(model)
    assert_same(model, converted)
    assert {type(converted[-1][-1]), kind} == {SVC, svm.SVC}
    converted[0].named_transformers_["scaled"].mean_ += 1
    converted[-1][-1].support_vectors_ += 1
    converted[-1][-1].dual_coef_ *= 2
    assert_array_equal(model.decision_function(TEST), before)
    calibrated = CalibratedClassifierCV(kind(), cv=2).fit(X, FOUR)
    assert_allclose(convert(calibrated).predict_proba(TEST), calibrated.predict_proba(TEST))


def test_the_result_runs_without_gramian(tmp_path):
    model = make_pipeline(StandardScaler(), SVC(kernel=2 * k.Laplacian())).fit(X, FOUR)
    (path := tmp_path / "model").write_bytes(pickle.dumps((to_sklearn(model), TEST)))
    script = (
        "import pickle, sys; sys.modules['gramian'] = sys.modules['numba'] = None\n"
        "model, X = pickle.load(open(sys.argv[1], 'rb')); print(*model.predict(X))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert output.split() == model.predict(TEST).tolist()


class Doubled(k.RBF):
    def gram(self, X, Y):
        return 2 * k.RBF(self.gamma)(X, Y)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (SVC(kernel=k.Matern()), "no kernel that equals Matern"),
        (SVC(kernel=Doubled(1.0)), "no kernel that equals Doubled"),
        (KernelRidge(kernel=k.RBF([1, 2, 3, 4])), "no kernel that equals RBF"),
        (SVC(kernel=k.RBF() + k.Linear()), "no kernel that equals Sum"),
        (SVC(kernel=partial(k.RBF(1.0))), "holds a gramian.kernels.RBF"),
        (SVR(kernel="laplacian", epsilon=100), "no support vectors"),
        (make_pipeline(gramian.RandomFourierFeatures(), LinearSVC()), "RandomFourierFeatures"),
        (gramian.KernelRidgeClassifier(), "Got gramian.approximation.KernelRidgeClassifier"),
        (svm.SVC(), "converts gramian's"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(model, reason):
    model.fit(X, TWO)
    with pytest.raises(ValueError, match=reason):
        to_sklearn(model)


@pytest.mark.parametrize(("convert", "kind"), [(to_sklearn, SVC), (from_sklearn, svm.SVC)])
def test_what_is_no_fitted_model(convert, kind):
    for model in (kind(), make_pipeline(StandardScaler(), kind())):
        with pytest.raises(NotFittedError):
            convert(model)
    for thing in (None, "model.pkl", kind, StandardScaler().fit(X)):
        with pytest.raises(TypeError, match="holds none"):
            convert(thing)
