"""The losses ℓ(score; target), and all that the solvers know of them.

A sample with cost c has a signed dual variable β, and adds β·x to the shared vector. Its conjugate
is g(β) = max_z −βz − c·ℓ(z). Every loss but the logistic one has

    g(β) = −target·β + ε|β| + β² / 4c (if squared)    on an interval.

For classification the targets are ±1.
"""

import math
from typing import NamedTuple

from gramian._arrays import maximum, minimum
from gramian._runtime import Array, borrowing, helper

HINGE, SQUARED_HINGE, EPSILON_INSENSITIVE, SQUARED_EPSILON_INSENSITIVE, LOGISTIC = range(5)
_NAMES = (
    "hinge",
    "squared_hinge",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
    "logistic",
)

# An empty row has no curvature; the floor turns that into a step to the bound.
_FLAT = 1e-300


class Loss(NamedTuple):
    kind: int
    epsilon: float

    @classmethod
    def named(cls, name: str, epsilon: float = 0.0) -> "Loss":
        return cls(_NAMES.index(name), float(epsilon))

    @property
    def smooth(self) -> bool:
        return self.kind not in (HINGE, EPSILON_INSENSITIVE)


@helper
def _shape(loss: Loss, target: float, cost: float) -> tuple[float, float, float]:
    """The interval of β, and the second derivative of a quadratic conjugate."""
    squared = loss.kind == SQUARED_HINGE or loss.kind == SQUARED_EPSILON_INSENSITIVE
    reach, bend = cost, 0.0
    if squared and cost > 0:
        reach, bend = math.inf, 0.5 / cost
    if loss.kind == EPSILON_INSENSITIVE or loss.kind == SQUARED_EPSILON_INSENSITIVE:
        return -reach, reach, bend
    return (0.0 if target > 0 else -reach), (reach if target > 0 else 0.0), bend


@helper
def _logistic_share(share: float, margin: float, stiffness: float) -> float:
    """Solve logit(a) + margin + stiffness·(a − share) = 0 for a."""
    flipped = margin + stiffness * (0.5 - share) < 0
    if flipped:
        share, margin = 1.0 - share, -margin
    # The root's logit is now negative, where the equation is convex and Newton's method is safe.
    ceiling = minimum(stiffness * share - margin, 0.0)
    logit = minimum(-margin, ceiling)
    root = 0.5
    for _ in range(100):
        odds = math.exp(logit)
        root = odds / (1.0 + odds)
        slope = root * (1.0 - root)
        step = -(logit + margin + stiffness * (root - share)) / (1.0 + stiffness * slope)
        if abs(step) < 1e-3:
            root += slope * step
            break
        logit = minimum(logit + step, ceiling)
    return 1.0 - root if flipped else root


@helper
def dual_step(
    loss: Loss, target: float, cost: float, beta: float, score: float, curvature: float
) -> float:
    """The b that minimises g(b) + b·score + ½ curvature·(b − beta)²."""
    if loss.kind == LOGISTIC:
        if cost == 0:
            return 0.0
        share = _logistic_share(target * beta / cost, target * score, curvature * cost)
        return target * cost * share
    low, high, bend = _shape(loss, target, cost)
    slope = target - score - bend * beta
    reach = 1.0 / maximum(curvature + bend, _FLAT)
    above, below = beta + (slope - loss.epsilon) * reach, beta + (slope + loss.epsilon) * reach
    return minimum(maximum(maximum(above, 0.0) + minimum(below, 0.0), low), high)


@helper
def sensitivity(loss: Loss, target: float, cost: float, beta: float, curvature: float) -> float:
    """How fast `dual_step` falls as the score rises, where its result is `beta`."""
    if loss.kind == LOGISTIC:
        spread = abs(beta) * (1.0 - abs(beta) / cost) if cost > 0 else 0.0
        return spread / (1.0 + curvature * spread)
    low, high, bend = _shape(loss, target, cost)
    free = (low < beta) & (beta < high) & ((beta != 0) | (loss.epsilon == 0))
    return 1.0 / (curvature + bend) if free else 0.0


@helper
def violation(loss: Loss, target: float, cost: float, beta: float, score: float) -> float:
    """How far the score is from one at which β would stay as it is.

    If β is held by a bound, this is negative: minus the change of score that would free it. The
    logistic loss holds nothing, and gives 0.
    """
    if loss.kind == LOGISTIC:
        return 0.0
    low, high, bend = _shape(loss, target, cost)
    slope = target - score - bend * beta
    up = slope - (loss.epsilon if beta >= 0 else -loss.epsilon)
    down = -slope - (loss.epsilon if beta <= 0 else -loss.epsilon)
    return maximum(up if beta < high else -math.inf, down if beta > low else -math.inf)


@helper
def value(loss: Loss, target: float, score: float) -> float:
    """ℓ(score; target)."""
    if loss.kind == LOGISTIC:
        return maximum(-target * score, 0.0) + math.log1p(math.exp(-abs(score)))
    if loss.kind == HINGE or loss.kind == SQUARED_HINGE:
        excess = maximum(0.0, 1.0 - target * score)
    else:
        excess = maximum(0.0, abs(target - score) - loss.epsilon)
    return excess if loss.kind == HINGE or loss.kind == EPSILON_INSENSITIVE else excess * excess


@helper
def conjugate(loss: Loss, target: float, cost: float, beta: float) -> float:
    """g(β), for a β in its interval."""
    if loss.kind == LOGISTIC:
        share = abs(beta) / cost
        if not 0 < share < 1:
            return 0.0
        return cost * (share * math.log(share) + (1.0 - share) * math.log1p(-share))
    bend = _shape(loss, target, cost)[2]
    return (0.5 * bend * beta - target) * beta + loss.epsilon * abs(beta)


@helper
def sample_gap(loss: Loss, target: float, cost: float, beta: float, score: float) -> float:
    """This sample's part of the duality gap."""
    return cost * value(loss, target, score) + conjugate(loss, target, cost, beta) + beta * score


@borrowing
def loss_sum(loss: Loss, targets: Array, costs: Array, scores: Array) -> float:
    total = 0.0
    for i in range(len(scores)):
        total += costs[i] * value(loss, targets[i], scores[i])
    return total


@borrowing
def conjugate_sum(loss: Loss, targets: Array, costs: Array, dual: Array, factor: float) -> float:
    """Σ g(factor·β)."""
    total = 0.0
    for i in range(len(dual)):
        total += conjugate(loss, targets[i], costs[i], factor * dual[i])
    return total


@borrowing
def make_feasible(loss: Loss, targets: Array, costs: Array, dual: Array) -> None:
    for i in range(len(dual)):
        low, high, _ = _shape(loss, targets[i], costs[i])
        dual[i] = minimum(maximum(dual[i], low), high)


@borrowing
def violations(
    loss: Loss, targets: Array, costs: Array, dual: Array, scores: Array, out: Array
) -> None:
    for i in range(len(out)):
        out[i] = violation(loss, targets[i], costs[i], dual[i], scores[i])
