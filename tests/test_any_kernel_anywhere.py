"""Every kernel in every kernel estimator gives the model of its precomputed matrix."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import gramian
from gramian._data import take
from gramian.kernels import FeatureKernel, Kernel, RadialKernel, Scaled
from tests.catalogue import CASES, VECTORS, N


def largest_penalty(model, X, y):
    return model.C + 0.01 * model.score(X, y)


ESTIMATORS = [
    *(getattr(gramian, name)(tol=1e-9) for name in ("SVC", "NuSVC", "RampSVC", "OneClassSVM")),
    gramian.SVR(tol=1e-9),
    gramian.NuSVR(tol=1e-9),
    gramian.SVCCV(Cs=[0.5, 1, 2], cv=2, scoring=largest_penalty, tol=1e-9),
    gramian.SVRCV(Cs=[1], cv=2, tol=1e-9),
    gramian.KernelRidge(),
    gramian.KernelRidge(n_centers=10, random_state=0),
    gramian.KernelRidgeClassifier(),
    gramian.KernelGPRegressor(noise=0.1, scale=1.0),
    gramian.KernelPCA(3),
    gramian.Nystroem(n_components=10, random_state=0),
    gramian.PivotedCholesky(n_components=10, random_state=0),
]
Y = np.arange(45) % 3


def output(model, X):
    if hasattr(model, "transform"):
        features = model.transform(X)
        return features @ features.T
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize(("kernel", "X"), CASES, ids=[type(each).__name__ for each, _ in CASES])
def test_equals_the_precomputed_model(kernel, X, subtests):
    train, test = take(X, slice(45)), take(X, slice(45, N))
    K_train, K_test = kernel(train), kernel(test, train)
    for estimator in ESTIMATORS:
        with subtests.test(estimator=repr(estimator)):
            model = clone(estimator).set_params(kernel=kernel).fit(train, Y)
            reference = clone(estimator).set_params(kernel="precomputed").fit(K_train, Y)
            model = pickle.loads(pickle.dumps(model))
            assert_allclose(output(model, test), output(reference, K_test), rtol=1e-5, atol=1e-5)

    # Which way a perceptron takes an exact tie depends on rounding, so it is checked on its own.
    model = gramian.KernelPerceptron(kernel=kernel).fit(train, Y)
    expected = K_test[:, model.support_] @ model.dual_coef_.T + model.intercept_
    saved = skops.io.dumps(model)
    names = skops.io.get_untrusted_types(data=saved)
    assert not any(name.startswith("gramian") and "._" in name for name in names)
    assert_allclose(output(skops.io.loads(saved, trusted=names), test), expected, atol=1e-7)


@pytest.mark.parametrize(("kernel", "X"), CASES, ids=[type(each).__name__ for each, _ in CASES])
def test_in_estimators_that_take_kernels_their_own_way(kernel, X, subtests):
    train, test = take(X, slice(45)), take(X, slice(45, N))
    K_train, K_test = kernel(train), kernel(test, train)
    for learner, machine in [
        (gramian.MKLClassifier, gramian.SVC),
        (gramian.MKLRegressor, gramian.SVR),
        (gramian.MKLOneClass, gramian.OneClassSVM),
    ]:
        with subtests.test(estimator=learner.__name__):
            model = learner([("only", kernel)], kernel_scaling=None, tol=1e-8).fit(train, Y)
            reference = machine(kernel="precomputed", tol=1e-9).fit(K_train, Y)
            assert_allclose(output(model, test), output(reference, K_test), rtol=1e-4, atol=1e-4)

    # With every token a landmark, the features have the kernel's own inner products.
    values, vectors = np.linalg.eigh(K_train / K_train.max())
    features = vectors * np.sqrt(np.maximum(values, 0) * K_train.max())
    C, parts = 0.1 / K_train.max(), [slice(at, at + 5) for at in range(0, 45, 5)]
    tags = [[["O", "B-X", "B-Y"][label] for label in Y[part]] for part in parts]
    for tagger in (gramian.SequenceSVM(C), gramian.SegmentSVM(C)):
        with subtests.test(estimator=repr(tagger)):
            model = (
                clone(tagger).set_params(kernel=kernel).fit([take(train, p) for p in parts], tags)
            )
            reference = tagger.fit([features[part] for part in parts], tags)
            assert model.objective_ == pytest.approx(reference.objective_, rel=tagger.tol)
    shifted = [(lambda samples: take(samples, (np.arange(45) + 3) % 45), 0.5)]
    model = gramian.InvariantSVC(shifted, kernel=kernel, C=C).fit(train, Y)
    reference = gramian.InvariantSVC(shifted, kernel="linear", C=C).fit(features, Y)
    assert model.objective_ == pytest.approx(reference.objective_, rel=model.tol)
    assert model.decision_function(test).shape == (N - 45, 3)


def mean_output(model, X, y=None):
    """A score that any estimator has, and that the signs of components don't change."""
    return float(np.abs(output(model, X)).mean())


