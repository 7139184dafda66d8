"""How well one prediction a person finds the positive class: sensitivity, specificity and ROC."""

from collections.abc import Callable, Sequence

import numpy as np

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
    return _compatible(rate, lambda true: widening * np.sqrt(true * (1 - true) / n_people))


def auroc_interval(auroc: float, outcomes: Outcomes, shares_training: bool) -> Interval:
    """The score interval of Newcombe (2006), on the variance of Hanley and McNeil (1982).

    Unlike DeLong's, it keeps a width when the classes are told apart perfectly.
    """
    sizes = np.bincount(outcomes.truth)

    def error(area: np.ndarray) -> np.ndarray:
        ties = (sizes.sum() / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        # Of a mean over classes, the error is at most the mean of theirs.
        pairs = np.mean((sizes * (sizes.sum() - sizes)) ** -0.5)
        unlearned = np.minimum(2 * (1 - area), 1) * shares_training
        return pairs * np.sqrt(area * (1 - area) * (1 + ties) * (1 + unlearned))

    return _compatible(auroc, error)


def _compatible(found: float, error: Callable[[np.ndarray], np.ndarray]) -> Interval:
    """The true values from which `found` is within 1.96 of their own standard errors."""
    values = np.append(_GRID[np.abs(_GRID - found) <= 1.96 * error(_GRID)], found)
    return float(values.min()), float(values.max())
