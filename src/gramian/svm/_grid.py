"""Cross-validating a grid of kernels and values of C, computing each kernel's values once."""

import threading
import time
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata
from sklearn import config_context, get_config

from gramian._base import Fields, adopt, is_frame
from gramian._data import Samples, take
from gramian._estimator import Inputs, KernelLike, Monitor, TrainingSet, encode, is_precomputed
from gramian._gram import Encoding, LazyGram, Matrix, brought_near, count_features, evaluate
from gramian._runtime import Array, Resources
from gramian._solvers.graph import Floods
from gramian._solvers.smo import LARGEST_QUICK, Machine, QuickPath, Status, is_in_memory, machines
from gramian.kernels import Kernel
from gramian.svm._base import HeldOut, hold_out
from gramian.svm._classification import SVC
from gramian.svm._fitting import Settings, without_arrays
from gramian.svm._pairs import SHARING_COST, Classes, pair_fields
from gramian.svm._plan import Model, Plan, Point, Setting, read
from gramian.svm._regression import SVR
from gramian.svm._single import SingleProblem, single_fields
from gramian.svm._training import ClassSettings, PairProblem, hinge, train_path

# Two matrices may each take this share of the memory: the best so far or the next, and the present.
_MATRIX_SHARE = 1 / 8
# With fewer samples, one solve keeps few threads busy, and it is better to run several.
_LARGE = 20_000
# Kernels that need no matrix are run this many at a time, so that no thread waits for the others.
_BATCH = 8
# Above this cost of a value in nanoseconds, the best kernel's matrix is kept for the refit.
_COSTLY = 2.0

_Fits = Iterator[tuple[Fields, list[Machine]]]


def alike(first: Any, second: Any) -> bool:
    """Whether two parameter values are surely equal."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if hasattr(first, "get_params"):
        return alike(first.__getstate__(), second.__getstate__())
    if isinstance(first, dict):
        return alike(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(alike, first, second))
    if sp.issparse(first):
        return first.shape == second.shape and not (first != second).nnz
    if isinstance(first, np.ndarray):
        return first.dtype != object and np.array_equal(first, second)
    return isinstance(first, str | bytes | int | float | np.generic) and bool(first == second)


class _Borrowed(TrainingSet):
    """For models that last only until they are scored, and need no samples of their own."""

    def copy(self, positions: Array) -> Samples:
        if is_precomputed(self.kernel):
            return super().copy(positions)
        return take(self.samples, positions)


class _Fold(NamedTuple):
    """A training part, with a target and a weight for each of its samples."""

    training: TrainingSet
    y: Array
    weights: Array


def _fit_path(
    model: Model, points: Sequence[Point], fold: _Fold, resources: Resources
) -> Iterator[tuple[Model, list[Machine]]]:
    """For each point, a fitted model with this one's other parameters, and how its solves ended."""
    parameters = model.get_params(deep=False)
    if isinstance(model, SVC):
        fits = _classifiers(model, points, fold, resources)
    else:
        fits = _regressors(model, points, fold, resources)
    for point, (fields, ends) in zip(points, fits, strict=True):
        yield adopt(type(model)(**parameters | point), fields), ends


def _classifiers(model: SVC, points: Sequence[Point], fold: _Fold, resources: Resources) -> _Fits:
    classes = Classes.of(fold.y, fold.weights, model.class_weight)
    problem = PairProblem.on(ClassSettings.of(model), fold.training, classes)
    tables = train_path(problem, [hinge(point["C"]) for point in points], resources)
    while tables:
        table = tables.pop(0)
        yield pair_fields(fold.training, problem.moved, classes, table), table.machines()


