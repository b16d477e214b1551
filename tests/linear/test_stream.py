"""`fit_stream` against `fit`, and what can go wrong on the way."""

import errno
import os
import pickle
import signal
import tempfile
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import ConvergenceWarning

from gramian._solvers.linear import Cache, DualCachedLoops
from gramian.io import iter_svmlight, read_svmlight
from gramian.linear import LinearSVC, _source
from tests.linear.reference import LOSSES, PENALTIES, machine, objective, problem

# Holds a fifth of the samples of `problem(n=400)`.
SMALL = 0.012


@pytest.fixture(autouse=True)
def small_blocks_and_nothing_left(monkeypatch, tmp_path):
    monkeypatch.setattr(_source, "_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(_source, "_BLOCK_ENTRIES", 2_000)
    (tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))
    yield
    assert not any(thread.name == "gramian-trainer" for thread in threading.enumerate())
    assert not list((tmp_path / "spill").iterdir())


def batches(*arrays, size=70):
    return [tuple(a[k : k + size] for a in arrays) for k in range(0, arrays[0].shape[0], size)]


def dump(path, X, y, zero_based=False, comment=None):
    dump_svmlight_file(X, y, str(path), zero_based=zero_based, comment=comment)
    return path


def assert_as_fit(model, X, y, weights=None):
    exact = clone(model).set_params(tol=1e-8).fit(X, y, weights)
    assert model.duality_gap_ <= model.tol
    assert -model.dual_objective_ <= exact.objective_ * (1 + 1e-9)
    assert exact.objective_ * (1 - 1e-7) <= model.objective_ <= exact.objective_ / (1 - model.tol)
    assert_allclose(model.coef_, exact.coef_, atol=0.15, strict=True)
    assert_allclose(model.intercept_, exact.intercept_, atol=0.15, strict=True)
    if getattr(model, "class_weight", None) is None and weights is None:
        assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-9)


@pytest.mark.parametrize("cache_size", [SMALL, 200])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_reaches_the_solution_of_fit(loss, penalty, cache_size, tmp_path):
    X, y = problem(loss, n=400)
    model = machine(loss, penalty=penalty, C=0.1, cache_size=cache_size, tol=1e-3)
    assert_as_fit(model.fit_stream(dump(tmp_path / "data", X, y)), X, y)


@pytest.mark.parametrize("cache_size", [SMALL, 200])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 3, "c": 0}])
@pytest.mark.parametrize("order", ["dacb", "ab", "ba", "cab"])
def test_classes_and_columns_that_come_late(order, class_weight, cache_size, rng):
    X, y = problem(n=400, n_classes=len(order))
    X, y = X[y.argsort()], np.array(list(order))[np.sort(y)]
    X[:210, 5:] = 0
    weights = rng.integers(3, size=len(y)) * (np.arange(len(y)) >= 70)
    source = [
        (sp.csr_array(part[:, : 5 if k < 3 else None]), *rest)
        for k, (part, *rest) in enumerate(batches(X, y, weights))
    ]
    if isinstance(class_weight, dict):
        class_weight = {label: class_weight[label] for label in class_weight if label in order}
    model = machine("hinge", C=0.05, class_weight=class_weight, cache_size=cache_size)
    assert_as_fit(model.fit_stream(source), X, y, weights)
    assert model.classes_.tolist() == sorted(order)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_large_c_with_a_small_cache(loss):
    X, y = problem(n=400)
    model = machine(loss, C=100, cache_size=SMALL, tol=1e-3)
    assert_as_fit(model.fit_stream(batches(X, y)), X, y)


def test_a_cache_smaller_than_one_sample():
    X, y = problem()
    assert_as_fit(machine("hinge", C=0.02, cache_size=1e-6).fit_stream(batches(X, y)), X, y)


@pytest.mark.parametrize("cache_size", [2 * SMALL, 200])
def test_unscaled_data(cache_size):
    X, y = problem(n=400)
    X = X * np.logspace(0, 2, X.shape[1]) + 10
    assert_as_fit(machine("hinge", cache_size=cache_size).fit_stream(batches(X, y)), X, y)


