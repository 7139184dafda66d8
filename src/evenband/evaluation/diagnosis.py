"""How well one prediction a person finds the positive class: sensitivity, specificity and ROC."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betainc

from evenband.evaluation.metrics import Outcomes
from evenband.results.record import Interval
from evenband.results.scores import Roc

_GRID = np.linspace(0, 1, 2001)


def rates(outcomes: Outcomes) -> dict[str, float]:
    """Of the positive class against all others."""
    is_positive, is_called = (
        outcomes.truth == outcomes.positive,
        outcomes.predicted == outcomes.positive,
    )
    return {
        "sensitivity": float(is_called[is_positive].mean()),
        "specificity": float(1 - is_called[~is_positive].mean()),
    }


def roc(runs: Sequence[Outcomes]) -> Roc:
    """Several runs are pooled."""
    from sklearn.metrics import roc_curve

    truth = np.concatenate([run.truth == run.positive for run in runs])
    false, true, _ = roc_curve(
        truth, np.concatenate([r.probabilities[:, r.positive] for r in runs])
    )
    return Roc(sensitivity=true.tolist(), specificity=(1 - false).tolist())


def rate_interval(rate: float, n_people: int, widening: float) -> Interval:
    """Wilson's score interval, with its standard error times `widening`."""
    errors = widening * np.sqrt(_GRID * (1 - _GRID) / n_people)
    return _span(rate, np.abs(_GRID - rate) <= 1.96 * errors)


def auroc_interval(auroc: float, outcomes: Outcomes, shares_training: bool) -> Interval:
    """The score interval of Newcombe (2006), on the variance of Hanley and McNeil (1982).

    Unlike DeLong's, it keeps a width when the classes are told apart perfectly. But a few people,
    or a poor fold, can lower a high area far more than a normal curve allows. So the upper limit
    is from a beta distribution, and folds that share training data double its variance throughout.
    """
    sizes, area = np.bincount(outcomes.truth), _GRID
    ties = (sizes.sum() / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    # What one pair of people adds. Of a mean over classes, the error is at most the mean of theirs.
    step = np.mean((sizes * (sizes.sum() - sizes)) ** -0.5) ** 2
    unlearned = np.minimum(2 * (1 - area), 1) * shares_training
    error = np.sqrt(step * area * (1 - area) * (1 + ties) * (1 + unlearned))
    weight = np.maximum(1 / (step * (1 + ties) * (1 + shares_training)) - 1, 1e-3)
    as_low = betainc(area * weight, (1 - area) * weight, min(auroc + step / 2, 1))
    return _span(auroc, (auroc - area <= 1.96 * error) & (as_low >= 0.025))


def _span(found: float, is_compatible: np.ndarray) -> Interval:
    values = np.append(_GRID[is_compatible], found)
    return float(values.min()), float(values.max())
