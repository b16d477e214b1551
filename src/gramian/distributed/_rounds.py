"""The rounds in which a cluster solves support vector machines' problems, all side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from gramian._data import Samples, concatenate, take
from gramian._estimator import KernelLike, encode, validated
from gramian._gram import Encoding, LazyGram, Origin, diagonal, moved
from gramian._runtime import Array, Resources
from gramian._solvers.smo import Coordinator, Entries, Offer, Order, Piece
from gramian.distributed._cluster import Cluster, Shard
from gramian.distributed._machines import Recipe
from gramian.distributed._products import ShardRows

# The variables in a working set. Many machines share `_ALL_SETS`, as far as the smallest allows.
_SMALLEST_SET, _USUAL_SET, _LARGEST_SET, _ALL_SETS = 512, 4096, 8192, 32768


class Setup(NamedTuple):
    """`targets` gives a shard's y as numbers, which for a classifier are those of its classes."""

    kernel: KernelLike
    origin: Origin
    targets: Callable[[Shard], Array]
    n_jobs: int | None

    def encode(self, X: Samples, resources: Resources) -> Encoding:
        return moved(encode(self.kernel, validated(self.kernel, X), resources), self.origin)


class Rows(NamedTuple):
    """Samples, and their ascending positions in all the data."""

    positions: Array
    X: Samples

    def at(self, positions: Array) -> "Rows":
        return Rows(positions, take(self.X, np.searchsorted(self.positions, positions)))


