"""Probabilities as softmax(slope · (f − centre) + offsets), learnt in constant memory.

The slope and the offsets minimise the log loss on samples that the model had not been trained on.
Of those samples only a quadratic model of their loss is kept, so that batches can be added as they
come. The slope is positive, and the priors are relative to the spread of the decision values.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax

from gramian._runtime import Array

# Older evidence fades over so many samples at most, since it judged an earlier model.
_MEMORY = 4000
# Without evidence, a sample one spread away from the centre has these log-odds.
_LIKELY_SLOPE = 2.0
_MAX_STEPS = 100


def enough_samples(n_outputs: int) -> int:
    """How many held-out samples settle the calibration."""
    return max(min(2000, 100_000 // n_outputs), 200)


def moments(scores: Array, weights: Array) -> tuple[Array, float]:
    """Each column's mean, and the mean of their variances."""
    centre = np.average(scores, axis=0, weights=weights)
    return centre, float(np.average(np.square(scores - centre).mean(axis=1), weights=weights))


def _columns(scores: Array) -> Array:
    """A column for each class, without what they all share, which the softmax ignores."""
    if scores.shape[1] == 1:
        return scores * [-0.5, 0.5]
    return scores - scores.mean(axis=1, keepdims=True)


def _times(curvature: Array, step: Array) -> Array:
    product = curvature[0] * step + curvature[1] * step[0]
    product[0] += curvature[1] @ step
    return product


def _solve(curvature: Array, gradient: Array) -> Array:
    diagonal, border = curvature
    ratios = border / diagonal
    first = (gradient[0] - ratios @ gradient) / (diagonal[0] - ratios @ border)
    step = gradient / diagonal - ratios * first
    step[0] = first
    return step


def _derivatives(log_p: Array, scores: Array, codes: Array, weights: Array) -> tuple[Array, Array]:
    """The log loss's gradient, and a bound on its curvature that is exact for two classes.

    Doubling the offsets' diagonal makes up for leaving out their products with one another, so
    that a step costs no more than the scores do.
    """
    p = np.exp(log_p)
    leads = scores - (p * scores).sum(axis=1, keepdims=True)
    gradient, curvature = np.empty(p.shape[1] + 1), np.zeros((2, p.shape[1] + 1))
    gradient[0] = -weights @ leads[np.arange(len(codes)), codes]
    gradient[1:] = weights @ p - np.bincount(codes, weights, p.shape[1])
    curvature[0, 0] = weights @ (p * leads**2).sum(axis=1)
    curvature[0, 1:] = 2 * weights @ (p * (1 - p))
    curvature[1, 1:] = weights @ (p * leads)
    return gradient, curvature


