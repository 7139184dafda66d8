"""Intervals that treat people, not windows, as the sample."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from evenband.results.record import Interval


def mean_hits(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each test window, with `hit`: the share of seeds that got it right."""
    runs = [run.reset_index(drop=True) for _, run in predictions.groupby("seed")]
    hit = np.mean([run["prediction"] == run["label"] for run in runs], axis=0)
    return runs[0][["recording", "subject", "label"]].assign(hit=hit, window=range(len(hit)))


def interval_unit(hits: pd.DataFrame) -> str:
    """Subjects; failing two of them in each class, recordings; failing those, windows."""
    for unit in ("subject", "recording"):
        if hits[unit].notna().all() and hits.groupby("label")[unit].nunique().min() > 1:
            return unit
    return "window"


def interval(hits: pd.DataFrame, unit: str) -> tuple[float, float, float]:
    """The class-balanced mean of `hit` and its 95% interval, clustered by `unit`.

    The standard error is the cluster-robust one of a mean of ratios, with Student's t, which keeps
    its coverage with few people where a bootstrap does not. It is never taken below that of
    independent windows plus two pseudo-observations, so a perfect score still has a width.
    """
    by_class = hits.groupby("label")["hit"]
    means, sizes = by_class.mean(), by_class.size()
    influence = (hits["hit"] - by_class.transform("mean")) / by_class.transform("size") / len(means)
    per_group = influence.groupby(hits[unit]).sum()
    n_groups = len(per_group)
    clustered = n_groups / max(n_groups - 1, 1) * (per_group**2).sum()
    independent = (influence**2).sum() + (2 / (sizes + 2) ** 2).sum() / len(means) ** 2
    margin = max(stdtrit(max(n_groups - 1, 1), 0.975) * clustered**0.5, 1.96 * independent**0.5)
    return float(means.mean()), float(means.mean() - margin), float(means.mean() + margin)


def paired_difference(first: pd.DataFrame, second: pd.DataFrame) -> tuple[float, Interval]:
    """How much higher the first model's balanced accuracy is, on the same test windows."""
    hits = mean_hits(first)
    hits["hit"] -= mean_hits(second)["hit"]
    difference, low, high = interval(hits, interval_unit(hits))
    return difference, (low, high)
