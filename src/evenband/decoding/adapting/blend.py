"""What a few labelled trials add to a decoder's logits.

The logits become a weighted sum of the original's members, each less this person's bias, and of a
ridge regression on the person's own trials for each block of features. The weights are the most
probable under a prior that is centred on the original, given trials that the regressions had not
seen. So few trials change little, and many can overrule the original.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy.linalg import cho_factor, cho_solve
from scipy.special import log_softmax

from evenband.data.clusters import blocks_of
from evenband.decoding.centring import mean_of
from evenband.decoding.stacking import shares_of
from evenband.decoding.temperature import balanced_weights

_TRIALS_FOR_HALF_THE_BIAS = 6
_TRIALS_TO_FORGET = 100  # the original's opinion of which features matter then counts half
_MEMBER_SPREAD, _COMMON_SPREAD, _OWN_SPREAD = 0.5, 0.3, 0.4  # of the prior on the weights
_SMALLEST_SHARE = 0.02  # a regression with less is not worth running
_WORTH_OF_A_BLOCK = 8  # windows; more in a row of one class say little that is new
_MANY_WINDOWS = 400


class Trials(NamedTuple):
    """What is known of a person's windows, in the order of time."""

    labels: np.ndarray
    units: np.ndarray
    """A number that those share which are held out together."""
    worth: float
    """How much of an independent example each is."""

    @classmethod
    def of(cls, table: pd.DataFrame, labels: np.ndarray, are_cued: bool) -> "Trials":
        blocks, units = blocks_of(table), np.arange(len(labels))
        if not are_cued:
            n_blocks = pd.Series(blocks).groupby(labels).transform("nunique")
            units = np.where(n_blocks > 1, blocks, units)
        return cls(labels, units, min(1, _WORTH_OF_A_BLOCK * (blocks.max() + 1) / len(labels)))

    def folds(self, rows: np.ndarray) -> list[np.ndarray]:
        """Masks over `rows`. Each holds a stretch of time of every class."""
        n_folds, numbers = 8 if len(rows) < _MANY_WINDOWS else 4, np.empty(len(rows), int)
        for label in np.unique(self.labels[rows]):
            is_own = self.labels[rows] == label
            ranks = pd.factorize(self.units[rows[is_own]])[0]
            numbers[is_own] = n_folds * ranks // (ranks.max() + 1)
        return [numbers == number for number in np.unique(numbers)]


