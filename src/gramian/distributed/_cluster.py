"""Shards that stay on their workers, and rounds of calls to them that outlive a worker."""

import asyncio
import pickle
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent import futures
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gramian._base import require
from gramian._data import Samples, as_samples, count
from gramian._estimator import check_weights
from gramian._runtime import Array
from gramian.distributed._data import opaque, shards_of, size_of
from gramian.distributed._names import columns_of, in_column_order, paired

Value = TypeVar("Value")
Columns = list[list[Hashable] | None]
"""The names of X's columns and of y's."""

# In seconds: how often to ask whether the workers that we wait for are still there.
_PATIENCE = 0.5
# Shards are moved only if that cuts the busiest worker's load to this share.
_WORTH_MOVING = 0.85
_COUNTS = ("rounds", "messages", "bytes_sent", "bytes_received")
_LOST = (
    "A shard's data was lost or cancelled, and Dask can't make it again. Scattered data is lost "
    "with its worker. Give shards that can be loaded again, such as paths or delayed values, or "
    "scatter with broadcast=True."
)


@dataclass(eq=False)
class Shard:
    """Some of the data, on a worker. Tasks keep in `derived` only what they can make again."""

    X: Samples
    y: Samples
    weights: Array
    derived: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: object, columns: Columns) -> "Shard":
        """`columns` are in the order that all shards share."""
        parts = paired(_checked(given))
        X, y = (in_column_order(*pair) for pair in zip(parts[:2], columns, strict=True))
        X, weights = as_samples(X), parts[2] if len(parts) == 3 else None
        if weights is None or not count(X):
            return cls(X, y, np.ones(count(X)))
        # One shard may have no weight at all, as long as another has some.
        checked = check_weights(np.append(weights, 1.0), count(X) + 1)
        return cls(X, y, checked[:-1])

    def __sizeof__(self) -> int:
        return size_of(self.X, self.y, self.weights)


def _checked(parts: object) -> list[Samples]:
    if not (isinstance(parts, tuple | list) and len(parts) in (2, 3)):
        raise TypeError("A shard must be a tuple (X, y) or (X, y, sample_weight).")
    return list(parts)


def _columns(parts: object) -> Columns:
    return [columns_of(part) or None for part in _checked(parts)[:2]]


def _first_columns(*found: Columns) -> Columns:
    return [next(filter(None, names), None) for names in zip(*found, strict=True)]


def _call(
    function: Callable[..., Value],
    arguments: Sequence[object],
    number: int,
    shard: Shard,
    *shared: object,
) -> Value:
    # A call from an abandoned round may still be at work on the shard.
    lock = shard.derived.setdefault("lock", require("dask.utils", "dask").SerializableLock())
    with lock:
        try:
            return function(shard, *shared, *arguments)
        except ValueError as error:
            error.add_note(f"This is in shard {number}. Rows are counted from its start.")
            raise


def _size(value: object) -> int:
    buffers: list[pickle.PickleBuffer] = []
    head = require("cloudpickle", "dask").dumps(value, 5, buffer_callback=buffers.append)
    return len(head) + sum(buffer.raw().nbytes for buffer in buffers)


def even_homes(homes: Sequence[str], sizes: Array, threads: dict[str, int]) -> list[str]:
    """A worker for each shard, so that threads have like loads and few shards move."""

    def busiest(places: Sequence[str]) -> float:
        return max(sizes[np.equal(places, place)].sum() / threads[place] for place in set(places))

    fair, loads = sizes.sum() / sum(threads.values()), dict.fromkeys(threads, 0)
    even, leaving = list(homes), []
    for k in np.argsort(-sizes, kind="stable"):
        if loads[homes[k]] and loads[homes[k]] + sizes[k] / 2 > fair * threads[homes[k]]:
            leaving.append(k)
        else:
            loads[homes[k]] += sizes[k]
    for k in leaving:
        even[k] = min(((loads[place] + sizes[k]) / threads[place], place) for place in threads)[1]
        loads[even[k]] += sizes[k]
    return even if busiest(even) <= _WORTH_MOVING * busiest(homes) else list(homes)


def _anew(shard: Shard) -> Shard:
    return replace(shard, derived={})


