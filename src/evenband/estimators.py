"""`EEGClassifier`, `EEGRegressor` and `EEGEmbedder`: any MODEL as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from evenband.data.corpus import Corpus
from evenband.data.epochs import Preprocess, as_windows, read_epochs
from evenband.data.flat import without_flat
from evenband.data.in_memory import as_corpus
from evenband.data.splits import final_fold
from evenband.data.target import holds_numbers
from evenband.data.task import Task
from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.embedder import Embedder, check_pooling
from evenband.decoding.features import FeatureStore
from evenband.decoding.input_spec import InputSpec
from evenband.decoding.learners.learner import Mode
from evenband.errors import EvenbandError, validated
from evenband.evaluation.cross_validation import fit_fold
from evenband.experiment.job import ConfigLike, Job, training_flags
from evenband.experiment.models import AUTO, Auto, Model, OnEncoder
from evenband.experiment.resolving import encoder_of, find_decoder, load_decoder, resolve_model
from evenband.experiment.sources import Context, Instance
from evenband.models.channels import missing
from evenband.models.pooling import Pooling
from evenband.models.shipped import BASE
from evenband.progress import say
from evenband.recordings.recording import SFREQ
from evenband.recordings.transform import Preprocessing
from evenband.settings import Table
from evenband.text import counted, listed
from evenband.training.runtime import Runtime

_PREPROCESSING = (*Preprocessing.model_fields, "offset", "reject")
_DEFAULT = Task()
_FEWEST_FOR_A_NUMBER = 4
_UNNAMED = "X, for which `ch_names` is not set,"


class _Estimator(BaseEstimator):
    """scikit-learn reads parameters from each class's own signature, so both list them all."""

    model: Any
    sfreq: float | None
    ch_names: Sequence[str] | None
    unit: str | float | None
    preprocess: Preprocess
    process: str
    n_steps: int | None  # an estimator with `steps` is taken for a pipeline, as by MOABB
    n_epochs: float | None
    batch_size: int | None
    seed: int
    device: str
    precision: str
    config: ConfigLike

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        return tags

    def _remember(self, arguments: Table) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _job(self, **flags: Any) -> Job:
        training = training_flags(self.n_steps, self.n_epochs, self.batch_size)
        return Job.make(
            self.seed, self.device, self.precision, self.config, training=training, **flags
        )

    def _lender(self) -> Decoder | None:
        """The decoder that `model` names, if it names one."""
        if decoder := find_decoder(self.model):
            own, fitted = (
                task.model_dump(mode="json") for task in (self._task(), decoder.spec.task)
            )
            for key in ("band", "reference", "baseline"):
                if own[key] != fitted[key]:
                    raise EvenbandError(
                        f"This decoder was fitted with {key}={fitted[key]!r}. Give that too."
                    )
        return decoder

    def _task(self, like: Task | None = None) -> Task:
        keys = {key: getattr(like or self, key) for key in _PREPROCESSING}
        keys |= {"unit": self.unit, "process": self.process}
        return validated(Task, keys, type(self).__name__)

    def _training_data(self, X: Any, **columns: Any) -> tuple[Windows, Corpus, Task]:
        """The windows under the `reject` limit. `columns` have a value for each epoch."""
        task, epochs = self._task(), read_epochs(X, self.sfreq, self.ch_names)
        task = task if epochs.tmin is None else task.updated({"offset": epochs.tmin})
        windows = as_windows(epochs, task, self.preprocess)
        self.n_features_in_, self._is_in_band = epochs.values.shape[1], False
        table = windows.table.assign(subject="0")
        for name, codes in columns.items():
            if len(codes) != len(windows):
                raise EvenbandError(
                    f"X has {len(windows)} epochs, but there are {len(codes)} values for their "
                    f"{name}s. Give one for each."
                )
            table[name] = pd.Series(codes, dtype=None if holds_numbers(codes) else object)
        if (rejected := table["rejected"].to_numpy()).all():
            raise EvenbandError(
                "Every epoch is over the `reject` limit. Check `unit`, or raise it."
            )
        if not any(np.ptp(values, axis=-1).any() for _, _, values in windows.chunks(64)):
            raise EvenbandError("Every epoch of X is flat. Check how it was made.")
        if rejected.any():
            say(f"Not trained on: {counted(int(rejected.sum()), 'epoch')} over the `reject` limit.")
        windows = replace(windows, table=table)[~rejected]
        task = task.updated({"target": "number"}) if holds_numbers(table["label"]) else task
        keys = task.model_dump(mode="json", include=set(_PREPROCESSING))
        return windows, as_corpus(windows, task), Task(**keys, window=windows.n_times / SFREQ)

    def _new_windows(self, X: Any, spec: InputSpec, n_times: int) -> Windows:
        """Prepared as the training data was, which was `n_times` long."""
        epochs = read_epochs(X, self.sfreq, self.ch_names)
        windows = as_windows(epochs, self._task(spec.task), self.preprocess, self._is_in_band)
        offset = spec.task.offset
        if (
            spec.baseline
            and epochs.tmin is not None
            and abs(epochs.tmin - offset) > 1 / epochs.sfreq
        ):
            raise EvenbandError(
                f"X has epochs from {epochs.tmin:g} s, but the model takes its baseline from "
                f"epochs that begin at {offset:g} s. Cut them with that `tmin`."
            )
        for montage in windows.montages:
            spec.check(
                montage.ch_names, "X" if epochs.from_mne or self.ch_names is not None else _UNNAMED
            )
            is_fitted_cap = any(set(cap) <= set(montage.ch_names) for cap in spec.caps)
            if not is_fitted_cap:
                say(f"Going on without {listed(missing(spec.usual, montage.ch_names), 64)}.")
        # MNE's epochs include their last instant, and so are one sample longer.
        if not 0 <= windows.n_times - n_times <= np.ceil(SFREQ / epochs.sfreq):
            raise EvenbandError(
                f"X has epochs of {windows.n_times / SFREQ:g} s, but the model was fitted on "
                f"{n_times / SFREQ:g} s. Cut them to that length, or check `sfreq`."
            )
        return replace(windows, n_times=n_times)

    def _runtime(self) -> Runtime:
        return Runtime.choose(self.device, self.precision)


