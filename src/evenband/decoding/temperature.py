"""Turning class scores into probabilities that held-out people bear out.

Each function also takes standardised numbers as `labels`, with one column of scores.
"""

import numpy as np
import scipy
from scipy.special import ndtri, stdtr

from evenband.data.clusters import class_sums
from evenband.data.target import holds_numbers
from evenband.decoding.shrinkage import fit_slope, slope_over_clusters

_TELLING_VALUES = 2**17
_LUCKY_Z = 2.5  # held-out folds that share training data, and a choice among settings, reach this
_LUCKY_Z_OF_A_SLOPE = 1.5  # lower, as shrinking changes a number and leaves a class as it is
_LEAST_FREEDOM = 5
_LEAST_TRUST = 0.05  # not 0, so that the likeliest class stays the same


def balanced_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each window, of mean 1, under which every class present counts equally."""
    if holds_numbers(labels):
        return np.ones(len(labels))
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def balanced_sample(rows: np.ndarray, labels: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """At most `most` of `rows`, with the rare classes favoured."""
    if len(rows) <= most:
        return rows
    weights = balanced_weights(labels[rows])
    return np.sort(np.random.default_rng(seed).choice(rows, most, False, weights / weights.sum()))


def telling_rows(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Enough of the rows to fit a few numbers on."""
    return balanced_sample(
        np.arange(len(labels)), labels, max(_TELLING_VALUES // n_classes, 20 * n_classes)
    )


def smoothed_targets(
    labels: np.ndarray, n_classes: int, counts: np.ndarray | None = None
) -> np.ndarray:
    """As in Platt's method, so that a few perfect scores cannot claim certainty."""
    counts = np.bincount(labels) if counts is None else counts
    doubt = (n_classes / (counts[labels] + n_classes))[:, None]
    return (1 - doubt) * np.eye(n_classes)[labels] + doubt / n_classes


def fit_temperature(
    scores: np.ndarray, labels: np.ndarray, counts: np.ndarray | None = None
) -> tuple[float, float]:
    """The factor on held-out `scores` that gives the least class-balanced log loss; that loss.

    `counts` is the number of independent examples of each class, if that is not every window.
    """
    if holds_numbers(labels):
        return fit_slope(scores[:, 0], labels)
    rows = telling_rows(labels, scores.shape[1])
    scores, labels = scores[rows], labels[rows]
    n_windows, n_classes = scores.shape
    centred = (scores - scores.max(1, keepdims=True)).astype(np.float64).T.copy()
    spread = -centred.mean() or 1.0
    aimed = (smoothed_targets(labels, n_classes, counts).T * centred).sum(0)
    weights = balanced_weights(labels) / n_windows

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor) / spread
        return float(weights @ (np.log(np.exp(factor * centred).sum(0)) - factor * aimed))

    best = scipy.optimize.minimize_scalar(
        loss, bounds=(-4, 4), method="bounded", options={"xatol": 0.01}
    )
    return float(np.exp(best.x) / spread), float(best.fun)


def trust(logits: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> float:
    """A factor on held-out `logits`, for how few independent `clusters` bear them out.

    A temperature counts windows, and so believes what a few people show by luck.
    """
    if holds_numbers(labels):
        slope, t = slope_over_clusters(logits[:, 0].astype(np.float64), labels, clusters)
        z = max(_normal(t, len(set(clusters))), _LUCKY_Z_OF_A_SLOPE)
        return max(slope * (1 - (_LUCKY_Z_OF_A_SLOPE / z) ** 2), _LEAST_TRUST)
    weights, sizes = balanced_weights(labels) / len(labels), class_sums(clusters, labels)
    evidence = logits - weights @ logits
    evidence = (evidence - evidence.mean(1, keepdims=True))[np.arange(len(labels)), labels]
    lead, n_clusters = weights @ evidence, np.count_nonzero(sizes.sum(1))
    residuals = np.bincount(clusters, weights * (evidence - lead))
    error = np.sqrt((residuals**2).sum() * n_clusters / max(n_clusters - 1, 1)) + 1e-12
    factor = 1 - (_LUCKY_Z / max(_normal(lead / error, int(n_clusters)), _LUCKY_Z)) ** 4
    if (sizes > 0).sum(1).max() == 1:
        factor *= min(1, fit_temperature(logits, labels, (sizes > 0).sum(0))[0])
    return max(float(factor), _LEAST_TRUST)


def _normal(t: float, n_clusters: int) -> float:
    """The z that is as unlikely as `t`."""
    return float(-ndtri(stdtr(max(n_clusters - 2, _LEAST_FREEDOM), -t)))