class Cluster:
    """The shards of one fit. `traffic` counts rounds, and what this process sends and receives.

    Calls are tied to the worker that holds their shard, since Dask would otherwise move shards to
    idle workers. If that worker is lost, Dask loads the shard elsewhere and the round is repeated.
    """

    def __init__(self, client: Any, data: object, read: Callable[[str], Shard] | None) -> None:
        self.client, self._dask = client, require("distributed", "dask")
        client.wait_for_workers(1)
        workers = sorted(client.nthreads())
        delayed = require("dask", "dask").delayed
        self._shards, self._names = [], None
        sources = shards_of(data, len(workers))
        columns = delayed(_first_columns)(*map(delayed(_columns, pure=False), sources))
        for number, source in enumerate(sources):
            if isinstance(source, str) and read is None:
                raise TypeError(
                    "Only linear models read svmlight files. Pass shards of (X, y) instead, such "
                    "as [client.submit(load, path) for path in paths]."
                )
            if isinstance(source, str):
                hint = {"workers": [workers[number % len(workers)]], "allow_other_workers": True}
                self._shards.append(client.submit(read, source, pure=False, **hint))
            else:
                self._shards.append(delayed(Shard.of, pure=False)(source, columns))
        if not isinstance(self._shards[0], self._dask.Future):
            # While the names are held, loading one shard again doesn't take all the others.
            self._names, *self._shards = client.compute([columns, *self._shards])
        self._numbers = list(range(len(sources)))
        self._homes: list[str] = []
        self._setup = None
        self._news: list[object] = []
        self.traffic = {"n_shards": len(self)} | dict.fromkeys(_COUNTS, 0)

    def __len__(self) -> int:
        return len(self._shards)

    def keep(self, wanted: Iterable[bool]) -> None:
        """Drop the shards that have nothing to learn from."""
        kept = np.flatnonzero(list(wanted))
        self._shards, self._numbers = (
            [each[k] for k in kept] for each in (self._shards, self._numbers)
        )
        self._homes = []
        if not self._shards:
            raise ValueError("The data has no samples, or none with a positive sample_weight.")

    def spread(self, sizes: Array) -> None:
        """Even out the workers' loads. Dask often leaves one with two shards and another idle."""
        homes, threads = self._locate(), self.client.nthreads()
        if not set(homes) <= set(threads):
            return
        for k, home in enumerate(even_homes(homes, sizes, threads)):
            if home != homes[k]:
                hint = {"workers": [home], "allow_other_workers": True}
                self._shards[k] = self.client.submit(_anew, self._shards[k], pure=False, **hint)
        self._homes = []

    def share(self, setup: object) -> None:
        """Set the second argument of all later calls. It travels once to each worker."""
        self._setup = self._broadcast(setup)

    def _broadcast(self, value: object) -> Any:
        """It leaves this process once, and the workers pass it on."""
        self.traffic["messages"] += 1
        self.traffic["bytes_sent"] += _size(value)
        return self.client.compute(opaque(value))

    def call(self, function: Callable[..., object], *arguments: object) -> list[Any]:
        """Return `function(shard, setup, *arguments)` for each shard."""
        return self.call_each(function, [arguments] * len(self))

    def call_each(
        self, function: Callable[..., Value], arguments: Sequence[Sequence[object]], *news: object
    ) -> list[Value]:
        """Return `function(shard, setup, *news, *own)` for each shard and its own arguments."""
        self._news = [*map(self._broadcast, news)]
        # A round that itself kills its worker would otherwise be repeated for ever.
        allowed = require("dask", "dask").config.get("distributed.scheduler.allowed-failures")
        for _ in range(allowed + 1):
            try:
                if (results := self._attempt(function, arguments)) is not None:
                    break
            except futures.CancelledError as error:
                raise RuntimeError(_LOST) from error
            self._homes = []
        else:
            raise RuntimeError(
                f"A worker died in each of {allowed + 1} attempts at one round, most likely for "
                "lack of memory. See the workers' logs, and give them more memory or less data."
            )
        self.traffic["rounds"] += 1
        self.traffic["messages"] += 2 * len(self)
        self.traffic["bytes_sent"] += sum(map(_size, arguments))
        self.traffic["bytes_received"] += _size(results)
        return results

    def _locate(self) -> list[str]:
        while True:
            self._dask.wait(self._shards)
            for shard in self._shards:
                if shard.status == "error":
                    shard.result()
            holders = self.client.who_has(self._shards)
            if all(holders.get(shard.key) for shard in self._shards):
                return [min(holders[shard.key]) for shard in self._shards]
            time.sleep(0.05)

    def _attempt(
        self, function: Callable[..., Value], arguments: Sequence[Sequence[object]]
    ) -> list[Value] | None:
        """The results of a round, or None if a worker was lost during it."""
        client = self.client
        self._homes = self._homes or self._locate()
        calls = [
            client.submit(
                partial(_call, function, own, number),
                shard,
                self._setup,
                *self._news,
                workers=[home],
                pure=False,
            )
            for own, number, shard, home in zip(
                arguments, self._numbers, self._shards, self._homes, strict=True
            )
        ]
        gathering = client.gather(calls, asynchronous=True)
        results = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
        try:
            while not futures.wait([results], _PATIENCE).done:
                if not set(self._homes) <= set(client.nthreads()):
                    return None
            return results.result()
        finally:
            # This also ends the gathering. Cancelling that would make asyncio log a traceback.
            for call in calls:
                call.release()

    def close(self) -> None:
        """Free the workers' memory, even while a traceback holds on to this object."""
        self._shards, self._news, self._names, self._setup = [], [], None, None
