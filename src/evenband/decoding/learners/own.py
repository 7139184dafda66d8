"""A user's own method: a scikit-learn estimator, or a function that builds a torch module."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evenband.data.windows import Montage, Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.features import Features
from evenband.decoding.heads import Head
from evenband.decoding.learners.gradient import Supervision, train_whole
from evenband.decoding.learners.learner import Fitted, InnerSplits, Learner
from evenband.errors import EvenbandError, validated
from evenband.models.channels import conform, missing
from evenband.models.encoder import Encoder
from evenband.models.pooling import View
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues, Settings

_FROM_SCRATCH = {"epochs": 30, "learning_rate": 1e-3}
_SHAPE = ("n_channels", "n_times", "n_classes")
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class OwnEstimator(Learner):
    """A clone is fitted on `(n_windows, n_channels, n_times)` microvolts, and `labels`."""

    name: str
    estimator: Any
    takes_raw_numbers = True

    @property
    def needs_classes(self) -> bool:
        return not _is_regressor(self.estimator)

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        from sklearn.base import clone

        if not (self.needs_classes or train.target.is_number):
            raise EvenbandError(
                f"{self.name} is a regressor, and the labels are classes. Give a classifier, or "
                'set target = "number".'
            )
        estimator, windows = clone(self.estimator), train[splits.train]
        decoder = _on_signal(train, features, lambda n: _EstimatorHead(self.name, estimator, n))
        known = {"sfreq": SFREQ, "ch_names": features.spec.usual, "random_state": features.seed}
        unset = (key for key, value in estimator.get_params().items() if value is None)
        lasts = {key: key.rpartition("__")[2] for key in unset}
        estimator.set_params(**{key: known[last] for key, last in lasts.items() if last in known})
        X = decoder.embedder.features(windows, features.runtime)
        X = _for(estimator, X.reshape(len(X), -1, train.n_times))
        groups = windows.table[splits.fold.unit].to_numpy()
        with _blaming(self.name), features.runtime.seeded(features.seed):
            estimator.fit(X, windows.labels, **dict.fromkeys(_group_keys(estimator), groups))
        return Fitted(decoder, None, np.empty(0), {})


@dataclass(frozen=True)
class OwnNetwork(Learner):
    """`build` gives a module from microvolts to logits. `changes` is `[finetune]`."""

    name: str
    build: Callable[..., nn.Module]
    changes: KeyValues

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        settings = validated(Supervision, {**_FROM_SCRATCH, **self.changes}, "[finetune]")
        runtime, names, n_classes = features.runtime, features.spec.usual, train.target.n_outputs
        with _blaming(self.name), runtime.seeded(features.seed):
            network = self.build(**_arguments(self.build, names, train.n_times, n_classes))
            with torch.no_grad():
                output = network.cpu().eval()(torch.randn(2, len(names), train.n_times))
        if getattr(output, "shape", None) != (2, n_classes):
            raise EvenbandError(
                f"{self.name} returned {tuple(getattr(output, 'shape', ()))} for 2 windows"
                + (
                    ". Return the number as (batch, 1)."
                    if train.target.is_number
                    else f" of {n_classes} classes. Return logits as (batch, n_classes)."
                )
            )
        # A function may hand out one module twice, and no fold may go on from another's weights.
        decoder = _on_signal(train, features, lambda n: _NetworkHead(copy.deepcopy(network), n))
        return train_whole(decoder, train, splits, settings, runtime, features.seed)


def is_builder(function: Any) -> bool:
    """Whether it builds a classifier, as against computing features from a signal."""
    if isinstance(function, nn.Module | type):
        return isinstance(function, type) and issubclass(function, nn.Module)
    try:
        signature = inspect.signature(function)
        signature.bind(None)
    except ValueError:  # a built-in function
        return False
    except TypeError:
        return True
    return not {"n_classes", "n_outputs"}.isdisjoint(signature.parameters)


def _arguments(build: Any, ch_names: tuple[str, ...], n_times: int, n_classes: int) -> KeyValues:
    """Those that it names, in our words or braindecode's; three of other names go by place."""
    known: dict[str, object] = {"sfreq": SFREQ, "ch_names": list(ch_names)}
    shape = (len(ch_names), n_times, n_classes)
    known |= zip((*_SHAPE, "n_chans", "n_samples", "n_outputs"), shape * 2, strict=True)
    parameters = inspect.signature(build).parameters
    needed = [name for name, each in parameters.items() if each.default is each.empty]
    if len(needed) == len(shape) and not known.keys() >= set(needed):
        return dict(zip(needed, shape, strict=True))
    return {name: known[name] for name in parameters if name in known}