@pytest.mark.parametrize(("kernel", "X"), CASES, ids=[type(each).__name__ for each, _ in CASES])
def test_in_a_pipeline_in_a_search(kernel, X, subtests):
    """Each candidate scores on a fold as its precomputed matrix does, and the best is refitted."""
    train, test = take(X, slice(45)), take(X, slice(45, N))
    fold = first, second = np.arange(30), np.arange(30, 45)
    K, K_held_out = kernel(take(X, first)), kernel(take(X, second), take(X, first))
    # Every pair of kernel and estimator is tested above. Here each meets a third of the other kind.
    turn = [each for each, _ in CASES].index(kernel) % 3
    for estimator in [*ESTIMATORS, gramian.KernelPerceptron()][turn::3]:
        with subtests.test(estimator=repr(estimator)):
            model = clone(estimator).set_params(kernel=Scaled(kernel))
            pipeline = Pipeline([("same", FunctionTransformer()), ("model", model)])
            grid = {"model__kernel__factor": [1.0, 2.0]}
            search = GridSearchCV(pipeline, grid, scoring=mean_output, cv=[fold]).fit(train, Y)
            model.set_params(kernel__factor=search.best_params_["model__kernel__factor"])
            assert_allclose(output(search, test), output(model.fit(train, Y), test), atol=1e-9)
            if estimator in ESTIMATORS:
                reference = clone(estimator).set_params(kernel="precomputed")
                scores = [
                    mean_output(reference.fit(a * K, Y[first]), a * K_held_out) for a in (1, 2)
                ]
                assert_allclose(search.cv_results_["mean_test_score"], scores, 1e-4, 1e-5)


@pytest.mark.parametrize("name", sorted(PAIRWISE_KERNEL_FUNCTIONS))
@pytest.mark.filterwarnings("ignore:.*(indefinite|positive (semi-)?definite|[Ss]ingular)")
def test_every_name_means_the_same_kernel_in_every_estimator(name, subtests):
    train, test = VECTORS[:45], VECTORS[45:]
    settings = {"gamma": 0.02, "degree": 2, "coef0": 0.5}
    K = pairwise_kernels(VECTORS, train, name, filter_params=True, **settings)
    for estimator in ESTIMATORS:
        with subtests.test(estimator=repr(estimator)):
            reference = clone(estimator).set_params(kernel="precomputed").fit(K[:45], Y)
            model = clone(estimator).set_params(kernel=name, **settings).fit(train, Y)
            assert_allclose(output(model, test), output(reference, K[45:]), rtol=1e-5, atol=1e-5)


def test_nothing_is_left_out():
    kernels = [part for kernel, _ in CASES for part in (kernel, *kernel.get_params().values())]
    public = [getattr(gramian.kernels, name) for name in gramian.kernels.__all__]
    expected = {each for each in public if isinstance(each, type) and issubclass(each, Kernel)}
    assert expected - set(map(type, kernels)) == {Kernel, FeatureKernel, RadialKernel}

    own_way = {"InvariantSVC", "KernelPerceptron", "SegmentSVM", "SequenceSVM"}
    # These two need a spectrum or explicit features, and have their own lists of kernels.
    special = {"KernelFeatures", "RandomFourierFeatures"}
    estimators = [getattr(gramian, name) for name in gramian.__all__]
    expected = {
        e.__name__ for e in estimators if "kernel" in getattr(e, "_get_param_names", list)()
    }
    # A density's `kernel` is the name of a window, as in scikit-learn.
    expected.remove("KernelDensity")
    assert expected == {type(each).__name__ for each in ESTIMATORS} | own_way | special