def joined(parts: Sequence[Rows]) -> Rows:
    parts = [part for part in parts if len(part.positions)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    first, second = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return Rows(np.append(first.positions, second.positions), concatenate(first.X, second.X))


def _union(positions: Sequence[Array]) -> Array:
    return np.unique(np.concatenate(positions))


class _News(NamedTuple):
    """What all shards are told in a round. `rows` are the samples whose coefficients changed."""

    number: int
    orders: dict[int, Order]
    rows: Rows


class _State(NamedTuple):
    """A shard after round `number`. `members` are each piece's samples, among the encoded ones."""

    number: int
    members: dict[int, Array]
    pieces: dict[int, Piece]
    reply: tuple[dict[int, Offer], Rows]


def _fetch(shard: Shard, setup: Setup, start: int, ids: Array) -> tuple[Rows, Array]:
    return Rows(start + ids, take(shard.X, ids)), setup.targets(shard)[ids]


def _first_values(shard: Shard, setup: Setup, start: int, recipes: list[Recipe]) -> list[Entries]:
    kept = np.flatnonzero(shard.weights)
    data = setup.targets(shard)[kept], shard.weights[kept], start + kept
    pieces = (recipe.piece(*data)[1:] for recipe in recipes)
    return [Entries(keys, problem.feasible()).nonzero() for problem, keys in pieces]


def _round(
    shard: Shard,
    setup: Setup,
    news: _News,
    start: int,
    quotas: dict[int, Array],
    recipes: dict[int, Recipe],
) -> tuple[dict[int, Offer], Rows] | None:
    """Follow the orders and make offers, or return None if the shard has missed a round."""
    state: _State | None = shard.derived.get("state")
    if state and state.number >= news.number:
        # The round is being repeated for another shard's sake, or nobody waits for this call.
        return state.reply
    # A worker's other threads have shards of their own.
    resources, kept = Resources.of(setup.n_jobs or 1), np.flatnonzero(shard.weights)
    if not (recipes or (state and state.number == news.number - 1)):
        return None
    if "encoded" not in shard.derived:
        X = shard.X if len(kept) == len(shard.weights) else take(shard.X, kept)
        shard.derived["encoded"] = ShardRows(setup.encode(X, resources), resources)
    encoded: ShardRows = shard.derived["encoded"]
    members, pieces = ({}, {}) if recipes or not state else (state.members, state.pieces)
    if recipes:
        data, own = (
            (setup.targets(shard)[kept], shard.weights[kept], start + kept),
            diagonal(encoded.samples),
        )
        for k, recipe in recipes.items():
            members[k], problem, keys = recipe.piece(*data)
            pieces[k] = Piece.at_zero(problem, keys, own[members[k]])
    positions, columns = news.rows.positions, None
    if len(positions):
        columns = setup.encode(news.rows.X, resources)

    def product(ids: Array, coefficients: Entries, rows: Array) -> Array:
        assert columns is not None
        some = columns.take(np.searchsorted(positions, coefficients.keys))
        return encoded.product(ids[rows], some, coefficients.values)

    updated, offers = {}, {}
    for k, order in news.orders.items():
        piece = pieces[k].after(order, partial(product, members[k]))
        updated[k], offers[k] = piece.offer(order, quotas[k])
    offered = _union([offer.candidates.keys // 2 for offer in offers.values()])
    reply = offers, Rows(offered, take(shard.X, offered - start))
    shard.derived["state"] = _State(news.number, members, updated, reply)
    return reply


def _capacity(recipe: Recipe, solver: Coordinator, n_machines: int) -> int:
    """A set that holds all the free variables saves most rounds, but one process solves it."""
    wanted = max(min(int(recipe.sizes.sum()) // 4, _USUAL_SET), 2 * solver.n_free)
    return max(min(wanted, _LARGEST_SET, _ALL_SETS // n_machines), _SMALLEST_SET)


class Rounds:
    """`starts` are the positions of the shards' first samples."""

    def __init__(self, cluster: Cluster, starts: Array, resources: Resources) -> None:
        self.cluster, self.starts, self.resources = cluster, starts, resources
        self._number = 0

    def fetch(self, positions: Array) -> tuple[Rows, Array]:
        """These samples, and their targets."""
        own = np.split(positions, np.searchsorted(positions, self.starts[1:]))
        arguments = [(start, ids - start) for start, ids in zip(self.starts, own, strict=True)]
        rows, targets = zip(*self.cluster.call_each(_fetch, arguments), strict=True)
        return joined(rows), np.concatenate(targets)

    def _own(self, recipes: Sequence[Recipe]) -> list[list[Recipe]]:
        ends = [*self.starts[1:], np.inf]
        return [
            [each.within(*span) for each in recipes] for span in zip(self.starts, ends, strict=True)
        ]

    def first_values(self, recipes: Sequence[Recipe]) -> list[Entries]:
        """For each machine a feasible point, in which each shard has its share of the totals."""
        if not any(recipe.fills for recipe in recipes):
            return [Entries()] * len(recipes)
        arguments = list(zip(self.starts, self._own(recipes), strict=True))
        by_machine = zip(*self.cluster.call_each(_first_values, arguments), strict=True)
        return [Entries(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_machine]

    def run(
        self,
        setup: Setup,
        recipes: Sequence[Recipe],
        solvers: Sequence[Coordinator],
        on_round: Callable[[], bool],
    ) -> None:
        """Take rounds until every solver is done. `on_round` returns True to stop them."""
        rows, fresh = Rows(np.empty(0, np.int64), []), True
        while live := {k: solver for k, solver in enumerate(solvers) if solver.order}:
            self._number += 1
            sizes = {k: _capacity(recipes[k], each, len(live)) for k, each in live.items()}
            quotas = {k: solver.quotas(sizes[k]) for k, solver in live.items()}
            replies: list[Any] = [None] if fresh else self._exchange(live, quotas, rows, None)
            if any(reply is None for reply in replies):
                replies = self._exchange(live, quotas, rows, [recipes[k] for k in live])
            rows, fresh = joined([own for _, own in replies]), False
            self._advance(setup, live, [offers for offers, _ in replies], rows, sizes)
            if on_round():
                for solver in live.values():
                    solver.stop()

    def _exchange(
        self,
        live: dict[int, Coordinator],
        quotas: dict[int, Array],
        at_hand: Rows,
        recipes: list[Recipe] | None,
    ) -> list[Any]:
        """With `recipes`, any shard that isn't through this round yet starts again from zero."""
        orders = {
            k: each.order_from_zero() if recipes else cast(Order, each.order)
            for k, each in live.items()
        }
        needed = _union(
            [each.keys for order in orders.values() for each in order.changes.values()]
            + [at_hand.positions[:0]]
        )
        rows = (
            at_hand.at(needed)
            if np.isin(needed, at_hand.positions).all()
            else self.fetch(needed)[0]
        )
        arguments = [
            (start, {k: quotas[k][at] for k in live}, dict(zip(live, own, strict=False)))
            for at, (start, own) in enumerate(
                zip(self.starts, self._own(recipes or []), strict=True)
            )
        ]
        return self.cluster.call_each(_round, arguments, _News(self._number, orders, rows))

    def _advance(
        self,
        setup: Setup,
        live: dict[int, Coordinator],
        offers: list[dict[int, Offer]],
        rows: Rows,
        sizes: dict[int, int],
    ) -> None:
        encoded, numbers = setup.encode(rows.X, self.resources), list(live)
        n_at_once = min(self.resources.n_threads, len(live)) if encoded.threaded else 1

        def gram_at(positions: Array) -> LazyGram:
            samples = encoded.take(np.searchsorted(rows.positions, positions))
            return LazyGram(samples, self.resources.share(n_at_once))

        def advance(at: int) -> None:
            k = numbers[at]
            live[k].advance([own[k] for own in offers], gram_at, sizes[k])

        self.resources.with_threads(n_at_once).run(advance, len(numbers))
