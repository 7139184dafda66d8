"""`EEGClassifier` and `EEGRegressor`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)
from sklearn.utils.validation import check_is_fitted

from evenband.data.corpus import Corpus
from evenband.data.epochs import EpochsLike, Preprocess
from evenband.data.flat import without_flat
from evenband.data.splits import final_fold
from evenband.data.task import Task
from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.features import FeatureStore
from evenband.decoding.learners.learner import Mode
from evenband.errors import EvenbandError
from evenband.estimators.base import DEFAULT, PREPROCESSING, Estimator
from evenband.estimators.lookalikes import lookalikes
from evenband.evaluation.cross_validation import fit_fold
from evenband.experiment.job import ConfigLike, Job, PathLike
from evenband.experiment.models import AUTO, Auto, Model, OnEncoder
from evenband.experiment.resolving import (
    ModelLike,
    load_decoder,
    resolve_model,
)
from evenband.experiment.sources import Context, Instance
from evenband.text import listed

_FEWEST_FOR_A_NUMBER = 4


class _Predictor(Estimator):
    """What the classifier and the regressor share."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    mode: Mode
    probe: str | None

    def __init__(
        self,
        model: ModelLike = AUTO,
        *,
        mode: Mode = "probe",
        probe: str | None = None,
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

    @classmethod
    def from_decoder(cls, decoder: PathLike | Decoder, **params: Any) -> Self:
        """A fitted estimator from a decoder's folder. `params` describe X, as `sfreq` does."""
        loaded = load_decoder(decoder)
        if loaded.target.is_number != issubclass(cls, RegressorMixin):
            kind, other = (
                ("a number", "Regressor") if loaded.target.is_number else ("classes", "Classifier")
            )
            raise EvenbandError(f"This decoder predicts {kind}. Use EEG{other}.from_decoder.")
        if unit := loaded.wiring.centred_by:
            raise EvenbandError(
                f"This decoder is calibrated to each {unit}, and an array names none. Use "
                "`evenband.predict`, or fit again without `calibrate`."
            )
        if fixed := sorted(params.keys() & PREPROCESSING):
            raise EvenbandError(f"The decoder has its own {listed(fixed)}. Leave that out.")
        own = {key: getattr(loaded.spec.task, key) for key in PREPROCESSING}
        estimator = cls(decoder, **own, **params)
        estimator.decoder_ = loaded
        estimator.n_features_in_, estimator._is_in_band = len(loaded.spec.usual), True
        return estimator

    def _model(self) -> tuple[Model, Job]:
        job, lender = self._job(mode=self.mode, probe={"kind": self.probe}), self._lender()
        return _refitting(lender) if lender else resolve_model(self.model, job), job

    def _labelled(
        self, X: EpochsLike, labels: np.ndarray, groups: ArrayLike | None
    ) -> tuple[Windows, Corpus, Task]:
        if groups is not None:
            subjects = _encoded(groups, "groups")[1].astype(str)
            return self._training_data(X, label=labels, subject=subjects)
        windows, corpus, task = self._training_data(X, label=labels)
        table = windows.table.assign(recording=lookalikes(windows).astype(str))
        return replace(windows, table=table), corpus, task

    def _fit(self, model: Model, job: Job, windows: Windows, corpus: Corpus, task: Task) -> None:
        windows = without_flat(windows)
        learner = model.for_windows(windows).learner(Context(job, corpus))
        everyone = final_fold(windows.table, corpus.task)
        fitted = fit_fold(learner, FeatureStore(windows, task, job.runtime), everyone, job.seed)
        self.decoder_, self.chosen_ = fitted.decoder.cpu(), fitted.chosen

    def _logits(self, X: EpochsLike) -> np.ndarray:
        check_is_fitted(self)
        windows = self._new_windows(X, self.decoder_.spec, self.decoder_.wiring.n_times)
        windows = without_flat(windows) if self.decoder_.spec.masks else windows
        return self.decoder_.window_logits(windows, self._runtime()).astype(np.float64)


class EEGClassifier(ClassifierMixin, _Predictor):
    """The decoder of `evenband.fit`, as a scikit-learn classifier.

    X is MNE Epochs, or an array of shape `(n_epochs, n_channels, n_times)`.

    Parameters
    ----------
    model : str, Path, Module or callable
        One model, named as for `evaluate`. A recipe is pretrained on the X given to `fit`. Of a
        decoder's folder, only the encoder is used; see `from_decoder` for all of it.
    sfreq : float, optional
        The sampling rate in Hz, which an array needs.
    ch_names : list of str, optional
        The names of an array's channels.
    unit : str or float, optional
        The unit of X. Default: volts for Epochs, and microvolts for an array.
    preprocess : bool or "auto"
        Whether to resample and filter X. "auto" does, except for an array at 200 Hz, which it
        takes to be from `load_windows`.
    offset : float
        The seconds from the event to an array's first sample. Epochs have their own `tmin`.
    band, line_freq, reference, baseline, ocular, lookahead, reject, process
        The task keys of those names. Epochs over `reject` are predicted, but not trained on.
    n_steps, n_epochs
        `steps` and `epochs` of `evaluate`.
    mode, probe, batch_size, seed, device, precision, config
        As for `evaluate`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    decoder_ : Decoder
        The fitted torch module.
    chosen_ : dict
        What was chosen on held-out training data, such as each model's share of "auto".

    Examples
    --------
    >>> classifier = EEGClassifier("riemann").fit(epochs, labels, groups=subjects)
    >>> classifier.predict_proba(new_epochs)
    """

    @classmethod
    def from_decoder(cls, decoder: PathLike | Decoder, **params: Any) -> Self:
        """A fitted classifier from a decoder's folder. `params` describe X, as `sfreq` does."""
        classifier = super().from_decoder(decoder, **params)
        classes = classifier.decoder_.classes  # scikit-learn expects them sorted
        classifier.classes_, classifier._columns = np.sort(classes), np.argsort(classes)
        return classifier

    def fit(self, X: EpochsLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names each epoch's subject. Settings are then chosen on held-out subjects.

        Without it, epochs with similar spectra are held out together.
        """
        model, job = self._model()
        classes, codes = _encoded(y, "y")
        if (
            classes.dtype.kind == "f"
            and (classes % 1).any()
            and len(classes) > min(10, len(codes) / 2)
        ):
            raise EvenbandError(
                f"Unknown label type: y is continuous, with {len(classes)} values in {len(codes)} "
                "epochs. A classifier needs classes; for a number, use EEGRegressor."
            )
        names = [str(name) for name in classes]
        windows, corpus, task = self._labelled(X, np.array(names, object)[codes], groups)
        counts = windows.table["label"].value_counts().reindex(names, fill_value=0)
        if len(names) < 2 or counts.min() < 2:
            found = listed(f"{name} ({count})" for name, count in counts.items())
            raise EvenbandError(
                f"Fitting needs two classes or more, each with two usable epochs; y has {found}. "
                "Add epochs, or leave the class out."
            )
        self._fit(model, job, replace(windows, classes=names), corpus, task)
        self.classes_, self._columns = classes, np.arange(len(classes))
        return self

    def predict_proba(self, X: EpochsLike) -> np.ndarray:
        """`(n_epochs, n_classes)` in the order of `classes_`, for equally likely classes."""
        return softmax(self._logits(X)[:, self._columns], axis=1)

    def predict(self, X: EpochsLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class EEGRegressor(RegressorMixin, _Predictor):
    """A scikit-learn regressor for a number, such as age or a symptom score.

    Its parameters and its X are those of `EEGClassifier`.

    Examples
    --------
    >>> regressor = EEGRegressor("spectrum", sfreq=250, ch_names=ch_names)
    >>> regressor.fit(X, ages, groups=subjects).predict(X_new)
    """

    def fit(self, X: EpochsLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names each epoch's subject. Settings are then chosen on held-out subjects."""
        (model, job), (values, places) = self._model(), _encoded(y, "y")
        numbers = pd.to_numeric(values, errors="coerce").astype(float)
        if not np.isfinite(numbers).all():
            raise EvenbandError(
                f"y must hold finite numbers, and has {listed(values[~np.isfinite(numbers)], 3)}. "
                "For classes, use EEGClassifier."
            )
        windows, corpus, task = self._labelled(X, numbers[places], groups)
        if len(windows) < _FEWEST_FOR_A_NUMBER or not np.ptp(windows.labels):
            raise EvenbandError(
                f"Fitting needs {_FEWEST_FOR_A_NUMBER} usable epochs or more, whose numbers "
                "differ. Check y, or add epochs."
            )
        self._fit(model, job, replace(windows, classes=[]), corpus, task)
        return self

    def predict(self, X: EpochsLike) -> np.ndarray:
        """`(n_epochs,)`, in the unit of y."""
        return self._logits(X)[:, 0]


def _refitting(decoder: Decoder) -> Model:
    """Its encoders, under new heads."""
    names = decoder.embedder.names or ["decoder"]
    members = list(map(OnEncoder.of, map(Instance, names, decoder.embedder.encoders)))
    return Auto(AUTO, "stack", members) if decoder.embedder.names else members[0]


def _encoded(given: ArrayLike, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, sorted, and each value's place among them."""
    values = np.asarray(given)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or pd.isna(values).any():
        raise EvenbandError(
            f"`{name}` must hold one value for each epoch, and none may be missing."
        )
    try:
        return np.unique(values, return_inverse=True)
    except TypeError:
        raise EvenbandError(f"`{name}` mixes text and numbers. Use one kind.") from None
