"""`EEGEmbedder`."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from evenband.data.epochs import EpochsLike, Preprocess
from evenband.decoding.embedder import Embedder, check_pooling
from evenband.decoding.input_spec import InputSpec
from evenband.errors import EvenbandError
from evenband.estimators.base import DEFAULT, Estimator
from evenband.experiment.job import ConfigLike
from evenband.experiment.resolving import (
    ModelLike,
    encoder_of,
    resolve_model,
)
from evenband.experiment.sources import Context
from evenband.models.pooling import Pooling
from evenband.models.shipped import BASE


class EEGEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The feature vectors of `evenband.embed`, as a scikit-learn transformer.

    `fit` pretrains a recipe, or fits "riemann" or "xdawn" (which needs y), on the X given to it.
    `transform` returns `(n_epochs, n_features)`.

    Parameters
    ----------
    model, pooling, layer
        As for `embed`.
    sfreq, ch_names, unit, preprocess, offset, n_steps, n_epochs
        As for `EEGClassifier`, and so are the other parameters and X.

    Examples
    --------
    >>> pipeline = make_pipeline(EEGEmbedder("riemann"), LogisticRegression())
    >>> pipeline.fit(epochs, labels).predict(new_epochs)
    """

    pooling: Pooling
    layer: int | None

    def __init__(
        self,
        model: ModelLike = BASE,
        *,
        pooling: Pooling = "mean",
        layer: int | None = None,
        sfreq: float | None = None,
        ch_names: Sequence[str] | None = None,
        unit: str | float | None = None,
        preprocess: Preprocess = "auto",
        band: tuple[float, float] = DEFAULT.band,
        line_freq: float | None = None,
        reference: str | Sequence[str] | None = None,
        baseline: tuple[float | None, float | None] | None = None,
        offset: float = 0.0,
        ocular: str | None = None,
        lookahead: bool | None = None,
        reject: float = DEFAULT.reject,
        process: str = "other",
        n_steps: int | None = None,
        n_epochs: float | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "auto",
        config: ConfigLike = None,
    ) -> None:
        self._remember(locals())

    def fit(self, X: EpochsLike, y: ArrayLike | None = None) -> Self:
        check_pooling(self.pooling)
        job, lender = self._job(), self._lender()
        labels = {"label": np.asarray(y, str)} if np.ndim(y) == 1 else {}
        windows, corpus, task = self._training_data(X, **labels)
        spec = InputSpec.of(windows, task)
        if lender:
            embedder = lender.lend(self.pooling, self.layer)
        else:
            model = resolve_model(self.model, job).for_windows(windows)
            encoder = encoder_of(model, Context(job, corpus), self.layer)
            if encoder.fits_to_labels and not labels:
                raise EvenbandError(f"`{model.name}` learns its features from the classes. Give y.")
            embedder = Embedder.of(encoder, self.pooling, spec)
            if encoder.needs_fit and not encoder.trained_on:
                embedder = Embedder.of(encoder.fit(spec.taken(windows)), self.pooling, spec)
        self._n_features_out = embedder.features(windows[np.arange(1)], job.runtime).shape[1]
        self.embedder_, self.n_times_ = embedder.cpu(), windows.n_times
        return self

    def transform(self, X: EpochsLike) -> np.ndarray:
        check_is_fitted(self)
        windows = self._new_windows(X, self.embedder_.spec, self.n_times_)
        return self.embedder_.features(windows, self._runtime())