def test_the_cache_fills_with_samples_near_the_margin(monkeypatch):
    X, y = problem(n=3000, d=5)
    seen, run_pass = [], DualCachedLoops.run_pass
    monkeypatch.setattr(
        DualCachedLoops, "run_pass", lambda loops, b: (seen.append(loops.cache), run_pass(loops, b))
    )
    model = machine("hinge", C=0.1, cache_size=0.04, tol=1e-6).fit_stream(batches(X, y))
    distances, cache = abs((2 * y - 1) * model.decision_function(X) - 1), seen[0]
    assert 12 * len(cache.rows(5, 1).values) + 64 * cache.count <= 0.04 * 2**20
    assert np.median(distances[cache.samples()[0]]) < np.median(distances) / 3


def test_is_reproducible_if_the_data_fit_in_the_cache():
    source = batches(*problem(n=400, n_classes=3))
    assert_array_equal(*(machine("hinge").fit_stream(source).coef_ for _ in range(2)))


@pytest.mark.parametrize(("name", "expected"), [("a9a", 11433.8), ("w8a", 6604.9)])
def test_liblinear_objectives(data, name, expected, monkeypatch):
    monkeypatch.undo()
    path = data / name / f"{name}.gz"
    model = machine("hinge", fit_intercept=False, cache_size=2)
    assert model.fit(*read_svmlight(path)).objective_ == pytest.approx(expected, rel=2e-4)
    assert model.fit_stream(path).objective_ == pytest.approx(expected, rel=2e-4)


def test_files_share_a_base_that_the_model_keeps(tmp_path):
    X, y = problem()
    X[:100, 0] = 0
    first = dump(tmp_path / "first", X[:100], y[:100], zero_based=True)
    second = dump(tmp_path / "second", X[100:], y[100:], zero_based=True)
    model = machine("hinge").fit_stream([first, str(second)])
    assert_as_fit(model, X, y)
    assert (model.zero_based_, model.n_features_in_) == (True, 12)
    assert_allclose(model.decision_function([first, second]), model.decision_function(X))
    [(part, _)] = iter_svmlight(first, model.n_features_in_, model.zero_based_)
    assert_array_equal(model.predict(part), model.predict(first))
    (tmp_path / "unseen").write_text("1 1:2 500:1\n")
    expected = 2 * model.coef_[0, 1] + model.intercept_
    assert_allclose(model.decision_function(tmp_path / "unseen"), expected)
    assert_as_fit(model.set_params(warm_start=True).fit_stream(first), X[:100], y[:100])
    assert machine("hinge").fit_stream(second, n_features=20).coef_.shape == (1, 20)
    with pytest.raises(ValueError, match="knows where their indices start"):
        model.fit(X, y).predict(first)


def test_a_base_that_would_be_a_guess_is_asked_for(tmp_path):
    X, y = problem()
    X[:, 0] = 0
    bare, headed = dump(tmp_path / "bare", X, y, True), dump(tmp_path / "headed", X, y, True, "x")
    with pytest.raises(ValueError, match=r"bare: can't tell .* zero_based=True"):
        LinearSVC().fit_stream(bare, n_features=12)
    assert_as_fit(LinearSVC().fit_stream(bare, n_features=12, zero_based=True), X, y)
    assert_as_fit(model := LinearSVC().fit_stream(headed, n_features=12), X, y)
    for path in (bare, dump(tmp_path / "from one", X, y, False, "x")):
        assert_allclose(model.decision_function(path), model.decision_function(X))

    guessed = pickle.loads(pickle.dumps(LinearSVC().fit_stream(bare)))
    assert_array_equal(guessed.predict(bare), guessed.predict(X[:, 1:]))
    for later in (X, headed, dump(tmp_path / "full", X + 1, y, True)):
        with pytest.raises(ValueError, match="again with zero_based"):
            guessed.predict(later)


