"""The metrics that every result has."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class Outcomes(NamedTuple):
    """A row for each window. A class is its place among the classes."""

    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray
    positive: int | None = None


class Metric(NamedTuple):
    title: str
    compute: Callable[[Outcomes], float]
    sign: int = 1  # -1 if less is better


def _of_answers(name: str, outcomes: Outcomes, **options: Any) -> float:
    from sklearn import metrics

    truth, predicted, _, weights, _ = outcomes
    return getattr(metrics, name)(truth, predicted, sample_weight=weights, **options)


def _of_ranks(name: str, outcomes: Outcomes) -> float:
    """Of two classes, the positive one is ranked. Of more, each is in turn."""
    from sklearn import metrics

    truth, _, probabilities, weights, positive = outcomes
    positives = [positive] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    metric = partial(getattr(metrics, name), sample_weight=weights)
    return float(np.mean([metric(truth == k, probabilities[:, k]) for k in positives]))


METRICS = {
    "balanced_accuracy": Metric(
        "Balanced accuracy", partial(_of_answers, "balanced_accuracy_score")
    ),
    "accuracy": Metric("Accuracy", partial(_of_answers, "accuracy_score")),
    "kappa": Metric("Kappa", partial(_of_answers, "cohen_kappa_score")),
    "f1_weighted": Metric("Weighted F1", partial(_of_answers, "f1_score", average="weighted")),
    "f1_macro": Metric("Macro F1", partial(_of_answers, "f1_score", average="macro")),
    "auroc": Metric("AUROC", partial(_of_ranks, "roc_auc_score")),
    "auc_pr": Metric("AUC-PR", partial(_of_ranks, "average_precision_score")),
}


def _correlation(outcomes: Outcomes) -> float:
    """Pearson's; 0 if either is constant."""
    pair = outcomes.truth, outcomes.predicted
    return float(np.corrcoef(pair)[0, 1]) if np.ptp(pair, axis=1).all() else 0.0


NUMBER_METRICS = {
    "r2": Metric("R²", partial(_of_answers, "r2_score")),
    "mae": Metric("Mean absolute error", partial(_of_answers, "mean_absolute_error"), sign=-1),
    "correlation": Metric("Correlation", _correlation),
}


def metrics_of(is_number: bool) -> dict[str, Metric]:
    """The first is the score by which models are ranked."""
    return NUMBER_METRICS if is_number else METRICS
