"""Networks that are trained from scratch on the labels, as baselines."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.windows import Montage, Windows
from evenband.dsp.resample import resampled_length
from evenband.errors import EvenbandError
from evenband.models.channels import conform, usual_channels
from evenband.models.outside.adapter import Adapter, AdapterSettings, Scale, interpolated
from evenband.recordings.recording import SFREQ

_WINDOWS_FOR_THE_SCALE = 256
_PLAIN_HEAD = {"pooling": "flatten", "layer_norm": False, "dropout": 0.0, "betas": (0.9, 0.999)}


class SupervisedSettings(AdapterSettings):
    """`fit` fills in what is not given."""

    scale: Scale | None = None  # type: ignore[assignment]
    channels: Montage = Montage((), ())
    n_times: int = Field(0, ge=0)  # at 200 Hz


class Supervised(Adapter):
    """The network up to its last layer, for which the decoder's linear readout stands in."""

    settings_type = SupervisedSettings
    needs_fit = True
    supervised = True

    def build(self) -> Any:
        settings = self.settings
        if not settings.n_times:
            return nn.Identity()
        n_times = resampled_length(settings.n_times, SFREQ, settings.sfreq)
        return self.new_network(n_chans=len(settings.channels.ch_names), n_times=n_times)

    def fit(self, train: Windows) -> Self:
        sample = train[np.arange(0, len(train), -(-len(train) // _WINDOWS_FOR_THE_SCALE))]
        spreads = np.concatenate([values.std(2).ravel() for *_, values in sample.chunks(32)])
        fitted = {
            "scale": self.settings.scale or float(np.median(spreads)) or 1.0,
            "channels": usual_channels(train),
            "n_times": train.n_times,
        }
        return type(self)(self.settings.model_copy(update=fitted))

    def channels(self) -> tuple[str, ...] | None:
        return self.settings.channels.ch_names or None

    def mixed(self, signal: Tensor, montage: Montage) -> Tensor:
        if not self.settings.n_times:
            raise EvenbandError(
                f"{self.kind} has no features until it is trained on labels. Use it through "
                "`evaluate`, `fit` or EEGClassifier."
            )
        return conform(signal, montage, self.settings.channels)

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        return self.network(signal).flatten(1)[:, None, None]

    def remarks(self, montage: Montage) -> list[str]:
        return interpolated(self.settings.channels.ch_names, montage)


class EegNet(Supervised):
    kind = "braindecode:EEGNet"
    # At braindecode's momentum of 0.01, the statistics lag for hundreds of steps.
    known: ClassVar = {"sfreq": 128, "options": {"batch_norm_momentum": 0.1}}
    finetuning: ClassVar = _PLAIN_HEAD | {"epochs": 30, "learning_rate": 3e-3}


class EegConformer(Supervised):
    kind = "braindecode:EEGConformer"
    known: ClassVar = {"sfreq": 250}
    finetuning: ClassVar = _PLAIN_HEAD | {"epochs": 30, "learning_rate": 5e-4}

    def new_network(self, **fixed: Any) -> Any:
        network = super().new_network(**fixed)
        layers = network.patch_embedding.shallownet
        layers[0], layers[1] = _TimeAndSpace(layers[0], layers[1]), nn.Identity()
        return network


class _TimeAndSpace(nn.Module):
    """Two convolutions with nothing between them, run as one: the same result with less work."""

    def __init__(self, time: Any, space: Any) -> None:
        super().__init__()
        self.time, self.space = time, space

    def forward(self, signal: Tensor) -> Tensor:
        with torch.autocast(signal.device.type, enabled=False):
            mixing = self.space.weight[..., 0]
            weight = torch.einsum("ofc,ft->oct", mixing, self.time.weight[:, 0, 0])
            bias = mixing.sum(2) @ self.time.bias + self.space.bias
        return F.conv1d(signal[:, 0], weight, bias)[:, :, None]
