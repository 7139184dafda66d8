"""The default probe: ridge regression onto balanced classes or a number, solved exactly.

One Gram matrix serves every strength and every held-out group, which makes choosing the strength
nearly free. It is that of the windows or that of the features, whichever is smaller.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from evenband.data.target import holds_numbers
from evenband.decoding.features import Rows
from evenband.decoding.temperature import balanced_sample, balanced_weights, fit_temperature

Matrix = np.ndarray | Rows

STRENGTHS = tuple(np.geomspace(1e-5, 1, 7).tolist())
"""Penalties, relative to the summed variance of the standardised features."""

_PATIENCE = 2  # weaker penalties that are tried after the best so far
_MAX_GRAM_SIZE = 12_000
_BLOCK_VALUES = 2**24
_INTERCEPT = 1.0  # as large as all features together, so it is all but unpenalised


class LinearFit(NamedTuple):
    centre: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    strength: float
    held_out: np.ndarray
    """The logits of the held-out rows, end to end. NaN for a row that a large fit left out."""

    def logits(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        logits = np.empty((len(rows), len(self.bias)), np.float32)
        for part in _slices(len(rows), features.shape[1]):
            centred = np.nan_to_num(features[rows[part]] - self.centre, copy=False)
            logits[part] = centred @ self.weight.T + self.bias
        return logits


def fit_ridge(
    features: Matrix,
    labels: np.ndarray,
    train: np.ndarray,
    held_out: Sequence[np.ndarray],
    blind: Iterable[Matrix] | None = None,
    strengths: Sequence[float] = STRENGTHS,
) -> LinearFit:
    """Fit on the rows `train`, with the strength and temperature that do best on `held_out`.

    Each array of `held_out` is predicted by a fit on the rows of `train` that are not in it. If
    the features were made with labels, `blind` has them as made without each array's own.
    """
    order = np.concatenate([train[:0], *held_out])
    rows = np.union1d(train, order)
    if min(len(rows), features.shape[1]) > _MAX_GRAM_SIZE:
        rows = balanced_sample(rows, labels, _MAX_GRAM_SIZE)
    trains = np.isin(rows, train)

    def system_of(values: Matrix) -> _OverWindows | _OverFeatures:
        design = _Design(values, rows, labels[rows], trains)
        return (_OverWindows if len(rows) <= design.width else _OverFeatures)(design)

    system = system_of(features)
    design = system.design
    systems = [system] * len(held_out) if blind is None else map(system_of, blind)
    outs = [np.isin(rows, held) for held in held_out]
    solvers = [
        (out, each.solver(trains & ~out, out))
        for out, each in zip(outs, systems, strict=True)
        if out.any()
    ]
    known, trials = np.intersect1d(order, rows), []
    for strength in sorted(strengths, reverse=True):
        scores = np.full((len(labels), design.targets.shape[1]), np.nan, np.float32)
        for out, predict in solvers:
            scores[rows[out]] = predict(strength * trains.sum()) / design.root_weights[out, None]
        sharpness, loss = (
            fit_temperature(scores[known], labels[known]) if len(known) else (1.0, 0.0)
        )
        trials.append((loss, strength, sharpness, scores[order]))
        losses = [trial[0] for trial in trials]
        if len(losses) - np.argmin(losses) > _PATIENCE:
            break
    _, strength, sharpness, held_scores = min(trials, key=lambda trial: trial[0])
    coefficients = system.coefficients(trains, strength * trains.sum()) * sharpness
    weight, bias = coefficients[:-1].T * design.gain, coefficients[-1] * _INTERCEPT
    return LinearFit(design.centre, weight, bias, strength, held_scores * sharpness)


class _Design:
    """Standardised, weighted features with an intercept, made a block at a time to save memory."""

    def __init__(
        self, features: Matrix, rows: np.ndarray, labels: np.ndarray, trains: np.ndarray
    ) -> None:
        self.features, self.rows = features, rows
        self.width = features.shape[1]
        weights = np.ones(len(rows))
        weights[trains] = balanced_weights(labels[trains])
        self.root_weights = np.sqrt(weights).astype(np.float32)
        if holds_numbers(labels):
            self.targets = labels[:, None]
        else:
            n_classes = labels.max() + 1
            self.targets = (np.eye(n_classes)[labels] - 1 / n_classes) * self.root_weights[:, None]
        self.centre, self.gain = np.empty((2, self.width), np.float32)
        for columns in _slices(self.width, len(rows)):
            values = features[rows[trains], columns].astype(np.float32, copy=False)
            self.centre[columns], self.gain[columns] = _standardisation(values)
        self.gain /= np.sqrt(self.width)

    def block(self, rows: np.ndarray | slice, columns: slice) -> np.ndarray:
        values = self.features[self.rows[rows], columns].astype(np.float32, copy=False)
        values -= self.centre[columns]
        values *= self.gain[columns]
        values *= self.root_weights[rows, None]
        np.copyto(values, 0, where=np.isnan(values))
        return values

    def by_columns(self) -> Iterator[np.ndarray]:
        for columns in _slices(self.width, len(self.rows)):
            yield self.block(slice(None), columns)
        yield _INTERCEPT * self.root_weights[:, None]

    def by_rows(self, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        numbers = np.flatnonzero(chosen)
        for part in _slices(len(numbers), self.width):
            rows = numbers[part]
            intercept = _INTERCEPT * self.root_weights[rows, None]
            yield np.hstack([self.block(rows, slice(None)), intercept]), self.targets[rows]


class _OverWindows:
    def __init__(self, design: _Design) -> None:
        self.design = design
        self.gram = np.zeros((len(design.rows),) * 2, np.float32)
        for block in design.by_columns():
            self.gram += block @ block.T

    def solver(self, fit: np.ndarray, out: np.ndarray) -> Callable[[float], np.ndarray]:
        gram, across = self.gram[fit][:, fit], self.gram[out][:, fit]
        return lambda penalty: across @ _solve(gram, penalty, self.design.targets[fit])

    def coefficients(self, fit: np.ndarray, penalty: float) -> np.ndarray:
        duals = np.zeros(self.design.targets.shape, np.float32)
        duals[fit] = _solve(self.gram[np.ix_(fit, fit)], penalty, self.design.targets[fit])
        return np.concatenate([block.T @ duals for block in self.design.by_columns()])


class _OverFeatures:
    def __init__(self, design: _Design) -> None:
        self.design = design
        self.gram, self.moments = self._sums(np.ones(len(design.rows), bool))

    def solver(self, fit: np.ndarray, out: np.ndarray) -> Callable[[float], np.ndarray]:
        gram, moments = self._only(fit)

        def predict(penalty: float) -> np.ndarray:
            solution = _solve(gram, penalty, moments)
            return np.concatenate([block @ solution for block, _ in self.design.by_rows(out)])

        return predict

    def coefficients(self, fit: np.ndarray, penalty: float) -> np.ndarray:
        gram, moments = self._only(fit)
        return _solve(gram, penalty, moments)

    def _only(self, fit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram, moments = self._sums(~fit)
        return (self.gram - gram).astype(np.float32), self.moments - moments

    def _sums(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = self.design.width + 1
        gram, moments = np.zeros((size, size)), np.zeros((size, self.design.targets.shape[1]))
        for block, targets in self.design.by_rows(chosen):
            gram += block.T @ block
            moments += block.T @ targets.astype(np.float32)
        return gram, moments


def _solve(gram: np.ndarray, penalty: float, right: np.ndarray) -> np.ndarray:
    matrix = gram.astype(np.float32)  # the least penalty is far above its rounding
    matrix[np.diag_indices_from(matrix)] += penalty
    # The transpose is the same matrix, in the order that LAPACK can overwrite.
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right.astype(np.float32), check_finite=False)


def _standardisation(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and 1 / sd over the values that are not NaN; 0 for a constant column."""
    absent = np.isnan(values)
    counts = np.maximum(len(values) - absent.sum(0), 1)
    np.copyto(values, 0, where=absent)
    mean = values.sum(0, dtype=np.float64) / counts
    values -= mean.astype(np.float32)
    np.copyto(values, 0, where=absent)
    sd = np.sqrt(np.einsum("nd,nd->d", values, values) / counts)
    rounding = 1e-6 * (min(1, sd.max()) + np.abs(mean))  # features may be in any unit
    return mean, np.divide(1, sd, out=np.zeros_like(sd), where=sd > rounding)


def _slices(length: int, other_side: int) -> Iterator[slice]:
    step = max(1, _BLOCK_VALUES // other_side)
    return (slice(first, first + step) for first in range(0, length, step))
