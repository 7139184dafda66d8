"""A small network, trained from scratch: spatial filters, then a filter in time for each."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.windows import Windows
from evenband.decoding.features import Features
from evenband.decoding.heads import Head
from evenband.decoding.learners.gradient import losses
from evenband.decoding.learners.learner import Fitted, InnerSplits
from evenband.decoding.learners.probe import HeadLearner
from evenband.decoding.temperature import balanced_weights
from evenband.models.flattened import n_cosines
from evenband.settings import Settings
from evenband.training.loop import make_optimizer, train
from evenband.training.runtime import CPU
from evenband.training.schedule import Schedule

_N_FILTERS = 16  # for waveforms, and as many for power
_N_BUMPS = 24  # of which a filter's gain over frequency is made
_MOST_WAVEFORM_TERMS = 32
_SCHEDULE = Schedule(steps=200, batch_size=64, learning_rate=1e-2, weight_decay=0.1)
_GAIN_SPREAD, _DROPPED_CHANNELS, _DROPOUT = 0.2, 0.1, 0.4


class FilterSettings(Settings):
    n_channels: int
    n_terms: int
    n_classes: int


class Filters(Head):
    """Over cosine terms, where a filter in time is a gain and power is a sum of squares."""

    kind = "filters"
    settings_type = FilterSettings
    bumps: Tensor

    def __init__(self, settings: FilterSettings) -> None:
        super().__init__(settings)
        self.n_slow = min(settings.n_terms, _MOST_WAVEFORM_TERMS)
        self.spatial = nn.Parameter(
            torch.randn(2 * _N_FILTERS, settings.n_channels) / settings.n_channels**0.5
        )
        # Each power filter starts around a frequency of its own.
        places = torch.linspace(0, 1, _N_BUMPS)
        self.gains = nn.Parameter(
            -((places - torch.linspace(0.05, 0.8, _N_FILTERS)[:, None]) * 6).square().clamp(max=4)
        )
        distances = (torch.linspace(0, 1, settings.n_terms) - places[:, None]) * (_N_BUMPS - 1)
        self.register_buffer("bumps", (1 - distances.abs()).clamp(min=0), persistent=False)
        self.norm = nn.BatchNorm1d(_N_FILTERS * (self.n_slow + 1), affine=False)
        self.linear = nn.Linear(_N_FILTERS * (self.n_slow + 1), settings.n_classes)
        nn.init.zeros_(self.linear.weight)

    def scores(self, features: Tensor) -> Tensor:
        terms = features.nan_to_num().unflatten(1, (self.settings.n_channels, -1))
        if self.training:
            shape = (len(terms), terms.shape[1], 1)
            terms = (
                terms
                * (1 + _GAIN_SPREAD * torch.randn(shape))
                * (torch.rand(shape) > _DROPPED_CHANNELS)
            )
        slow = terms[..., : self.n_slow]
        slow = (
            self.spatial[:_N_FILTERS]
            @ slow
            / (slow.square().mean((1, 2), keepdim=True) + 1e-6).sqrt()
        )
        power = (
            (self.spatial[_N_FILTERS:] @ terms).square() @ self.bumps.T * (2 * self.gains).exp()
        ).sum(2)
        values = self.norm(torch.cat([(power + 1e-6).log(), slow.flatten(1)], 1))
        weights = torch.cat(
            [torch.ones(_N_FILTERS), torch.full((_N_FILTERS * self.n_slow,), self.n_slow**-0.5)]
        )
        return self.linear(F.dropout(values * weights.to(values), _DROPOUT, self.training))


class Network(HeadLearner):
    feature_set = {"kind": "cosines"}
    needs_classes = False

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        self._n_terms = n_cosines(train.n_times)
        return super().fit(train, splits, features)

    def head(self, features: np.ndarray, labels: np.ndarray, n_classes: int, seed: int) -> Head:
        sizes = {"n_channels": features.shape[1] // self._n_terms, "n_terms": self._n_terms}
        with CPU.seeded(seed):
            head = Filters(FilterSettings(**sizes, n_classes=n_classes))
        steps, chances = range(_SCHEDULE.steps or 0), balanced_weights(labels) / len(labels)
        batches = np.random.default_rng(seed).choice(
            len(labels), (len(steps), _SCHEDULE.batch_size), p=chances
        )
        values, truth = torch.from_numpy(features).nan_to_num(), torch.from_numpy(labels)

        def losses_of(step: int) -> dict[str, Tensor]:
            rows = torch.from_numpy(batches[step])
            return {"loss": losses(head(values[rows]), truth[rows]).mean()}

        for _ in train(
            head, losses_of, make_optimizer(head, _SCHEDULE), _SCHEDULE, steps, CPU, seed
        ):
            pass
        return head