def _regressors(model: SVR, points: Sequence[Point], fold: _Fold, resources: Resources) -> _Fits:
    problem, options = SingleProblem.on(*fold, centre=True), Settings.of(model).options
    gram, guess, last_C = LazyGram(problem.moved, resources), None, np.inf
    samples, quick, finished = problem.moved, None, False
    on_a_path = len(points) > 1 and len(samples) <= LARGEST_QUICK
    if isinstance(samples, Matrix) and is_in_memory(samples) and on_a_path:
        quick = QuickPath(samples, np.tile(np.arange(len(samples)), 2))
    for point in points:
        # C starts again from its smallest value for each epsilon.
        ratio = point["C"] / last_C if last_C < point["C"] else 0.0
        guess, loss = guess if ratio else None, {"epsilon": model.epsilon} | point
        # Where one C was too hard for the quick solver, the larger ones will be too.
        if quick and options.max_iter < 0 and (finished or not ratio):
            tube = machines.tube_problem(problem.y, problem.weights, **loss)
            machine, finished = quick.solve(tube, options.tol, ratio)
            guess = machine.coefficients
        if not finished:
            machine = machines.regress(gram, problem.y, problem.weights, options, guess, **loss)
        guess, last_C = machine.coefficients, point["C"]
        yield single_fields(fold.training, problem.moved, machine), [machine]


class Outcome(NamedTuple):
    """`cv_results_`, its best row refitted, and a machine for each way in which a solve ended."""

    results: dict[str, Any]
    best: int
    model: Model
    machines: list[Machine]


class _Shared(NamedTuple):
    """All the samples, encoded by one resolved kernel, and the folds that resolve to it."""

    setting: int
    inputs: Inputs
    kernel: KernelLike
    encoded: Encoding
    folds: list[int]
    is_matrix: bool
    is_costly: bool
    """Whether the refit gains from a matrix."""


def train(plan: Plan, resources: Resources, monitor: Monitor[Outcome]) -> Outcome:
    """A step is a kernel."""
    grid = _Grid(plan, resources)
    for _ in grid.run(monitor.watched):
        if monitor.step("kernel", grid.outcome):
            break
    return grid.outcome()


