"""One against one: each pair's samples, its kernel values, and the table of their results."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gramian._base import Fields
from gramian._estimator import TrainingSet, check_two_classes, weigh_classes
from gramian._gram import Encoding, LazyGram, Matrix, evaluate
from gramian._runtime import Array, Resources
from gramian._solvers.smo import FEWEST_LOCAL, Labels, Machine, Status
from gramian.svm._fitting import convergence, model_fields, without_arrays
from gramian.svm._layout import all_pairs

# Above this cost in nanoseconds, sharing kernel values between pairs is worth copying them.
SHARING_COST = 12.0
# With less work than this in the whole matrix, threads would only wait for the GIL.
_THREADED_WORK = 5e5

ClassWeight = Mapping[Any, float] | str | None


class Classes(NamedTuple):
    """The labels of a fit. Samples go by their positions among those of nonzero weight."""

    names: Array
    factors: Array
    """Each class's weight."""
    totals: Array
    """Each class's sum of sample weights, or 0 if it has no weight itself."""
    members: list[Array]
    sample_weights: Array
    class_weights: Array

    @classmethod
    def of(cls, labels: Array, weights: Array, class_weight: ClassWeight) -> "Classes":
        names, codes = np.unique(labels, return_inverse=True)
        factors = weigh_classes(class_weight, names, codes, weights)
        totals = np.bincount(codes, weights) * (factors > 0)
        check_two_classes(totals)
        codes, weights = codes[weights > 0], weights[weights > 0]
        members = [np.flatnonzero((codes == code) & here) for code, here in enumerate(totals > 0)]
        return cls(names, factors, totals, members, weights, factors[codes])

    @property
    def sign(self) -> float:
        """scikit-learn's attributes for two classes have the opposite sign to LIBSVM's."""
        return -1.0 if len(self.names) == 2 else 1.0

    def trainable(self) -> Array:
        """For each pair, whether both its classes have samples."""
        first, second = all_pairs(len(self.names))
        return (self.totals[first] > 0) & (self.totals[second] > 0)

    def pair(self, number: int) -> "Pair":
        first, second = (side[number] for side in all_pairs(len(self.names)))
        ids = np.concatenate([self.members[first], self.members[second]])
        in_first = np.arange(len(ids)) < len(self.members[first])
        signs = np.where(in_first, 1.0, -1.0)
        labels = Labels(signs, self.sample_weights[ids], self.class_weights[ids])
        return Pair(number, np.where(in_first, second - 1, first), ids, labels)


class Pair(NamedTuple):
    """Two classes' samples `ids`, the first's first, and their `rows` in the coefficient matrix."""

    number: int
    rows: Array
    ids: Array
    labels: Labels


class PairGrams:
    """The kernel values of all pairs of classes, within one memory budget.

    A pair's cache doesn't depend on how many pairs are trained at once, so neither does the model.
    """

    def __init__(self, samples: Encoding, classes: Classes, resources: Resources) -> None:
        self.samples, self.classes, members = samples, classes, classes.members
        sizes, cache_bytes = sorted(len(ids) for ids in members), resources.cache_bytes
        pair_bytes = 8.0 * (sizes[-1] + sizes[-2]) ** 2
        own_bytes = 8.0 * sum(size**2 for size in sizes)

        # A class's own block is the same in all its pairs.
        self.own_blocks = None
        if (
            len(members) > 2
            and samples.cost > SHARING_COST
            and own_bytes + 1.5 * pair_bytes <= cache_bytes
        ):
            self.own_blocks = [
                evaluate.training_matrix(samples.take(ids), resources) for ids in members
            ]
            cache_bytes, pair_bytes = cache_bytes - own_bytes, 1.5 * pair_bytes
        self.resources = resources.with_cache(cache_bytes)

        self.n_workers = threads_across_pairs(samples, resources) if len(members) > 2 else 1
        # If only a few pairs fit, it is better for all the threads to work on one.
        if LazyGram.is_worth_caching(samples) and self.n_workers * pair_bytes > cache_bytes:
            self.n_workers = 1

    def gram(self, pair: Pair, n_at_once: int = 1) -> LazyGram:
        resources = self.resources.share(n_at_once)
        if self.own_blocks is None:
            return LazyGram(self.samples.take(pair.ids), resources)
        first, second = (side[pair.number] for side in all_pairs(len(self.own_blocks)))
        rows, columns = (self.samples.take(self.classes.members[at]) for at in (first, second))
        cross = evaluate.matrix(rows, columns, resources)
        values = np.block([[self.own_blocks[first], cross], [cross.T, self.own_blocks[second]]])
        return LazyGram(Matrix.of(self.samples.kernel, values), resources.with_cache(0))

    def for_each(self, numbers: Array, task: Callable[[Pair, LazyGram], None]) -> None:
        """Call `task` on these pairs, side by side where that is quicker."""
        counts = np.array([len(ids) for ids in self.classes.members], float)
        sizes = sum(counts[side[numbers]] for side in all_pairs(len(counts)))
        # The other threads would wait for a pair that is a large share of the work, so it gets all.
        large = (sizes >= FEWEST_LOCAL) & (4 * self.n_workers * sizes**2 > np.square(sizes).sum())
        for pair in map(self.classes.pair, numbers[large].tolist()):
            task(pair, self.gram(pair))
        numbers = numbers[~large]
        n_at_once = min(self.n_workers, len(numbers))

        def run(at: int) -> None:
            task(pair := self.classes.pair(int(numbers[at])), self.gram(pair, n_at_once))

        self.resources.with_threads(n_at_once).run(run, len(numbers))