class _SignalSettings(Settings):
    channels: Montage


class _Signal(Encoder):
    """The signal itself on one cap, as a single token."""

    kind = "signal"

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        return conform(signal, montage, self.settings.channels).flatten(1)[:, None, None]

    def remarks(self, montage: Montage) -> list[str]:
        absent = ", ".join(missing(self.settings.channels.ch_names, montage.ch_names))
        return [f"Missing and interpolated from their neighbours: {absent}."] * bool(absent)


class _NetworkHead(Head):
    def __init__(self, network: nn.Module, n_times: int) -> None:
        super().__init__(Settings())
        self.network, self.n_times = network, n_times

    def scores(self, features: Tensor) -> Tensor:
        return self.network(features.unflatten(1, (-1, self.n_times)))


class _EstimatorHead(Head):
    needs_cpu = True

    def __init__(self, name: str, estimator: Any, n_times: int) -> None:
        super().__init__(Settings())
        self.name, self.estimator, self.n_times = name, estimator, n_times

    def scores(self, features: Tensor) -> Tensor:
        estimator = self.estimator
        X = _for(estimator, features.unflatten(1, (-1, self.n_times)).numpy())
        with _blaming(self.name):
            if _is_regressor(estimator):
                scores = estimator.predict(X).reshape(len(X), 1)
            elif hasattr(estimator, "predict_proba"):
                scores = np.log(np.maximum(estimator.predict_proba(X), _LEAST_PROBABILITY))
            elif hasattr(estimator, "decision_function"):
                scores = estimator.decision_function(X).reshape(len(X), -1)
                scores = np.pad(scores, ((0, 0), (int(scores.shape[1] == 1), 0)))
            else:
                scores = np.equal.outer(estimator.predict(X), estimator.classes_)
        if not np.isfinite(scores).all():
            raise EvenbandError(f"{self.name} predicted NaN. Look for a flat channel.")
        return torch.tensor(scores, dtype=torch.float32)


def _on_signal(train: Windows, features: Features, head: Callable[[int], Head]) -> Decoder:
    encoder = _Signal(_SignalSettings(channels=train.present_montages[0]))
    return features.decoder(encoder, View("mean"), [head(train.n_times)])


def _is_regressor(estimator: Any) -> bool:
    from sklearn.base import is_regressor

    return hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)


def _for(estimator: Any, X: np.ndarray) -> np.ndarray:
    """Covariances need double precision, and skorch's networks single."""
    is_skorch = any(key.rpartition("__")[2] == "module" for key in estimator.get_params())
    return X if is_skorch else X.astype(np.float64)


def _group_keys(estimator: Any, prefix: str = "") -> Iterator[str]:
    """The keywords of `fit` that take each window's group."""
    from sklearn.utils.validation import has_fit_parameter

    for name, step in getattr(estimator, "steps", ()):
        if hasattr(step, "fit"):
            yield from _group_keys(step, f"{prefix}{name}__")
    splits_by_group = "Group" in type(getattr(estimator, "cv", None)).__name__
    if splits_by_group or has_fit_parameter(estimator, "groups"):
        yield f"{prefix}groups"


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise EvenbandError(
            f"{name} failed ({error!r}). A method gets (n_windows, n_channels, n_times) microvolts "
            f"at 200 Hz; a function that builds one may ask for {', '.join(_SHAPE)}."
        ) from error