def test_labels_are_kept_exactly_or_refused(tmp_path):
    X, y = problem(n=400, n_classes=3)
    X, y = X[y.argsort()], np.array([1, 2**53, 2**53 + 1])[np.sort(y)]
    pieces = [
        (part, own.astype(np.uint64) if own.max() > 1 else own) for part, own in batches(X, y)
    ]
    for source in (pieces, dump(tmp_path / "data", X, y)):
        model = machine("hinge").fit_stream(source)
        assert model.classes_.tolist() == [1, 2**53, 2**53 + 1]
        assert model.score(X, y) > 0.7
    (tmp_path / "rounded").write_text("1 1:1\n1e17 1:2\n")
    for source, message in [
        (tmp_path / "rounded", r"line 2: the label 1e\+17"),
        ([(X[:1], np.array([-1])), (X[:1], np.array([2**64 - 1]))], "64-bit"),
        ([(X, y), (X[:2], [1, np.nan])], "Batch 1 .* NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            LinearSVC().fit_stream(source)


def test_sources_of_every_kind(tmp_path):
    X, y = problem()
    model, buffer = machine("hinge", C=0.1, cache_size=SMALL), np.empty((50, 12))

    def reusing():
        yield X[:0], y[:0]
        for part, labels in batches(X, y, size=50):
            buffer[:] = part
            yield buffer, labels.tolist()

    assert_as_fit(model.fit_stream(reusing(), spill=tmp_path / "spill"), X, y)
    assert_as_fit(model.fit_stream(batches(X, y), spill=False), X, y)
    assert_as_fit(model.fit_stream(dump(tmp_path / "data", X, y), spill=False), X, y)
    frame = pd.DataFrame(X).add_prefix("x")
    assert model.fit_stream(batches(frame, y)).feature_names_in_.tolist() == list(frame)
    with pytest.raises(ValueError, match=r"Batch 1 .* columns"):
        model.fit_stream([(frame, y), (frame.iloc[:, ::-1], y)])


@pytest.mark.parametrize("change", ["value", "shorter", "longer", "wider", "generator"])
def test_a_source_that_changes_between_passes(change):
    X, y = problem(n=400)
    later = {
        "value": batches(X, 1 - y),
        "shorter": batches(X, y)[:-1],
        "longer": batches(X, y) * 2,
        "wider": batches(sp.csr_array(np.hstack([X, X])), y),
        "generator": [],
    }
    versions = iter([batches(X, y), later[change]])
    source = type("Fickle", (), {"__iter__": lambda _: iter(next(versions))})()
    with pytest.raises(ValueError, match="changed between passes"):
        machine("hinge", cache_size=SMALL).fit_stream(source, spill=False)


def test_bad_sources(tmp_path):
    X, y = problem()
    path = dump(tmp_path / "data", X, y)
    (tmp_path / "bad").write_text(path.read_text() + "1 3:x\n")
    (tmp_path / "real").write_text("1 1:1\n0.5 1:2\n")
    model = LinearSVC()
    for source, error, message in [
        ([path, tmp_path / "bad"], ValueError, "bad, line 151: the value 'x'"),
        (tmp_path / "real", ValueError, "line 2: the label 0.5"),
        ([path, tmp_path / "absent"], FileNotFoundError, "absent"),
        ([], ValueError, "no samples"),
        (X, TypeError, "source must be"),
        ((X, y), TypeError, "source must be"),
        ([(X, y), (X * np.nan, y)], ValueError, "Batch 1 .* NaN"),
        ([(X, y), (X[:, :3], y)], ValueError, "Batch 1 .* 3 features"),
        ([(X, y), (X, y.astype(str))], ValueError, "mix strings and numbers"),
        ([(X, y[1:])], ValueError, "inconsistent"),
        ([(X, 0 * y)], ValueError, "two classes"),
        ([(X, y, 0 * y)], ValueError, "weight is zero"),
    ]:
        with pytest.raises(error, match=message):
            model.fit_stream(source)
        assert not hasattr(model, "n_features_in_")
    with pytest.raises(ValueError, match="multi_class"):
        LinearSVC(multi_class="crammer_singer").fit_stream(path)


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk(monkeypatch, tmp_path):
    source, path = batches(*problem()), tmp_path / "state"
    LinearSVC(tol=0.1).fit_stream(source, checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"checkpoint .*state: No space"):
        LinearSVC().fit_stream(source, checkpoint=path)
    assert path.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["spill", "state"]

    full = type("Full", (), {"write": no_space, "close": no_space, "tell": lambda _: 0})
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: full())
    with pytest.raises(OSError, match=r"temporary copy .* No space") as caught:
        LinearSVC().fit_stream(source)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_ctrl_c_or_a_failure_in_the_trainer_stops_both_threads(error, monkeypatch):
    X, y = problem(n=400)
    model = machine("hinge", cache_size=SMALL).fit(X, y)
    before, evict, fired = model.coef_, Cache._evict, []  # noqa: SLF001 - to fail in the trainer

    def trouble(cache):
        if error is MemoryError:
            raise MemoryError
        if not fired:
            fired.append(signal.raise_signal(signal.SIGINT))
        evict(cache)

    monkeypatch.setattr(Cache, "_evict", trouble)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error):
            model.fit_stream(batches(X, y))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert model.coef_ is before


