"""Cross-validating a grid of kernels and values of C, computing each kernel's values once."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import config_context, get_config
from sklearn.base import is_classifier

from gramian._base import is_frame
from gramian._data import Samples, take
from gramian._estimator import KernelLike, encode, is_precomputed
from gramian._gram import Encoding, LazyGram, Matrix, evaluate
from gramian._runtime import Array, Resources, memory_limit, run_tasks, thread_count
from gramian._solvers.smo import Machine
from gramian.kernels import Kernel
from gramian.svm._centring import centred
from gramian.svm._folds import Fold, FoldModel, Part, Point
from gramian.svm._pairs import SHARING_COST

# The best kernel's matrix is kept for the refit, so two may each take this share of the memory.
_MATRIX_SHARE = 1 / 8
# With fewer samples, one solve keeps few threads busy, and it is better to run several.
_LARGE = 20_000
# Kernels that need no matrix are run this many at a time, so that no thread waits for the others.
_BATCH = 8

Scorer = Callable[[Any, Samples, Any, Any], float]
"""Takes a model, X, y and sample weights."""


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


@dataclass
class _Shared:
    """All the samples, encoded by one resolved kernel, and the folds that resolve to it."""

    setting: int
    kernel: KernelLike
    X: Samples
    encoded: Encoding
    folds: list[int]
    is_matrix: bool


class Grid:
    """One search. `models` differ in their kernels, and each has a path along which C ascends.

    `scores` and the times have an entry for each model, point of its path and fold.
    """

    def __init__(
        self,
        models: list[FoldModel],
        paths: list[list[Point]],
        data: tuple[Samples, Array, Array | None],
        splits: list[tuple[Array, Array]],
        precompute: bool | str,
    ) -> None:
        self.models, self.paths, self.splits, self.precompute = models, paths, splits, precompute
        self.X, self.y, self.sample_weight = data
        self.n_jobs = models[0].n_jobs
        shape = (len(models), len(paths[0]), len(splits))
        self.scores, self.fit_times, self.score_times = np.full((3, *shape), np.nan)
        self.outcomes: dict[tuple[Any, ...], Machine] = {}
        """A machine, without its arrays, for each way in which a solve has ended."""
        self._best: _Shared | None = None

    def run(self, scorer: Scorer) -> Iterator[int]:
        """Score the models, and yield the number of each when it is done."""
        waiting: list[_Shared] = []
        n_done, best = 0, -np.inf
        for setting in range(len(self.models)):
            last = None
            for shared in self._encode(setting, [train for train, _ in self.splits]):
                if shared.is_matrix:
                    self._run_folds([last := shared], scorer)
                else:
                    waiting.append(shared)
            if len(waiting) >= _BATCH or setting == len(self.models) - 1:
                self._run_folds(waiting, scorer)
                waiting = []
            if last and (score := np.fmax.reduce(self.scores[setting].mean(axis=1))) > best:
                best, self._best = score, last
            if not waiting:
                yield from range(n_done, n_done := setting + 1)

    def refit(self, setting: int, point: Point) -> FoldModel:
        """Fit on all the samples, with the search's kernel values if they are the right ones."""
        shared = next(self._encode(setting, [np.arange(len(self.y))], refit=True))
        part = Part(shared.X, self.y, self.sample_weight, shared.encoded)
        model, machines = next(self.models[setting].path(Fold(shared.kernel, part, part), [point]))
        self._note(machines)
        return model

    def _encode(self, setting: int, trains: list[Array], refit: bool = False) -> Iterator[_Shared]:
        model = self.models[setting]
        samples = model._training_samples(self.X)
        given = model.kernel_
        if is_precomputed(given) and not refit:
            evaluate.check_symmetric(samples, given)
        groups: list[tuple[KernelLike, list[int]]] = []
        for fold, train in enumerate(trains):
            kernel = self._resolve(given, samples, train)
            if not any(alike(kernel, other) for other, _ in groups):
                groups.append((kernel, []))
            next(folds for other, folds in groups if alike(kernel, other)).append(fold)

        for kernel, folds in groups:
            if refit and self._best and alike(kernel, self._best.kernel):
                yield self._best
                continue
            encoded = encode(kernel, samples, Resources.of())
            if is_matrix := not refit and self._wants_matrix(encoded, len(folds)):
                # With each class's samples together, its blocks are read from whole cache lines.
                by_class = np.argsort(self.y, kind="stable")
                order = by_class if is_classifier(model) else np.arange(len(self.y))
                values = evaluate.training_matrix(encoded.take(order), Resources.of(self.n_jobs))
                encoded = Matrix.of(encoded.kernel, values).take(np.argsort(order))
            X = self.X if is_frame(self.X) and not is_precomputed(kernel) else samples
            yield _Shared(setting, kernel, X, encoded, folds, is_matrix)

    def _resolve(self, kernel: KernelLike, samples: Samples, train: Array) -> KernelLike:
        weights = np.ones(len(train)) if self.sample_weight is None else self.sample_weight[train]
        if not weights.any():
            raise ValueError("A fold has no training sample with a positive sample_weight.")
        if not isinstance(kernel, Kernel):
            return kernel
        return kernel.resolve_on(take(samples, train[weights > 0]), weights[weights > 0])

    def _wants_matrix(self, encoded: Encoding, n_folds: int) -> bool:
        # A matrix of inner products far from the origin has lost the digits that matter.
        if isinstance(encoded, Matrix) or centred(encoded) is not encoded:
            return False
        if self.precompute != "auto":
            return bool(self.precompute)
        worthwhile = (
            LazyGram.is_worth_caching(encoded) if n_folds > 1 else encoded.cost > SHARING_COST
        )
        return worthwhile and 8 * len(encoded) ** 2 <= _MATRIX_SHARE * memory_limit()

    def _part(self, shared: _Shared, ids: Array, train: Array) -> Part:
        X = shared.X[np.ix_(ids, train)] if is_precomputed(shared.kernel) else take(shared.X, ids)
        weights = None if self.sample_weight is None else self.sample_weight[ids]
        return Part(X, self.y[ids], weights, shared.encoded.take(ids))

    def _run_folds(self, batch: list[_Shared], scorer: Scorer) -> None:
        jobs = [(shared, fold) for shared in batch for fold in shared.folds]
        # A user's scorer sees the user's configuration, and needn't be safe for threads.
        config, scoring = get_config(), threading.Lock()

        def run(job: int) -> None:
            shared, number = jobs[job]
            train, test = self.splits[number]
            start = time.perf_counter()
            fold = Fold(shared.kernel, *(self._part(shared, ids, train) for ids in (train, test)))
            score_times = self.score_times[shared.setting, :, number]
            points = self.paths[shared.setting]
            with config_context(**config):
                for at, (model, ends) in enumerate(self.models[shared.setting].path(fold, points)):
                    fitted = time.perf_counter()
                    with scoring:
                        self._note(ends)
                        self.scores[shared.setting, at, number] = scorer(model, *fold.test[:3])
                    score_times[at] = time.perf_counter() - fitted
            solving = time.perf_counter() - start - score_times.sum()
            self.fit_times[shared.setting, :, number] = solving / len(points)

        n_threads = thread_count(self.n_jobs)
        too_few = len(jobs) < n_threads and len(self.y) >= _LARGE
        if too_few or not all(shared.encoded.threaded for shared in batch):
            n_threads = 1
        run_tasks(run, len(jobs), n_threads)

    def _note(self, machines: list[Machine]) -> None:
        for machine in machines:
            if (key := (machine.status, machine.indefinite)) not in self.outcomes:
                none = np.empty(0)
                self.outcomes[key] = replace(machine, coefficients=none, decisions=none)
