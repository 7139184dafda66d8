"""Learners on frozen features: the ridge probe, and the base of those with other heads."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from evenband.data.windows import Windows
from evenband.decoding.features import Features
from evenband.decoding.heads import Head, Readout, ReadoutSettings
from evenband.decoding.learners.learner import Fitted, InnerSplits, Learner
from evenband.decoding.learners.stack import stacked
from evenband.decoding.ridge import LinearFit, fit_ridge
from evenband.decoding.temperature import balanced_sample, fit_temperature
from evenband.models.encoder import Encoder
from evenband.models.pooling import Pooling, View
from evenband.models.registry import FEATURE_SETS, build_encoder
from evenband.settings import KeyValues
from evenband.training.runtime import CPU

_MOST_WINDOWS, _MOST_VALUES = 12_000, 2**27  # that one head is fitted on
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Probe(Learner):
    """A ridge regression on each view of the encoder's features, stacked."""

    encoder: Encoder
    poolings: Sequence[Pooling]

    @property
    def takes_any_reference(self) -> bool:
        return self.encoder.kind in FEATURE_SETS

    @property
    def needs_events(self) -> bool:
        return self.encoder.needs_events

    @property
    def needs_classes(self) -> bool:
        return self.encoder.fits_to_labels

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        parts = [("", part) for part in self.parts(train, splits, features)]
        return stacked(parts, train.labels, splits)

    def parts(self, train: Windows, splits: InnerSplits, features: Features) -> list[Fitted]:
        if self.encoder.is_trainable:  # a kept fit would keep its weights in memory
            return list(self._ridges(train, splits, features))
        key = (self.encoder.identity(), tuple(self.poolings), splits.fold)
        return features.memo(key, lambda: list(self._ridges(train, splits, features)))

    def _ridges(self, train: Windows, splits: InnerSplits, features: Features) -> Iterator[Fitted]:
        encoder = features.fitted(self.encoder, splits.train)
        views = encoder.views(self.poolings)
        for view, values in features.of(encoder, views).items():
            blind = None
            if encoder.fits_to_labels:  # the features of its own windows flatter it
                refitted = (features.fitted(self.encoder, rest) for rest, _ in splits)
                blind = (features.of(each, views)[view] for each in refitted)
            fit = fit_ridge(values, train.labels, splits.train, splits.held_out, blind)
            decoder = features.decoder(encoder, view, [readout_of(fit)])
            yield Fitted(decoder, splits, fit.held_out, {"strength": fit.strength})


class HeadLearner(Learner):
    """A head of any kind on a feature set. One is fitted for each inner split, and they vote."""

    feature_set: ClassVar[KeyValues]
    """The description of an encoder, as in `{"kind": "spectrum"}`."""
    view: ClassVar[View] = View("flatten")
    takes_any_reference = True
    needs_classes = True  # unless `head` also takes a number

    @abstractmethod
    def head(self, features: np.ndarray, labels: np.ndarray, n_classes: int, seed: int) -> Head:
        """From `(n_windows, n_features)`, which are NaN for a missing channel.

        For a number, `labels` are standardised floats and `n_classes` is 1.
        """

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        return features.memo((type(self), splits.fold), lambda: self._fit(train, splits, features))

    def _fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        encoder, labels = (
            features.fitted(build_encoder(self.feature_set), splits.train),
            train.labels,
        )
        values, heads, scores = features.of(encoder, [self.view])[self.view], [], []
        most = min(_MOST_WINDOWS, _MOST_VALUES // values.shape[1])
        for number, (rest, held) in enumerate(splits):
            rows = balanced_sample(rest, labels, most, number)
            seed = (features.seed * len(splits.held_out) + number) % 2**32
            own = values[rows].astype(np.float32, copy=False)
            heads.append(self.head(own, labels[rows], train.target.n_outputs, seed).eval())
            for part in np.array_split(held, 1 + len(held) // _ROWS_AT_ONCE):
                scores.append(heads[-1](torch.from_numpy(values[part])).detach().numpy())
        held_out = np.concatenate(scores)
        sharpness, loss = fit_temperature(held_out, labels[splits.order])
        voters = [head.scaled(sharpness / len(heads)) for head in heads]
        return Fitted(
            features.decoder(encoder, self.view, voters), splits, sharpness * held_out, {}, loss
        )


def readout_of(fit: LinearFit) -> Readout:
    n_classes, n_features = fit.weight.shape
    with CPU.seeded(0):
        readout = Readout(ReadoutSettings(n_features=n_features, n_classes=n_classes))
    state = {"centre": fit.centre, "linear.weight": fit.weight, "linear.bias": fit.bias}
    readout.load_state_dict({name: torch.tensor(x) for name, x in state.items()}, strict=False)
    return readout