class Calibration(NamedTuple):
    """`parameters` is the best slope and then the best offsets, and `chosen` those in use.

    `gradient` and `curvature` describe the weighted log loss of the samples so far, at the best.
    The curvature is a symmetric matrix that is 0 outside its diagonal and first row, which are its
    two rows here; the corner belongs to the diagonal. `totals` is each class's weight, and
    `n_samples` how many samples they stand for, so the weights' unit doesn't matter.
    """

    parameters: Array
    chosen: Array
    centre: Array
    variance: float
    gradient: Array
    curvature: Array
    totals: Array
    n_samples: float
    n_seen: float

    @classmethod
    def blank(cls, n_classes: int, slope: float = _LIKELY_SLOPE) -> Self:
        zeros, size = np.zeros(n_classes), n_classes + 1
        loss = np.zeros(size), np.zeros((2, size))
        parameters = np.append(slope, zeros)
        return cls(parameters, parameters, zeros, 0.0, *loss, zeros, 0.0, 0.0)

    @classmethod
    def of_slopes(cls, losses: Array, n_classes: int) -> Self:
        """From format 1, which kept the log loss of fixed slopes, and had no offsets."""
        exponents = np.linspace(-5, 13, 73)
        slope = 2 ** (softmax(-losses - (exponents - 1.25) ** 2 / 2) @ exponents)
        # It counts as a hundred samples, so that the next small batch doesn't overturn it.
        known = cls.blank(n_classes, slope)._replace(variance=0.25, n_samples=100.0, n_seen=100.0)
        known.curvature[0] = np.append(10 / slope**2, np.full(n_classes, 40 / n_classes))
        return known._replace(totals=np.full(n_classes, 100 / n_classes))

    def log_probabilities(self, scores: Array) -> Array:
        slope, offsets = self.chosen[0], self.chosen[1:]
        return log_softmax(slope * (_columns(scores) - self.centre) + offsets, axis=1)

    def streamed(self, scores: Array, codes: Array, weights: Array) -> Self:
        """Add samples in the order that a changing model met them: the later, the more telling."""
        n_seen = self.n_seen + len(codes)
        times = self.n_seen + np.arange(len(codes) + 1)
        fading = (times / n_seen) ** 2 * np.exp((times - n_seen) / _MEMORY)
        faded = {
            name: fading[0] * getattr(self, name)
            for name in ("gradient", "curvature", "totals", "n_samples")
        }
        latest = slice(-min(len(codes), 2 * enough_samples(len(self.centre))), None)
        fading = fading[latest]
        known = self._replace(**faded, n_seen=n_seen)
        return known.updated(scores[latest], codes[latest], weights[latest] * fading, fading.sum())

    def updated(self, scores: Array, codes: Array, weights: Array, n_samples: float) -> Self:
        """Add samples, which are as much evidence as `n_samples` samples of equal weight."""
        scores = _columns(scores)
        centre, variance = moments(scores, weights)
        totals = self.totals + np.bincount(codes, weights, len(centre))
        share, apart = 1 - self.totals.sum() / totals.sum(), centre - self.centre
        variance = share * variance + (1 - share) * (self.variance + share * np.mean(apart**2))
        known = self._moved(share * apart)._replace(
            variance=float(variance), totals=totals, n_samples=float(self.n_samples + n_samples)
        )
        return known.fitted(scores - known.centre, codes, weights)

    def _moved(self, shift: Array) -> Self:
        """The same probabilities and loss, about another centre."""
        along = np.append(0.0, shift)
        gradient, curvature = self.gradient.copy(), self.curvature.copy()
        gradient[0] -= along @ gradient
        curvature[0, 0] += along @ (along * curvature[0] - 2 * curvature[1])
        curvature[1, 1:] -= shift * curvature[0, 1:]
        return self._replace(
            parameters=self.parameters + self.parameters[0] * along,
            centre=self.centre + shift,
            gradient=gradient,
            curvature=curvature,
        )

    def fitted(self, scores: Array, codes: Array, weights: Array) -> Self:
        """Newton's method, on the loss of these centred scores, the earlier loss and the priors.

        The slope has a gamma prior. The offsets have a normal one about the classes' log
        frequencies, which is the tighter the more classes share the samples.
        """
        unit, rows = self.n_samples / self.totals.sum(), np.arange(len(codes))
        # Scores that differ by rounding alone say nothing.
        varied = self.variance > 1e-26 * np.square(self.centre).max()
        slope = _LIKELY_SLOPE / (2 * self.variance**0.5 if varied else 1.0)
        offsets = np.log(unit * self.totals + 0.5)
        likely = np.append(slope, offsets - offsets.mean())
        tightness = np.append(0.0, np.full(len(offsets), min(len(offsets) / 16, 2.0)))

        def evaluate(point: Array) -> tuple[float, Array]:
            log_p = log_softmax(point[0] * scores + point[1:], axis=1)
            change, ratio = point - self.parameters, point[0] / slope
            loss = change @ (self.gradient + _times(self.curvature, change) / 2)
            loss -= weights @ log_p[rows, codes]
            pull = tightness @ (point - likely) ** 2 / 2
            return unit * loss + ratio - np.log(ratio) + pull, log_p

        point = self.parameters if self.curvature.any() else likely
        value, log_p = evaluate(point)
        for remaining in range(_MAX_STEPS, -1, -1):
            gradient, curvature = _derivatives(log_p, scores, codes, weights)
            gradient += self.gradient + _times(self.curvature, point - self.parameters)
            curvature += self.curvature
            slopes, bends = unit * gradient + tightness * (point - likely), unit * curvature
            slopes[0] += 1 / slope - 1 / point[0]
            bends[0] += tightness
            bends[0, 0] += point[0] ** -2
            step = -_solve(bends, slopes)
            # A thousandth of the log likelihood is far below the sampling error.
            if not (remaining and -slopes @ step > 1e-3):
                break
            if step[0] < -0.9 * point[0]:
                step *= -0.9 * point[0] / step[0]
            for _ in range(40):
                if (trial := evaluate(point + step))[0] < value:
                    break
                step /= 2
            else:
                break
            point, (value, log_p) = point + step, trial
        # Along this line the most probable class is the predicted one. That is given up only for
        # more gain than the offsets would have by chance.
        line = np.append(1.0, self.centre)
        pull = _times(bends, line)
        plain = line * (pull @ point) / (pull @ line)
        agrees = plain[0] > 0 and evaluate(plain)[0] < value + len(offsets) + 1
        return self._replace(
            parameters=point,
            chosen=plain if agrees else point,
            gradient=gradient,
            curvature=curvature,
        )
