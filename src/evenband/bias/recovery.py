"""How much of each band's waveform and power can be decoded from an encoder (equations 4, 5)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from evenband.bias.decoders import Components, Rows, correction
from evenband.bias.examples import Examples
from evenband.bias.metrics import EVEN, summarise
from evenband.bias.sample import Sample
from evenband.bias.settings import AuditSettings
from evenband.data.splits import SUBSETS
from evenband.dsp.bands import Band
from evenband.models.spectra import n_samples
from evenband.recordings.recording import SFREQ
from evenband.results.audit import DecodedExample, Recoverability, Recovery
from evenband.text import counted
from evenband.training.runtime import Runtime

_CROWDED = 0.8  # directions in the features for each training example
_FEWEST_TESTED = 10
_NOTHING_KEPT = "no band can be decoded from it, so there is nothing to compare"
_LONGEST_SHOWN = n_samples(1)


class _Decoded(NamedTuple):
    """In each band's standard deviations, `scale`, about its training mean."""

    true: Tensor  # the test rows
    predicted: Tensor
    linear: Tensor  # every row, by the linear path alone
    scale: Tensor


def recoverability(
    examples: Examples,
    sample: Sample,
    bands: Sequence[Band],
    settings: AuditSettings,
    runtime: Runtime,
    seed: int,
) -> Recoverability:
    table = sample.windows.table.iloc[examples.windows]
    rows = Rows(*(np.flatnonzero(table["part"] == part) for part in SUBSETS))
    groups, crowded = table["cluster"].to_numpy()[rows.test], None

    def centred(values: Tensor) -> Tensor:
        return _centred(values, examples.channels, rows.train)

    def decode(components: Components, targets: Tensor) -> _Decoded:
        targets = centred(targets)
        scale = targets[rows.train].square().mean((0, 2))[:, None].sqrt().clamp(min=1e-12)
        linear = components.ridge(targets.div_(scale))
        rest = correction(components, targets - linear, settings, runtime, seed)
        return _Decoded(targets[rows.test], linear[rows.test] + rest, linear, scale)

    def summary(decoded: _Decoded, doubt: str | None = None) -> Recovery:
        errors, baseline, blind = (
            (decoded.true - guess).square().mean(2).double().numpy()
            for guess in (decoded.predicted, 0, decoded.predicted.mean(0))
        )
        # A decoder that drifts towards the held-out people's mean, by luck, has decoded nothing.
        to_beat = np.minimum(baseline.sum(0), blind.sum(0))
        withheld = doubt if (errors.sum(0) > settings.floor * baseline.sum(0)).any() else None
        if (errors.sum(0) >= to_beat * (1 / EVEN if crowded else settings.needed)).all():
            withheld = crowded or _NOTHING_KEPT
        if len(errors) < _FEWEST_TESTED:
            withheld = f"{counted(len(errors), 'held-out example')} cannot show a bias; add data"
        return summarise(errors, baseline, groups, bands, settings.floor, seed, withheld)

    features = centred(examples.features)
    components = Components(features, rows)
    waveform = decode(components, examples.coefficients)
    if components.rank > _CROWDED * len(rows.train):
        # The examples then span only the strongest directions, which in EEG are the slow ones.
        crowded = (
            f"{len(rows.train):,} training examples are too few to decode {features.shape[1]:,} "
            "features evenly; use more data or a shorter window, or say what each token covers"
        )
    elif components.rank:
        # Whoever keeps a waveform keeps its power, though a small perceptron may fail to square it.
        implied = examples.cosines.log_power(waveform.linear * waveform.scale).flatten(1)
        components = Components(torch.cat([features, centred(implied)], 1), rows)
    power = decode(components, examples.cosines.log_power(examples.coefficients))
    return Recoverability(
        readout=examples.readout,
        span=examples.cosines.span / SFREQ,
        n_features=features.shape[1],
        n_examples={part: len(getattr(rows, part)) for part in SUBSETS},
        waveform=summary(waveform, crowded),
        power=summary(power),
        example=_example(examples, rows, waveform),
        remarks=[f"Recovery may be understated: {crowded}."] if crowded else [],
    )


def _centred(values: Tensor, channels: np.ndarray, train: np.ndarray) -> Tensor:
    """Less each channel's training mean: knowing the channel is not knowing its signal."""
    codes = torch.from_numpy(pd.factorize(channels)[0])
    is_training = torch.zeros(len(values), dtype=torch.bool)
    is_training[train] = True
    centred = torch.empty_like(values)
    for code in range(int(codes.max()) + 1):
        own = codes == code
        known = own & is_training if (own & is_training).any() else is_training
        centred[own] = values[own] - values[known].double().mean(0).float()
    return centred


def _example(examples: Examples, rows: Rows, waveform: _Decoded) -> DecodedExample:
    """The held-out example of median size, which is not chosen by how well it was decoded."""
    cosines = examples.cosines
    place = int(waveform.true.square().sum((1, 2)).median(0).indices)

    def shown(values: Tensor) -> list[list[float] | None]:
        first_channel = (values[place] * waveform.scale)[:, : cosines.counts.max()]
        return cosines.waveforms(first_channel.numpy())[:, :_LONGEST_SHOWN].round(3).tolist()

    return DecodedExample(
        channel=examples.channels[rows.test[place]],
        true=shown(waveform.true),
        decoded=shown(waveform.predicted),
    )
