"""Support vector machines on shards."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import clone, is_regressor

from gramian._base import Fields, adopt, fields_of
from gramian._data import take
from gramian._estimator import (
    Inputs,
    Monitor,
    TrainingSet,
    check_labels,
    check_targets,
    encode,
    is_precomputed,
    validated,
    warn_beside_function,
)
from gramian._gram import (
    Encoding,
    brought_near,
    centred,
    diagonal,
    kernel_spread,
    moved,
    probes,
    target_scale,
)
from gramian._runtime import Array, Resources
from gramian._solvers.graph import Floods
from gramian._solvers.smo import Coordinator, Entries, Labels, Machine
from gramian.distributed._cluster import Cluster, Shard
from gramian.distributed._machines import (
    Job,
    Recipe,
    Scales,
    Sides,
    classify,
    classify_nu,
    enclose,
    regress,
)
from gramian.distributed._rounds import Rounds, Setup
from gramian.distributed._survey import Reader, Survey, draw, names, resolved, survey
from gramian.io import join_classes
from gramian.svm import (
    SVC,
    SVR,
    Calibration,
    CheckY,
    Classes,
    ClassSettings,
    NuSVC,
    NuSVR,
    OneClassSVM,
    Pair,
    PairTable,
    Settings,
    all_pairs,
    no_targets,
    pair_fields,
    report,
    single_fields,
)

SVMS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)


def _targets(check_y: CheckY, classes: Array | None, shard: Shard) -> Array:
    y = check_y(shard.y, len(shard.weights))
    return y if classes is None else np.searchsorted(classes, y.astype(classes.dtype))


def _labels(shard: Shard, setup: Setup, start: int) -> tuple[Array, ...]:
    """The positions, classes, weights and names of the samples of nonzero weight."""
    kept = np.flatnonzero(shard.weights)
    own = names(setup.kernel, take(shard.X, kept), start)
    return start + kept, setup.targets(shard)[kept], shard.weights[kept], own


class _Trained(NamedTuple):
    """A machine whose coefficients are those of the samples at these positions."""

    positions: Array
    machine: Machine

    def among(self, positions: Array) -> Machine:
        """With a coefficient for each of these, which include its own."""
        order, coefficients = positions.argsort(), np.zeros(len(positions))
        coefficients[order[np.searchsorted(positions, self.positions, sorter=order)]] = (
            self.machine.coefficients
        )
        return replace(self.machine, coefficients=coefficients)


class _Fit:
    """The data of one fit, as far as this process knows it."""

    def __init__(self, model: Any, cluster: Cluster) -> None:
        self.cluster, self.settings = cluster, Settings.of(model)
        self.resources = resources = Resources.of(model.n_jobs, model.cache_size)
        owner, classifies = self.settings.owner, isinstance(model, SVC | NuSVC)
        check = check_labels if classifies else check_targets
        check_y = no_targets if isinstance(model, OneClassSVM) else partial(check, owner)
        cluster.share(Reader(self.settings.kernel, check_y, classifies))
        found: list[Survey | None] = cluster.call(survey)
        used = [bool(own and own.counts.any()) for own in found]
        cluster.keep(used)
        filled = [own for own in found if own]
        if len({own.width for own in filled}) > 1:
            raise ValueError("The shards' samples X have different numbers of features.")
        self.surveys = [own for own in filled if own.counts.any()]
        self.sizes = np.array([own.counts.sum() for own in self.surveys])
        cluster.spread(self.sizes)
        ends = np.cumsum([0, *(own.n_samples if own else 0 for own in found)])
        self.rounds = Rounds(cluster, starts := ends[:-1][used], resources)
        self.shape = (int(ends[-1]), *filled[0].width)
        # A class counts even if it has no weight.
        self.values = (join_classes if classifies else np.concatenate)(
            [own.values for own in filled]
        )
        self.totals = np.concatenate([own.totals for own in filled])

        # These are the samples by which a fit in memory judges the kernel's scale and origin.
        self.probes, _ = draw(cluster, starts, self.sizes, probes(self.sizes.sum()))
        self.inputs = Inputs.read(self.settings.kernel, self.probes.X, owner)
        kernel = resolved(self.inputs, cluster, starts, self.surveys)
        self.encoded = encode(kernel, self.inputs.samples, resources)
        far = not isinstance(model, OneClassSVM) and brought_near(self.encoded) is not self.encoded
        near, origin = centred(self.encoded) if far else (self.encoded, [])
        self.scales = Scales(kernel_spread(near), float(np.abs(diagonal(near)).max()))
        targets = partial(_targets, check_y, np.unique(self.values) if classifies else None)
        self.setup = Setup(kernel, origin, targets, model.n_jobs)
        cluster.share(self.setup)

    def train(
        self, jobs: list[Job], monitor: Monitor[Fields], fields: Callable[[list[_Trained]], Fields]
    ) -> list[_Trained]:
        jobs, solvers = list(jobs), dict[int, Coordinator]()

        def trained(k: int) -> _Trained:
            return _Trained(solvers[k].beta.coefficients().keys, jobs[k].convert(solvers[k]))

        def on_round() -> bool:
            return monitor.step("round", lambda: fields([trained(k) for k in solvers]))

        pending = list(range(len(jobs)))
        while pending:
            recipes = [jobs[k].recipe for k in pending]
            for k, beta in zip(pending, self.rounds.first_values(recipes), strict=True):
                solvers[k] = jobs[k].solver(beta, self.scales.spread)
            self.rounds.run(self.setup, recipes, [solvers[k] for k in pending], on_round)
            following = {k: then(trained(k).machine) for k in pending if (then := jobs[k].then)}
            jobs, pending = [following.get(k, job) for k, job in enumerate(jobs)], list(following)
        return [trained(k) for k in solvers]

    def support(self, trained: Sequence[_Trained]) -> tuple[Array, TrainingSet, Encoding, Array]:
        """The support vectors' positions, them as if they were all the data, moved, and their y.

        One more sample is among them, so that there is one even if a model needs none.
        """
        positions = np.unique(
            np.concatenate([self.probes.positions[:1], *(own.positions for own in trained)])
        )
        (rows, y), kernel = self.rounds.fetch(positions), self.setup.kernel
        encoded = encode(kernel, samples := validated(kernel, rows.X), self.resources)
        training = TrainingSet(kernel, samples, self.inputs.columns, np.arange(len(y)), encoded)
        return positions, training, moved(encoded, self.setup.origin), y

    def placed(self, fields: Fields, positions: Array) -> Fields:
        """Fields that were made from the support vectors alone, as those of all the data."""
        return {
            **fields,
            "support_": positions[cast(Array, fields["support_"])],
            "shape_fit_": self.shape,
        }


def _fit_single(model: Any, fit: _Fit, monitor: Monitor[Fields]) -> tuple[Fields, list[_Trained]]:
    options, parameters = fit.settings.options, model.get_params(deep=False)
    if is_regressor(model):
        tube = parameters.get("epsilon", 0.0), parameters.get("nu", 0.0)
        job = regress(fit.sizes, options, target_scale(fit.values, fit.totals), model.C, *tube)
    else:
        job = enclose(fit.sizes, options, fit.totals.sum(), model.nu, fit.scales)

    def fields(trained: list[_Trained]) -> Fields:
        positions, training, near, _ = fit.support(trained)
        return fit.placed(single_fields(training, near, trained[0].among(positions)), positions)

    return fields(trained := fit.train([job], monitor, fields)), trained


def _with_samples(classes: Classes, codes: Array, weights: Array) -> Classes:
    """The same classes, with these samples as their members."""
    members = [np.flatnonzero((codes == k) & (total > 0)) for k, total in enumerate(classes.totals)]
    return classes._replace(
        members=members, sample_weights=weights, class_weights=classes.factors[codes]
    )


class _Folds:
    """The machines behind `probability=True`, on the folds of a fit in memory.

    Which ones `Calibration` asks for is found by a dry run, so that they can all share rounds.
    """

    def __init__(self, fit: _Fit, classes: Classes, settings: ClassSettings) -> None:
        parts = fit.cluster.call_each(_labels, [(start,) for start in fit.rounds.starts.tolist()])
        self.positions, codes, weights, known = map(np.concatenate, zip(*parts, strict=True))
        if known.dtype.kind != "f":
            _, first, inverse = np.unique(known, return_index=True, return_inverse=True)
            known = first[inverse]
        self.classes = _with_samples(classes, codes, weights)
        self.calibration = Calibration.of(known, self.classes, settings.random_state)
        self.table = PairTable(self.classes, True)

    def jobs(self, number: int, whole: Sides, job_for: Callable[[Sides], Job]) -> list[Job]:
        pair, jobs = self.classes.pair(number), []
        order = pair.ids.argsort()

        def ask(labels: Labels, _: Array) -> Machine:
            weights = labels.sample_weights
            recipe = whole.recipe._replace(
                weights=Entries(self.positions[pair.ids[order]], weights[order])
            )
            totals = np.bincount(labels.signs < 0, weights)
            jobs.append(
                job_for(Sides(recipe, int(np.count_nonzero(weights)), totals, whole.factors))
            )
            return Machine(labels.signs, 0.0, labels.signs)

        self.calibration.run(self.table, pair, ask)
        return jobs

    def sigmoids(self, numbers: list[int], trained: Sequence[_Trained]) -> Array:
        """From the machines of those jobs, in their order."""
        machines = (own.machine for own in trained)

        def answer(pair: Pair, *_: object) -> Machine:
            machine = next(machines)
            return replace(machine, decisions=machine.decisions[pair.ids.argsort().argsort()])

        for pair in map(self.classes.pair, numbers):
            self.calibration.run(self.table, pair, partial(answer, pair))
        return self.table.sigmoids


def _fit_pairs(model: Any, fit: _Fit, monitor: Monitor[Fields]) -> tuple[Fields, list[_Trained]]:
    settings, options = ClassSettings.of(model), fit.settings.options
    classes = Classes.of(fit.values, fit.totals, settings.class_weight)
    model._loss(classes)  # noqa: SLF001 - as in its own fit, this refuses an infeasible nu
    counts = np.zeros((len(classes.names), len(fit.surveys)), np.int64)
    for at, own in enumerate(fit.surveys):
        counts[np.searchsorted(classes.names, own.values.astype(classes.names.dtype)), at] = (
            own.counts
        )

    def job_for(sides: Sides) -> Job:
        if isinstance(model, NuSVC):
            return classify_nu(sides, options, model.nu, fit.scales)
        return classify(sides, options, model.C)

    numbers, wholes = np.flatnonzero(classes.trainable()).tolist(), []
    for pair in np.transpose(all_pairs(len(counts)))[numbers]:
        recipe = Recipe(counts[pair].sum(axis=0), (1.0, 1.0), pair=tuple(pair.tolist()))
        wholes.append(
            Sides(recipe, recipe.sizes.sum(), classes.totals[pair], classes.factors[pair])
        )
    jobs = list(map(job_for, wholes))
    if folds := _Folds(fit, classes, settings) if settings.probability else None:
        jobs += [
            job for each in zip(numbers, wholes, strict=True) for job in folds.jobs(*each, job_for)
        ]

    def fields(trained: list[_Trained], sigmoids: Array | None = None) -> Fields:
        positions, training, near, codes = fit.support(trained[: len(numbers)])
        support = _with_samples(classes, codes, np.ones(len(codes)))
        table = PairTable(support, settings.probability)
        for pair, own in zip(map(support.pair, numbers), trained, strict=False):
            table.record(pair, own.among(positions[pair.ids]))
        if sigmoids is not None:
            table.sigmoids = sigmoids
        return fit.placed(pair_fields(training, near, support, table), positions)

    trained = fit.train(jobs, monitor, fields)
    sigmoids = folds.sigmoids(numbers, trained[len(numbers) :]) if folds else None
    return fields(trained, sigmoids), trained[: len(numbers)]


def _fit_here(model: Any, fit: _Fit) -> Fields:
    """A node kernel holds its whole graph in this process, and its samples only name nodes."""
    parts = fit.cluster.call_each(_labels, [(start,) for start in fit.rounds.starts.tolist()])
    positions, codes, weights, _ = map(np.concatenate, zip(*parts, strict=True))
    # A sample of no weight for each class keeps those that have no other.
    classes = np.unique(fit.values)
    X = take(fit.rounds.fetch(positions)[0].X, np.pad(np.arange(len(codes)), (0, len(classes))))
    y, weights = np.append(classes[codes], classes), np.pad(weights, (0, len(classes)))
    alone = clone(model).set_callbacks().fit(X, y, weights)
    declared = fields_of(cast(type, type(alone)))
    return fit.placed({k: value for k, value in vars(alone).items() if k in declared}, positions)


def fit_svm(model: Any, cluster: Cluster, monitor: Monitor[Fields]) -> None:
    """Fit one of the `SVMS`, and report each round to `monitor` with the fields so far."""
    if is_precomputed(model.kernel):
        raise ValueError('A distributed fit needs the kernel itself, and not "precomputed".')
    fit, classifies = _Fit(model, cluster), isinstance(model, SVC | NuSVC)
    if classifies and Floods.of(fit.encoded):
        adopt(model, _fit_here(model, fit))
        return
    fields, trained = (_fit_pairs if classifies else _fit_single)(model, fit, monitor)
    report(fit.settings, fit.setup.kernel, [own.machine for own in trained])
    warn_beside_function(model)
    adopt(model, fields)