class Kernel:
    """The inner products of one block of features, scaled so that the ridge's penalty is 1."""

    def __init__(self, features: np.ndarray, relevance: np.ndarray | None) -> None:
        """`relevance` is the square of the original's weight on each feature, if it has one."""
        self.centre = mean_of(features)
        self.values = np.nan_to_num(features - self.centre)
        variances = np.square(self.values).mean(0, dtype=float) + 1e-30
        priors = (
            np.ones_like(variances) if relevance is None or not relevance.any() else relevance,
            1 / (variances + 0.3 * variances.mean()),
        )
        shares = np.array([_TRIALS_TO_FORGET, len(features)]) / (_TRIALS_TO_FORGET + len(features))
        self.prior = sum(s * p / (p @ variances) for s, p in zip(shares, priors, strict=True))
        scaled = self.values * np.sqrt(self.prior).astype(np.float32)
        self.gram = (scaled @ scaled.T).astype(float)

    def regression(
        self, rows: np.ndarray, labels: np.ndarray, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A class-balanced ridge on `rows`: each one's coefficients, and the intercept."""
        weights = balanced_weights(labels[rows]) / len(rows)
        targets = n_classes * np.eye(n_classes)[labels[rows]]
        gram = self.gram[np.ix_(rows, rows)]
        means = weights @ gram
        gram += means @ weights - means - means[:, None]
        gram[np.diag_indices_from(gram)] += 1 / (weights * len(rows))
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        duals = cho_solve(factor, targets - weights @ targets, check_finite=False)
        return duals, -means @ duals

    def logits(
        self, fit: tuple[np.ndarray, np.ndarray], of: np.ndarray, at: np.ndarray
    ) -> np.ndarray:
        return self.gram[np.ix_(at, of)] @ fit[0] + fit[1]


class Blend(NamedTuple):
    rows: np.ndarray
    member_weights: np.ndarray
    bias: np.ndarray
    own: dict[int, tuple[np.ndarray, np.ndarray]]
    """By the number of its kernel, each regression that counts, times its weight."""
    own_share: float
    """How much of the logits' spread the regressions supply."""

    @classmethod
    def of(
        cls, members: np.ndarray, kernels: Sequence[Kernel], trials: Trials, rows: np.ndarray
    ) -> "Blend":
        """Fitted on `rows`. `members` is `(n_members, n_windows, n_classes)`."""
        labels, n_members, n_classes = trials.labels[rows], len(members), members.shape[2]
        # Whatever favours the classes that were seen would look good, and harm the others.
        if not (fewest := np.bincount(labels, minlength=n_classes).min()):
            return cls(rows, np.ones(n_members), np.zeros(n_classes), {}, 0.0)
        kernels = kernels if fewest > 1 else []  # a class's only trial cannot be held out
        biases = np.stack([_bias(member[rows], labels, trials.worth) for member in members])
        held_out = np.zeros((len(kernels), len(rows), n_classes))
        for out in trials.folds(rows):
            if len(np.unique(labels[~out])) == n_classes:
                for own, kernel in zip(held_out, kernels, strict=True):
                    fit = kernel.regression(rows[~out], trials.labels, n_classes)
                    own[out] = kernel.logits(fit, rows[~out], rows[out])
        logits = np.concatenate([members[:, rows] - biases[:, None], held_out])
        weights = _weights(logits, labels, n_members, trials.worth)
        shares = shares_of(weights + 1e-12, logits)[n_members:]
        regressions = {}
        for number in np.flatnonzero(
            (shares >= _SMALLEST_SHARE) & (weights[n_members:] > 0)
        ).tolist():
            duals, intercept = kernels[number].regression(rows, trials.labels, n_classes)
            weight = weights[n_members + number]
            regressions[number] = weight * duals, weight * intercept
        kept = weights[:n_members]
        return cls(rows, kept, -kept @ biases, regressions, float(shares[list(regressions)].sum()))

    def logits(self, members: np.ndarray, kernels: Sequence[Kernel], at: np.ndarray) -> np.ndarray:
        own = sum(kernels[n].logits(fit, self.rows, at) for n, fit in self.own.items())
        return np.tensordot(self.member_weights, members[:, at], 1) + self.bias + own


def shrunk_bias(bias: np.ndarray, logits: np.ndarray, n_trials: float) -> np.ndarray:
    """A few trials prove little, unless the bias is far larger than the logits' own spread."""
    noise = (logits - logits.mean(1, keepdims=True)).var(0).sum() / max(n_trials - 1, 1e-9)
    share = n_trials / (n_trials + _TRIALS_FOR_HALF_THE_BIAS)
    return bias * max(share, 1 - 2 * noise / (bias @ bias + 1e-12))


def _bias(logits: np.ndarray, labels: np.ndarray, worth: float) -> np.ndarray:
    """How far the logits lean to each class when all weigh the same."""
    weights = balanced_weights(labels)
    lean = np.average(logits, axis=0, weights=weights)
    n_trials = worth * weights.sum() ** 2 / (weights @ weights)
    return shrunk_bias(lean - lean.mean(), logits, n_trials)


def _weights(logits: np.ndarray, labels: np.ndarray, n_members: int, worth: float) -> np.ndarray:
    """The first `n_members` of `logits` have the prior weight 1, and the others 0."""
    is_member = np.arange(len(logits)) < n_members
    covariance = np.diag(np.where(is_member, _MEMBER_SPREAD, _OWN_SPREAD) ** 2)
    for group, spread in ((is_member, _COMMON_SPREAD), (~is_member, _OWN_SPREAD / 2)):
        covariance += spread**2 * np.outer(group, group)
    precision, prior = np.linalg.inv(covariance), is_member.astype(float)
    truth, counts = np.eye(logits.shape[2])[labels], worth * balanced_weights(labels)[:, None]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(np.tensordot(weights, logits, 1), axis=1)
        pull = precision @ (weights - prior)
        slope = np.tensordot(logits, counts * (np.exp(log_probabilities) - truth), 2)
        return (weights - prior) @ pull / 2 - (
            counts * truth * log_probabilities
        ).sum(), slope + pull

    return scipy.optimize.minimize(loss, prior, jac=True, bounds=[(0, None)] * len(prior)).x