@pytest.mark.parametrize("cache_size", [SMALL, 200])
@pytest.mark.parametrize(("penalty", "n_classes"), [("l2", 2), ("l2", 3), ("l1", 2)])
def test_resumes_from_a_checkpoint(penalty, n_classes, cache_size, tmp_path):
    X, y = problem(n=400, n_classes=n_classes)
    path = tmp_path / "state"
    model = machine("squared_hinge", penalty=penalty, C=0.1, cache_size=cache_size, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="raising cache_size"):
        model.fit_stream(batches(X, y), checkpoint=path)
    model.set_params(max_iter=1000).fit_stream(batches(X, y, size=33), checkpoint=path)
    assert_as_fit(model, X, y)
    assert clone(model).fit_stream(batches(X, y), checkpoint=path).n_iter_ <= 1


def test_a_fit_that_dies_has_left_a_checkpoint(tmp_path, monkeypatch):
    X, y = problem(n=400)
    model, run_pass = machine("hinge", cache_size=SMALL), DualCachedLoops.run_pass

    def dying(loops, blocks):
        if loops.solutions[0].n_iter == 3:
            raise SystemExit
        run_pass(loops, blocks)

    with monkeypatch.context() as patch:
        patch.setattr(DualCachedLoops, "run_pass", dying)
        with pytest.raises(SystemExit):
            model.fit_stream(batches(X, y), checkpoint=tmp_path / "state")
    with np.load(tmp_path / "state") as saved:
        assert saved["duals"].any()
    assert_as_fit(model.fit_stream(batches(X, y), checkpoint=tmp_path / "state"), X, y)


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    X, y = problem()
    path = tmp_path / "state"
    LinearSVC().fit_stream(batches(X, y), checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"C=1\.0, but this one has C=2\.0"):
        LinearSVC(C=2).fit_stream(batches(X, y), checkpoint=path)
    for other in [(X * 1.001, y), (X, 1 - y), (X[1:], y[1:])]:
        with pytest.raises(ValueError, match="other data"):
            LinearSVC().fit_stream(batches(*other), checkpoint=path)
    assert path.read_bytes() == before
    for content in (b"", b"notes", before[:-50], before[:900] + bytes(50) + before[950:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a checkpoint, or is damaged"):
            LinearSVC().fit_stream(batches(X, y), checkpoint=path)
    with pytest.raises(FileNotFoundError, match="checkpoint"):
        LinearSVC().fit_stream(batches(X, y), checkpoint=tmp_path / "absent" / "state")


@pytest.mark.parametrize("cache_size", [SMALL, 200])
def test_warm_start_across_fit_and_fit_stream(cache_size):
    X, y = problem(n=400, n_classes=3)
    model = machine("hinge", C=0.1, cache_size=cache_size, warm_start=True).fit(X, y)
    assert model.fit_stream(batches(X, y)).n_iter_ <= 1
    assert model.fit(X, y).n_iter_ == 0
    assert_as_fit(model.set_params(C=0.2).fit_stream(batches(X, y)), X, y)
