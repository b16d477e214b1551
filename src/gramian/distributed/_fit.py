"""Fitting an estimator on a Dask cluster."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from sklearn.base import clone

from gramian._base import Fields, require, warn
from gramian._estimator import Callbacks, Estimator, fitting
from gramian.approximation import KernelRidge
from gramian.distributed._cluster import Cluster
from gramian.distributed._data import with_any_y
from gramian.distributed._linear import fit_linear, read_shard
from gramian.distributed._ridge import fit_ridge
from gramian.distributed._structured import fit_structured
from gramian.distributed._svm import SVMS, fit_svm
from gramian.io import Layout, as_paths
from gramian.linear import BaseLinear
from gramian.structured import ListStructured
from gramian.svm import OneClassSVM

Model = TypeVar("Model")


def _runner(estimator: object, method: str) -> Callable[..., None]:
    """The function of a model, a cluster and a monitor that leaves such a model fitted."""
    if method not in ("exact", "average"):
        raise ValueError(f'method must be "exact" or "average". Got {method!r}.')
    if isinstance(estimator, BaseLinear):
        if getattr(estimator, "multi_class", "ovr") != "ovr":
            raise ValueError("A distributed fit needs multi_class='ovr'.")
        return partial(fit_linear, average=method == "average")
    if method != "exact":
        raise ValueError('method="average" is for LinearSVC and LinearSVR only.')
    if isinstance(estimator, SVMS):
        return fit_svm
    if isinstance(estimator, KernelRidge):
        if estimator.n_centers is None:
            raise ValueError("A distributed KernelRidge needs n_centers, such as 2000.")
        return fit_ridge
    if isinstance(estimator, ListStructured):
        return fit_structured
    raise TypeError(
        f"{type(estimator).__name__} can't be fitted on shards. These can: SVC, NuSVC, SVR, NuSVR, "
        "OneClassSVM, LinearSVC, LinearSVR, KernelRidge with n_centers, StructuredSVM, "
        "SequenceSVM, SegmentSVM and GraphMatchingSVM. A search over any estimator runs under "
        "joblib's Dask backend."
    )


def fit(
    estimator: Model,
    data: object,
    client: Any = None,
    *,
    method: str = "exact",
    n_features: int | None = None,
    zero_based: bool | str = "auto",
) -> Model:
    """Fit a copy of an estimator to data that stays on the workers of a Dask cluster.

    The fit goes in rounds, in each of which a few vectors of the model's size, or for a kernel SVM
    a working set of samples, travel to and from the shards. It stops on the estimator's own `tol`
    and `max_iter`. If a worker dies, its shards are loaded again elsewhere and the fit goes on.

    Parameters
    ----------
    estimator : estimator
        `SVC`, `NuSVC`, `SVR`, `NuSVR`, `OneClassSVM`, `LinearSVC`, `LinearSVR`, `KernelRidge` with
        `n_centers`, `StructuredSVM`, `SequenceSVM`, `SegmentSVM` or `GraphMatchingSVM`. It is left
        as it is.
    data : tuple, list, or path
        A tuple `(X, y)` or `(X, y, sample_weight)` of Dask arrays, data frames or bags, whose
        blocks are the shards. Data in memory is dealt out to the workers. Or a list of shards,
        each such a tuple, or a future or delayed value that gives one. For linear models, also
        svmlight paths or patterns such as "part-*.svm", which the workers read. Rows that have
        an index and columns that have names are matched by them, or else refused. For
        `OneClassSVM`, y may be None, and an array or a frame X may come alone.
    client : dask.distributed.Client, default=None
        None means the current one.
    method : "exact" or "average", default="exact"
        For linear models, "average" takes one round of training: each shard's samples are
        oversampled to stand for all the data, and the shards' solutions are averaged.
        `duality_gap_` tells how far that may be from the optimum.
    n_features, zero_based
        For files, as in `read_svmlight`. All the files share them.

    Returns
    -------
    estimator
        An ordinary fitted estimator. Its `communication_` is a dict of "n_shards" and
        "rounds", and of this process's "messages", "bytes_sent" and "bytes_received" once the
        shards were in place.

    Examples
    --------
    >>> from dask.distributed import Client
    >>> from sklearn.datasets import make_classification
    >>> from gramian import LinearSVC, distributed
    >>> X, y = make_classification(random_state=0)
    >>> with Client(processes=False, dashboard_address="localhost:0"):
    ...     model = distributed.fit(LinearSVC(), [(X[:50], y[:50]), (X[50:], y[50:])])
    >>> model.duality_gap_ <= model.tol
    True
    """
    dask, distributed = require("dask", "dask"), require("distributed", "dask")
    if not (client is None or isinstance(client, distributed.Client)):
        raise TypeError(
            f"client must be a Dask Client, but got {type(client).__name__}. "
            "Pass the data as one argument: fit(estimator, (X, y))."
        )
    run = _runner(estimator, method)
    data = with_any_y(data) if isinstance(estimator, OneClassSVM) else data
    linear = isinstance(estimator, BaseLinear)
    read = partial(read_shard, Layout(n_features, zero_based)) if linear else None
    if (n_features is not None or zero_based != "auto") and not as_paths(data):
        warn("n_features and zero_based have no effect: they are for svmlight files.", UserWarning)
    try:
        client = client or distributed.get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Start one with dask.distributed.Client(), or pass client=."
        ) from None

    @fitting
    def fit_on_shards(model: Estimator) -> None:
        # Dask's advice about large graphs is meant for data, and these are the model's vectors.
        quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"})
        with quiet, client.as_current(), closing(Cluster(client, data, read)) as cluster:
            # This function stands in for the model's own `fit`. Its steps come as fields.
            start = model._monitor  # noqa: SLF001 - only a fit may start the callbacks
            monitor: Callbacks[Fields] = start(None, None, None, None, dict)
            run(model, cluster, monitor)
            model.communication_ = cluster.traffic
            monitor.finish()

    fit_on_shards(model := clone(estimator))
    return model