class _Predictor(_Estimator):
    """What the classifier and the regressor share."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    mode: Mode
    probe: str | None

    def __init__(
        self,
        model: Any = AUTO,
        *,
        mode: Mode = "probe",
        probe: str | None = None,
        sfreq: float | None = None,
        ch_names: Sequence[str] | None = None,
        unit: str | float | None = None,
        preprocess: Preprocess = "auto",
        band: tuple[float, float] = _DEFAULT.band,
        line_freq: float | None = None,
        reference: str | Sequence[str] | None = None,
        baseline: tuple[float | None, float | None] | None = None,
        offset: float = 0.0,
        ocular: str | None = None,
        lookahead: bool | None = None,
        reject: float = _DEFAULT.reject,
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
    def from_decoder(cls, decoder: Any, **params: Any) -> Self:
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
        if fixed := sorted(params.keys() & _PREPROCESSING):
            raise EvenbandError(f"The decoder has its own {listed(fixed)}. Leave that out.")
        own = {key: getattr(loaded.spec.task, key) for key in _PREPROCESSING}
        estimator = cls(decoder, **own, **params)
        estimator.decoder_ = loaded
        estimator.n_features_in_, estimator._is_in_band = len(loaded.spec.usual), True
        return estimator

    def _model(self) -> tuple[Model, Job]:
        job, lender = self._job(mode=self.mode, probe={"kind": self.probe}), self._lender()
        return _refitting(lender) if lender else resolve_model(self.model, job), job

    def _labelled(self, X: Any, labels: np.ndarray, groups: Any) -> tuple[Windows, Corpus, Task]:
        subjects = {} if groups is None else {"subject": _encoded(groups, "groups")[1].astype(str)}
        return self._training_data(X, label=labels, **subjects)

    def _fit(self, model: Model, job: Job, windows: Windows, corpus: Corpus, task: Task) -> None:
        windows = without_flat(windows)
        learner = model.for_windows(windows).learner(Context(job, corpus))
        everyone = final_fold(windows.table, corpus.task)
        fitted = fit_fold(learner, FeatureStore(windows, task, job.runtime), everyone, job.seed)
        self.decoder_, self.chosen_ = fitted.decoder.cpu(), fitted.chosen

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        windows = self._new_windows(X, self.decoder_.spec, self.decoder_.wiring.n_times)
        windows = without_flat(windows) if self.decoder_.spec.masks else windows
        return self.decoder_.window_logits(windows, self._runtime()).astype(np.float64)


class EEGClassifier(ClassifierMixin, _Predictor):
    """The decoder of `evenband.fit`, on MNE Epochs or `(n_epochs, n_channels, n_times)` arrays.

    Epochs are in volts. Arrays are in microvolts unless `unit` says otherwise, and need `sfreq`;
    `ch_names` names their channels. `preprocess="auto"` filters everything but arrays at 200 Hz,
    which it takes to be from `load_windows`. A recipe is pretrained on the X given to `fit`.
    `n_steps` and `n_epochs` set that pretraining's length. For `baseline`, `offset` is the seconds
    from the event to an array's first sample; Epochs have their own. The rest is as for
    `evenband.fit`.
    """

    @classmethod
    def from_decoder(cls, decoder: Any, **params: Any) -> Self:
        """A fitted classifier from a decoder's folder. `params` describe X, as `sfreq` does."""
        classifier = super().from_decoder(decoder, **params)
        classes = classifier.decoder_.classes  # scikit-learn expects them sorted
        classifier.classes_, classifier._columns = np.sort(classes), np.argsort(classes)
        return classifier

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each epoch's subject. Settings are then chosen on held-out subjects."""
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

    def predict_proba(self, X: Any) -> np.ndarray:
        """`(n_epochs, n_classes)` in the order of `classes_`, for equally likely classes."""
        return softmax(self._logits(X)[:, self._columns], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class EEGRegressor(RegressorMixin, _Predictor):
    """Predicts a number, such as age or a symptom score. Its parameters are `EEGClassifier`'s.

    Examples
    --------
    >>> regressor = EEGRegressor("spectrum", sfreq=250, ch_names=ch_names)
    >>> regressor.fit(X, ages, groups=subjects).predict(X_new)
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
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

    def predict(self, X: Any) -> np.ndarray:
        """`(n_epochs,)`, in the unit of y."""
        return self._logits(X)[:, 0]


class EEGEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """The vectors of `evenband.embed`, as `(n_epochs, n_features)`. X is as for `EEGClassifier`.

    `fit` pretrains a recipe, or fits `riemann` or `xdawn` (which needs y), on the X given to it.
    """

    pooling: Pooling
    layer: int | None

    def __init__(
        self,
        model: Any = BASE,
        *,
        pooling: Pooling = "mean",
        layer: int | None = None,
        sfreq: float | None = None,
        ch_names: Sequence[str] | None = None,
        unit: str | float | None = None,
        preprocess: Preprocess = "auto",
        band: tuple[float, float] = _DEFAULT.band,
        line_freq: float | None = None,
        reference: str | Sequence[str] | None = None,
        baseline: tuple[float | None, float | None] | None = None,
        offset: float = 0.0,
        ocular: str | None = None,
        lookahead: bool | None = None,
        reject: float = _DEFAULT.reject,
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

    def fit(self, X: Any, y: Any = None) -> Self:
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

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        windows = self._new_windows(X, self.embedder_.spec, self.n_times_)
        return self.embedder_.features(windows, self._runtime())


def _refitting(decoder: Decoder) -> Model:
    """Its encoders, under new heads."""
    names = decoder.embedder.names or ["decoder"]
    members = list(map(OnEncoder.of, map(Instance, names, decoder.embedder.encoders)))
    return Auto(AUTO, "stack", members) if decoder.embedder.names else members[0]


def _encoded(values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, sorted, and each value's place among them."""
    values = np.asarray(values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or pd.isna(values).any():
        raise EvenbandError(
            f"`{name}` must hold one value for each epoch, and none may be missing."
        )
    try:
        return np.unique(values, return_inverse=True)
    except TypeError:
        raise EvenbandError(f"`{name}` mixes text and numbers. Use one kind.") from None