class _Grid:
    """A search so far. Scores and times have an entry for each model, step of its path and fold."""

    def __init__(self, plan: Plan, resources: Resources) -> None:
        self.plan, self.resources = plan, resources
        self.weights = np.ones(len(plan.y)) if plan.sample_weight is None else plan.sample_weight
        shape = (len(plan.models), len(plan.paths[0]), len(plan.splits))
        self.scores, self.fit_times, self.score_times = np.full((3, *shape), np.nan)
        self.ends: dict[tuple[Status, bool], Machine] = {}
        self.best: _Shared | None = None
        # The matrices of cheap kernels, whose folds are waiting or done.
        self.in_use: list[Array] = []
        self.spare: list[Array] = []

    def run(self, watched: bool) -> Iterator[int]:
        """Score the models, and yield the number of each when it is done."""
        waiting: list[_Shared] = []
        n_models, n_done, best = len(self.plan.models), 0, -np.inf
        for setting in range(n_models):
            last = None
            for shared in self._encode(setting):
                waiting.append(shared)
                last = shared if shared.is_matrix and shared.is_costly else None
                n_matrices = sum(each.is_matrix for each in waiting)
                # A cheap matrix waits for a second one if its folds would leave threads idle.
                idle = sum(len(each.folds) for each in waiting) % self.resources.n_threads
                if n_matrices and (n_matrices > 1 or last or self.best or watched or not idle):
                    self._run_folds(waiting)
                    waiting = []
                del shared
            if len(waiting) >= _BATCH or setting == n_models - 1:
                self._run_folds(waiting)
                waiting = []
            if last and (score := np.fmax.reduce(self.scores[setting].mean(axis=1))) > best:
                best, self.best = score, last
            if not waiting:
                yield from range(n_done, n_done := setting + 1)

    def outcome(self) -> Outcome:
        """Refit the best so far, with the search's kernel values if they are the right ones."""
        plan, tables = self.plan, (self.scores, self.fit_times, self.score_times)
        results = _tabulate(plan.candidates, *(table[plan.rows, plan.steps] for table in tables))
        best = int(results["rank_test_score"].argmin())
        model, kept = plan.models[plan.rows[best]], np.flatnonzero(self.weights)
        inputs = read(plan.settings, model, plan.X)
        kernel = self._resolve(inputs, np.arange(len(inputs)))
        if self.best and alike(kernel, self.best.kernel):
            encoded = self.best.encoded
        else:
            encoded = encode(kernel, inputs.samples, self.resources)
        encoded = encoded if len(kept) == len(encoded) else encoded.take(kept)
        training = TrainingSet(kernel, inputs.samples, inputs.columns, kept, encoded)
        whole = _Fold(training, plan.y, self.weights)
        [(model, ends)] = _fit_path(model, [plan.points[best]], whole, self.resources)
        self._note(ends)
        return Outcome(results, best, model, list(self.ends.values()))

    def _encode(self, setting: int) -> Iterator[_Shared]:
        plan, model = self.plan, self.plan.models[setting]
        inputs = read(plan.settings, model, plan.X)
        if is_precomputed(inputs.kernel):
            evaluate.check_symmetric(inputs.samples, inputs.kernel)
        groups: list[tuple[KernelLike, list[int]]] = []
        for fold, (train, _) in enumerate(plan.splits):
            kernel = self._resolve(inputs, train)
            if not any(alike(kernel, other) for other, _ in groups):
                groups.append((kernel, []))
            next(folds for other, folds in groups if alike(kernel, other)).append(fold)

        for kernel, folds in groups:
            encoded = encode(kernel, inputs.samples, self.resources)
            is_costly = encoded.cost > _COSTLY
            if is_matrix := self._wants_matrix(encoded, len(folds)):
                encoded = self._matrix(encoded)
            yield _Shared(setting, inputs, kernel, encoded, folds, is_matrix, is_costly)

    def _matrix(self, encoded: Encoding) -> Matrix:
        """With each test part together, and each class within it, all reads are of long runs."""
        plan, parts = self.plan, np.zeros(len(encoded))
        for number, (_, test) in enumerate(plan.splits):
            parts[test] = number
        order = np.lexsort((plan.y, parts) if plan.settings.kind is SVC else (parts,))
        ordered = encoded.take(order)
        if encoded.cost > _COSTLY or not encoded.trusted or not self.spare:
            self.spare.clear()
            values = evaluate.training_matrix(ordered, self.resources)
        else:
            # Getting new pages would take longer than filling them.
            values = evaluate.fill_block(ordered.index(), ordered, self.spare.pop(), self.resources)
        # A user's scorer may keep its models, which point into the matrix.
        if encoded.cost <= _COSTLY and not callable(plan.settings.parameters["scoring"]):
            self.in_use.append(values)
        return Matrix.of(encoded.kernel, values).take(np.argsort(order))

    def _resolve(self, inputs: Inputs, train: Array) -> KernelLike:
        if not len(kept := train[self.weights[train] > 0]):
            raise ValueError("A fold has no training sample with a positive sample_weight.")
        if not isinstance(inputs.kernel, Kernel):
            return inputs.kernel
        return inputs.kernel.resolve_on(take(inputs.samples, kept), self.weights[kept])

    def _wants_matrix(self, encoded: Encoding, n_folds: int) -> bool:
        # A matrix of inner products far from the origin has lost the digits that matter, and one
        # of nodes has lost the graph that shows a flood.
        if (
            isinstance(encoded, Matrix)
            or brought_near(encoded) is not encoded
            or Floods.of(encoded)
        ):
            return False
        if (precompute := self.plan.settings.parameters["precompute"]) != "auto":
            return bool(precompute)
        # Sums of a kernel that collapses are quicker than reading a matrix, and one with few
        # features would lose them, and with them the method that makes a large C quick.
        low_rank = encoded.collapses or count_features(encoded, len(encoded) // 4, self.resources)
        on_a_path = len(self.plan.paths[0]) > 1 and len(encoded) <= LARGEST_QUICK and not low_rank
        reused = n_folds > 1 and LazyGram.is_worth_caching(encoded)
        worthwhile = on_a_path or reused or encoded.cost > SHARING_COST
        return worthwhile and 8 * len(encoded) ** 2 <= _MATRIX_SHARE * self.resources.memory_bytes

    def _parts(self, shared: _Shared, train: Array, test: Array) -> tuple[TrainingSet, Samples]:
        """A fold's training set, and its test samples as the user would have passed them."""
        samples, columns = shared.inputs.samples, shared.inputs.columns
        if is_precomputed(shared.kernel):
            own, held_out = (samples[np.ix_(ids, train)] for ids in (train, test))
            columns = {"n_features_in_": len(train)}
        else:
            X = self.plan.X if is_frame(self.plan.X) else samples
            own, held_out = take(samples, train), take(X, test)
        kept = np.flatnonzero(self.weights[train])
        encoded = shared.encoded.take(train[kept])
        return _Borrowed(shared.kernel, own, columns, kept, encoded), held_out

    def _run_folds(self, batch: list[_Shared]) -> None:
        plan, jobs = self.plan, [(shared, fold) for shared in batch for fold in shared.folds]
        too_few = len(jobs) < self.resources.n_threads and len(plan.y) >= _LARGE
        in_turn = too_few or not all(shared.encoded.threaded for shared in batch)
        share = self.resources.share(1 if in_turn else len(jobs))
        # A user's scorer sees the user's configuration, and needn't be safe for threads.
        config, scoring = get_config(), threading.Lock()

        def run(job: int) -> None:
            shared, number = jobs[job]
            (train, test), setting = plan.splits[number], shared.setting
            start = time.perf_counter()
            training, X = self._parts(shared, train, test)
            fold = _Fold(training, plan.y[train], self.weights[train])
            held_out = HeldOut(X, shared.encoded.take(test), training, share)
            weights = None if plan.sample_weight is None else plan.sample_weight[test]
            points, score_times = plan.paths[setting], self.score_times[setting, :, number]
            fits = _fit_path(plan.models[setting], points, fold, share)
            with config_context(**config):
                for at, (model, ends) in enumerate(fits):
                    fitted = time.perf_counter()
                    hold_out(model, held_out)
                    with scoring:
                        self._note(ends)
                        score = plan.scorer(model, X, plan.y[test], weights)
                    self.scores[setting, at, number] = score
                    score_times[at] = time.perf_counter() - fitted
            solving = time.perf_counter() - start - score_times.sum()
            self.fit_times[setting, :, number] = solving / len(points)

        (self.resources.serial() if in_turn else self.resources).run(run, len(jobs))
        self.spare, self.in_use = self.spare + self.in_use, []

    def _note(self, ends: list[Machine]) -> None:
        for machine in ends:
            if (key := (machine.status, machine.indefinite)) not in self.ends:
                self.ends[key] = without_arrays(machine)


def _tabulate(
    candidates: list[Setting], scores: Array, fit_times: Array, score_times: Array
) -> dict[str, Any]:
    """The table that `GridSearchCV` calls `cv_results_`."""
    results: dict[str, Any] = {}
    for name, values in (("fit_time", fit_times), ("score_time", score_times)):
        results |= {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        given = [candidate[name] for candidate in candidates if name in candidate]
        numeric = all(isinstance(value, Real) for value in given)
        column = np.ma.zeros(len(candidates), np.array(given).dtype if numeric else object)
        column.mask = [name not in candidate for candidate in candidates]
        for row, value in zip(np.flatnonzero(~column.mask), given, strict=True):
            column[row] = value
        results[f"param_{name}"] = column
    results["params"] = candidates
    results |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError(
            "Every candidate has a NaN score in some fold, so there is no best one. "
            "The folds may be too small for this scoring."
        )
    ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), method="min").astype(np.int32)
    summary = {"mean": means, "std": scores.std(axis=1), "rank": ranks}
    return results | {f"{name}_test_score": values for name, values in summary.items()}
