"""Any MODEL as a scikit-learn estimator."""

from evenband.estimators.embedder import EEGEmbedder
from evenband.estimators.predictors import EEGClassifier, EEGRegressor

__all__ = ["EEGClassifier", "EEGEmbedder", "EEGRegressor"]
