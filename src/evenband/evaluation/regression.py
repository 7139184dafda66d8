"""Intervals and p-values for a predicted number, with people as the sample.

Standard errors are the jackknife's, which leaves out one person at a time. They are widened for
folds that share their training data, as in `uncertainty`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from evenband.data.clusters import blocks_of, clusters_of
from evenband.results.record import Interval

FEWEST_TO_PERMUTE = 6  # five people allow only 32 permutations
_MOST_PERMUTATIONS, _FEWEST_PERMUTATIONS, _PERMUTED_VALUES = 1999, 199, 2**23
_LUCKY_PEOPLE = 1.5  # a fit on other people could be better or worse by the share of so many
_MOST_LOG = 20.0
_TINY = 1e-12


class _Jackknife(NamedTuple):
    """Each metric of all clusters, and then without each in turn. Of several runs, their mean."""

    unexplained: np.ndarray  # 1 - r2
    mae: np.ndarray
    correlation: np.ndarray


def runs_of(predictions: pd.DataFrame) -> list[str]:
    """The columns that tell repeated runs apart."""
    return [column for column in ("seed", "repeat") if column in predictions]


def most_folded(*tables: pd.DataFrame) -> pd.DataFrame:
    """A stored decoder has one fold, and the control that it is compared with has several."""
    return max(tables, key=lambda table: table["fold"].nunique())


def n_permutations(n_clusters: int) -> int:
    return int(np.clip(_PERMUTED_VALUES // n_clusters, _FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS))


def intervals(predictions: pd.DataFrame) -> dict[str, Interval]:
    """The 95% intervals of `r2`, `mae` and `correlation`."""
    found = _jackknife(predictions, clusters_of(predictions)[1])

    def ends(values: np.ndarray, luck: float = 0.0) -> np.ndarray:
        margin = _margin(values, found.unexplained[0], predictions, luck)
        return values[0] + min(margin, _MOST_LOG) * np.array([-1, 1])

    unexplained = np.exp(ends(np.log(found.unexplained + _TINY), _LUCKY_PEOPLE))
    mae = np.exp(ends(np.log(found.mae + _TINY)))
    correlation = np.tanh(ends(np.arctanh(found.correlation.clip(_TINY - 1, 1 - _TINY))))
    each = {"r2": 1 - unexplained[::-1], "mae": mae, "correlation": correlation}
    return {name: (float(low), float(high)) for name, (low, high) in each.items()}


def paired_difference(first: pd.DataFrame, second: pd.DataFrame) -> tuple[float, Interval]:
    """How much higher the first model's `r2` is, on the same test windows."""
    clusters = np.split(clusters_of(pd.concat([first, second]))[1], [len(first)])
    ours, theirs = (each.unexplained for each in map(_jackknife, (first, second), clusters))
    gains, worst = theirs - ours, max(ours[0], theirs[0])
    margin = _margin(gains, worst, most_folded(first, second), _LUCKY_PEOPLE * worst)
    return float(gains[0]), (float(gains[0] - margin), float(gains[0] + margin))


def p_value(predictions: pd.DataFrame, shares_training: bool = True) -> float:
    """How often predictions would follow the numbers as closely by luck."""
    truth, guesses = (predictions[key] - predictions[key].mean() for key in ("label", "prediction"))
    clusters, strata = clusters_of(predictions)[1], np.zeros(len(truth), int)
    is_mixed = truth.groupby(clusters).nunique().max() > 1
    if is_mixed and clusters.max() + 1 < FEWEST_TO_PERMUTE:
        strata, clusters, is_mixed = clusters, blocks_of(predictions), False
    random, n_clusters = np.random.default_rng(0), clusters.max() + 1
    shape = (n_permutations(n_clusters), n_clusters)
    if is_mixed:  # each person's agreement changes its sign
        signs = np.vstack([np.ones(n_clusters), random.choice([-1, 1], shape)])
        gains = signs * np.bincount(clusters, truth * guesses)
        leads = gains.mean(1) / (gains.std(1) + _TINY)
    else:
        firsts = np.unique(clusters, return_index=True)[1]
        places = np.argsort(strata[firsts], kind="stable")
        shuffled = places[(strata[firsts][places] + random.random(shape)).argsort(1)]
        sums = np.bincount(clusters, guesses)[places]
        leads = truth.to_numpy()[firsts][np.vstack([places, shuffled])] @ sums
        leads -= leads[1:].mean()
    observed = leads[0] / (_widening(1.0, predictions) if shares_training else 1)
    return float((1 + (leads[1:] >= observed - 1e-9 * abs(observed)).sum()) / len(leads))


def _widening(unexplained: float, predictions: pd.DataFrame) -> float:
    return float(np.sqrt(1 + (predictions["fold"].nunique() > 1) * min(unexplained, 1)))


def _margin(
    values: np.ndarray, unexplained: float, predictions: pd.DataFrame, luck: float
) -> float:
    """A model that predicts nearly the mean errs alike for all, which `luck` makes up for."""
    n = len(values) - 1
    variance = (n - 1) * values[1:].var() * _widening(unexplained, predictions) ** 2
    return float(stdtrit(max(n - 2, 1), 0.975) * np.sqrt(variance + (luck / n) ** 2))


def _jackknife(predictions: pd.DataFrame, clusters: np.ndarray) -> _Jackknife:
    labels = predictions["label"].to_numpy()
    centre, unit = labels.mean(), labels.std() or 1.0
    y, p = (labels - centre) / unit, (predictions["prediction"].to_numpy() - centre) / unit
    columns = runs_of(predictions)
    runs = predictions.groupby(columns).ngroup().to_numpy() if columns else np.zeros(len(y), int)
    sums = np.zeros((runs.max() + 1, clusters.max() + 2, 8))
    terms = [np.ones(len(y)), y, p, y * y, p * p, y * p, (y - p) ** 2, np.abs(y - p)]
    np.add.at(sums, (runs, clusters + 1), np.column_stack(terms))
    n, y, p, yy, pp, yp, squared, absolute = np.moveaxis(sums.sum(1, keepdims=True) - sums, 2, 0)
    n = np.maximum(n, 1)
    of_truth, of_guesses = np.maximum(yy - y * y / n, _TINY), np.maximum(pp - p * p / n, _TINY)
    return _Jackknife(
        (squared.clip(0) / of_truth).mean(0),
        (unit * absolute.clip(0) / n).mean(0),
        ((yp - y * p / n) / np.sqrt(of_truth * of_guesses)).mean(0),
    )
