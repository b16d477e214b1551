"""Every output of a tiny problem, as its loss and the coefficients of the truth's lead over it."""

import itertools

import numpy as np


def matchings(n, m, partial):
    for partners in itertools.product(range(-1, m), repeat=n):
        used = [v for v in partners if v >= 0]
        if len(set(used)) == len(used) and (partial or len(used) == min(n, m)):
            yield partners


def rankings(gains, k, unit, slope):
    def dcg(order):
        return sum(gains[i] / np.log2(place + 2) for place, i in enumerate(order[:k]))

    ideal = dcg(np.argsort(-gains))
    for order in itertools.permutations(range(len(gains))):
        loss, row = ideal - dcg(order), np.zeros(len(gains))
        for above, below in itertools.combinations(order, 2):
            if gains[above] < gains[below]:
                loss += slope * (gains[below] - gains[above])
                row[below] += unit
                row[above] -= unit
        yield loss, row


def f1_labellings(P, N, ratio):
    truth = np.arange(P + N) < P
    for labels in map(np.array, itertools.product([0, 1], repeat=P + N)):
        f1 = 2 * labels[:P].sum() / (P + labels.sum())
        yield 2 * P * (1 - f1), (truth - labels) * np.where(truth, 1, ratio)


def pair_labellings(P, N):
    for swaps in itertools.product([0, 1], repeat=P * N):
        table = np.reshape(swaps, (P, N)) / N
        yield table.sum(), np.r_[table.sum(axis=1), -table.sum(axis=0)]


def top_choices(P, N, k):
    truth = np.arange(P + N) < P
    for top in itertools.combinations(range(P + N), k):
        chosen = np.isin(np.arange(P + N), top)
        missed, wrong = truth & ~chosen, chosen & ~truth
        loss = min(k, P) - (truth & chosen).sum()
        yield loss, loss * (missed / max(missed.sum(), 1) - wrong / max(wrong.sum(), 1))
