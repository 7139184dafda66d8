"""Filter-bank CCA that finds the stimulus frequencies from the training labels."""

import numpy as np

from evenband.decoding.heads import Head
from evenband.decoding.learners.probe import HeadLearner, readout_of
from evenband.decoding.ridge import fit_ridge
from evenband.models.flicker import FREQUENCIES

_FREQUENCIES_A_CLASS = 2
_STRENGTH = 0.01


class Cca(HeadLearner):
    feature_set = {"kind": "correlations"}

    def head(self, features: np.ndarray, labels: np.ndarray, n_classes: int, seed: int) -> Head:
        by_frequency = features.reshape(len(features), len(FREQUENCIES), -1).sum(2)
        means = np.stack([by_frequency[labels == label].mean(0) for label in np.unique(labels)])
        leads = (means - means.mean(0)) / (by_frequency.std(0) + 1e-9)
        is_chosen = np.isin(range(len(FREQUENCIES)), leads.argsort(1)[:, -_FREQUENCIES_A_CLASS:])
        columns, rows = (
            is_chosen.repeat(features.shape[1] // len(FREQUENCIES)),
            np.arange(len(labels)),
        )
        fit = fit_ridge(features[:, columns], labels, rows, [], strengths=[_STRENGTH])
        centre, weight = (
            np.zeros(len(columns), np.float32),
            np.zeros((n_classes, len(columns)), np.float32),
        )
        centre[columns], weight[:, columns] = fit.centre, fit.weight
        return readout_of(fit._replace(centre=centre, weight=weight))
