"""The metrics that every result has."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class Outcomes(NamedTuple):
    """A row for each window. Classes are numbers."""

    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray


class Metric(NamedTuple):
    title: str
    compute: Callable[[Outcomes], float]


def _of_classes(name: str, outcomes: Outcomes, **options: Any) -> float:
    from sklearn import metrics

    truth, predicted, _, weights = outcomes
    return getattr(metrics, name)(truth, predicted, sample_weight=weights, **options)


def _of_ranks(name: str, outcomes: Outcomes) -> float:
    """Of two classes, the second is the positive one. Of more, each is in turn."""
    from sklearn import metrics

    truth, _, probabilities, weights = outcomes
    positives = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    metric = partial(getattr(metrics, name), sample_weight=weights)
    return float(np.mean([metric(truth == k, probabilities[:, k]) for k in positives]))


METRICS = {
    "balanced_accuracy": Metric(
        "Balanced accuracy", partial(_of_classes, "balanced_accuracy_score")
    ),
    "accuracy": Metric("Accuracy", partial(_of_classes, "accuracy_score")),
    "kappa": Metric("Kappa", partial(_of_classes, "cohen_kappa_score")),
    "f1_weighted": Metric("Weighted F1", partial(_of_classes, "f1_score", average="weighted")),
    "f1_macro": Metric("Macro F1", partial(_of_classes, "f1_score", average="macro")),
    "auroc": Metric("AUROC", partial(_of_ranks, "roc_auc_score")),
    "auc_pr": Metric("AUC-PR", partial(_of_ranks, "average_precision_score")),
}
