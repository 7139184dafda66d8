"""Intervals and p-values that treat people, not windows, as the sample.

Each fold's test people are the other folds' training people. Where nothing real is learned, two
people who happen to be alike help each other twice, which doubles the variance of the score. The
effect fades as the true score rises (Bayle et al. 2020, arXiv:2007.12671).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from evenband.data.clusters import blocks_of, class_sums, clusters_of
from evenband.data.target import Target, holds_numbers
from evenband.evaluation import regression
from evenband.results.record import Interval

_WINDOW = ["recording", "onset", "label"]
_PRIOR_VARIANCE = 0.25  # of one more cluster in each class, so that a few alike ones prove little


class _Estimate(NamedTuple):
    mean: float
    margin: float  # of the 95% interval, if the folds were independent
    unit: str


def mean_hits(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each test window, with `hit`: the share of seeds and repeats that got it right.

    For a number, `hit` is their mean absolute error.
    """
    truth, guesses = predictions["label"], predictions["prediction"]
    rows = predictions.assign(
        hit=abs(guesses - truth) if holds_numbers(truth) else guesses == truth
    )
    by_window = rows.groupby(_WINDOW, sort=False, as_index=False)
    return by_window.agg(subject=("subject", "first"), hit=("hit", "mean"))


def interval(predictions: pd.DataFrame) -> tuple[Interval, str]:
    """The 95% interval of balanced accuracy or `r2`, and the unit that it takes as the sample."""
    if holds_numbers(predictions["label"]):
        return regression.intervals(predictions)["r2"], clusters_of(predictions)[0]
    hits = mean_hits(predictions)
    mean, margin, unit = _estimate(hits)
    scores = np.linspace(0, 1, 2001)
    widened = margin * widening(scores, predictions)
    compatible = np.append(scores[np.abs(scores - mean) <= widened], mean)
    return (float(compatible.min()), float(compatible.max())), unit


def paired_difference(first: pd.DataFrame, second: pd.DataFrame) -> tuple[float, Interval]:
    """How much higher the first model's balanced accuracy or `r2` is, on the same test windows."""
    if holds_numbers(first["label"]):
        return regression.paired_difference(first, second)
    ours, theirs = mean_hits(first), mean_hits(second)
    difference, margin, _ = _estimate(ours.assign(hit=ours["hit"] - theirs["hit"]))
    lowest = min(mean - own for mean, own, _ in map(_estimate, (ours, theirs)))
    margin *= float(widening(np.array(lowest), regression.most_folded(first, second)))
    return difference, (max(difference - margin, -1.0), min(difference + margin, 1.0))


def p_value(predictions: pd.DataFrame, target: Target, shares_training: bool = True) -> float:
    """How often guessing would do as well, by permuting whole people or blocks."""
    if target.is_number:
        return regression.p_value(predictions, shares_training)
    labels, guesses = target.codes(predictions["label"]), target.codes(predictions["prediction"])
    clusters = clusters_of(predictions)[1]
    is_mixed = (class_sums(clusters, labels) > 0).sum(1).max() > 1
    if is_mixed and clusters.max() + 1 < regression.FEWEST_TO_PERMUTE:
        strata, clusters, is_mixed = clusters, blocks_of(predictions), False
    else:
        strata = np.zeros(len(labels), int)
    n_clusters, n_classes = clusters.max() + 1, len(target.classes)
    n_draws = regression.n_permutations(n_clusters)
    random, shape = np.random.default_rng(0), (n_draws, n_clusters)
    counts = np.zeros((n_clusters, n_classes))
    if is_mixed:
        # Each person's classes are renamed, so an effect that differs between people is no effect.
        np.add.at(
            counts, (clusters, (guesses - labels) % n_classes), 1 / np.bincount(labels)[labels]
        )
        draws = np.vstack([np.zeros(n_clusters, int), random.integers(n_classes, size=shape)])
        gains = (counts - counts.mean(1, keepdims=True))[np.arange(n_clusters), draws]
        leads = gains.mean(1) / (gains.std(1) + 1e-9)
    else:
        np.add.at(counts, (clusters, guesses), 1)
        firsts = np.unique(clusters, return_index=True)[1]
        places = np.argsort(strata[firsts], kind="stable")
        shuffled = places[(strata[firsts][places] + random.random(shape)).argsort(1)]
        draws = np.tile(labels[firsts], (n_draws + 1, 1))
        draws[1:, places] = labels[firsts][shuffled]
        rows = np.repeat(np.arange(n_draws + 1), n_clusters)
        hits = class_sums(rows, draws.ravel(), counts[np.arange(n_clusters), draws].ravel())
        sizes = class_sums(rows, draws.ravel(), np.tile(counts.sum(1), n_draws + 1))
        leads = (hits / sizes).mean(1)
        leads -= leads[1:].mean()
    observed = leads[0] / (widening(np.array(0.0), predictions) if shares_training else 1)
    return float((1 + (leads[1:] >= observed - 1e-9).sum()) / (n_draws + 1))


def widening(scores: np.ndarray, predictions: pd.DataFrame) -> np.ndarray:
    """The factor on a standard error, for folds that share training data, at these true scores."""
    level = 1 / predictions["label"].nunique()
    unlearned = 1 - np.clip((scores - level) / (1 - level), 0, 1)
    return np.sqrt(1 + (predictions["fold"].nunique() > 1) * unlearned**2)


def _estimate(hits: pd.DataFrame) -> _Estimate:
    """The class-balanced mean of `hit`, with a cluster-robust error (Bell and McCaffrey 2002)."""
    (unit, clusters), labels = clusters_of(hits), pd.factorize(hits["label"])[0]
    sizes, sums = class_sums(clusters, labels), class_sums(clusters, labels, hits["hit"].to_numpy())
    totals, n_classes = sizes.sum(0), sizes.shape[1]
    means, weights = sums.sum(0) / totals, sizes / totals
    residuals = (sums - sizes * means) / totals / np.sqrt(np.maximum(1 - weights, 1e-9))
    variance = (residuals.sum(1) ** 2).sum()
    leverages = weights**2
    freedom = leverages.sum() ** 2 / (leverages.sum(1) ** 2).sum() - 1
    # Where a cluster has one class, a rare class may show no spread among its few clusters.
    is_pure = (sizes > 0).sum(1) == 1
    variance += _PRIOR_VARIANCE * (leverages[is_pure].sum(0) * leverages.sum(0)).sum()
    margin = (1.96 if is_pure.all() else stdtrit(max(freedom, 1), 0.975)) * variance**0.5
    spread = ((hits["hit"].to_numpy() - means[labels]) ** 2 / totals[labels] ** 2).sum()
    of_windows = 1.96 * (spread + (2 / (totals + 2) ** 2).sum()) ** 0.5
    return _Estimate(float(means.mean()), float(max(margin, of_windows)) / n_classes, unit)