def threads_across_pairs(samples: Encoding, resources: Resources) -> int:
    worthwhile = samples.threaded and len(samples) ** 2 * samples.cost > _THREADED_WORK
    return resources.n_threads if worthwhile else 1


class PairTable:
    """The pairs' results so far, with LIBSVM's signs. Each pair writes its own entries only."""

    def __init__(self, classes: Classes, calibrated: bool) -> None:
        first, second = all_pairs(len(classes.names))
        present = classes.totals > 0
        self.coefficients = np.zeros((len(present) - 1, len(classes.sample_weights)))
        # A class that has no samples loses to any that has.
        self.intercepts = present[first] * 1.0 - present[second]
        self.objectives, self.violations = np.zeros(len(first)), np.zeros(len(first))
        self.n_iter = np.zeros(len(first), np.int64)
        self.sigmoids = np.tile([[-1.0], [0.0]], len(first)) if calibrated else np.empty((2, 0))
        # Where the compiled loop, which leaves no outcomes, reached max_iter.
        self.stopped = np.zeros(len(first), bool)
        # How the compiled loop's history begins, if that is known.
        self.beginning: list[tuple[int, float]] = []
        self.outcomes: dict[int, Machine] = {}

    def record(self, pair: Pair, machine: Machine) -> None:
        at = pair.number
        self.coefficients[pair.rows, pair.ids] = machine.coefficients
        self.intercepts[at], self.objectives[at] = machine.intercept, machine.objective
        self.n_iter[at] = machine.n_iter
        self.outcomes[at] = without_arrays(machine)

    def machines(self) -> list[Machine]:
        """How the general solver's runs ended, and one machine for all that were `stopped`."""
        stopped = Machine(np.empty(0), 0.0, np.empty(0), status=Status.MAX_ITER)
        ends = [self.outcomes[number] for number in sorted(self.outcomes)]
        return [*ends, stopped] if self.stopped.any() else ends


def pair_fields(
    training: TrainingSet, moved: Encoding, classes: Classes, table: PairTable
) -> Fields:
    """A classifier's fields. Its machines were trained on `moved`."""
    used = np.any(table.coefficients, axis=0)
    by_class = [ids[used[ids]] for ids in classes.members]
    coefficients = table.coefficients.take(np.concatenate(by_class), axis=1)
    coefficients *= classes.sign
    intercepts = classes.sign * table.intercepts
    slowest = int(table.n_iter.argmax())
    # The compiled loop for small pairs reports only its end.
    ends = [*table.beginning, (table.n_iter[slowest], table.violations[slowest])]
    history = table.outcomes[slowest].history if slowest in table.outcomes else ends
    return {
        **model_fields(training, moved, by_class, coefficients, intercepts, table.machines()),
        "classes_": classes.names,
        "class_weight_": classes.factors,
        "_present": classes.totals > 0,
        "n_iter_": table.n_iter.copy(),
        "dual_objective_": table.objectives.copy(),
        "convergence_": convergence(history),
        "probA_": table.sigmoids[0].copy(),
        "probB_": table.sigmoids[1].copy(),
    }
