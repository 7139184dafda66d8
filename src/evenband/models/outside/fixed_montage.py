"""Networks with a fixed list of inputs, which are computed from the channels at hand."""

import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from evenband.data.windows import Montage
from evenband.electrodes.names import electrodes_in
from evenband.errors import EvenbandError
from evenband.models.channels import missing, standard_montage
from evenband.models.outside.adapter import Adapter, AdapterSettings, interpolated, padded, swapped
from evenband.models.outside.library import braindecode
from evenband.models.outside.weights import Weights
from evenband.text import listed

_BIOT_SIZES = (16, 18)


class BiotSettings(AdapterSettings):
    channels: tuple[str, ...] = Field(default_factory=lambda: _biot_pairs(16), min_length=1)


class Biot(Adapter):
    kind = "braindecode:BIOT"
    settings_type = BiotSettings
    known: ClassVar = {"sfreq": 200, "scale": "percentile"}
    heads = ("encoder.index",)
    blocks = "encoder.transformer.layers.layers"
    takes = "only its bipolar pairs (such as Fp1-F7) or both electrodes of one"

    @classmethod
    def implied_by(cls, weights: Weights, given: Mapping[str, Any]) -> dict[str, Any]:
        size = weights.length("encoder.channel_tokens.weight") or _BIOT_SIZES[0]
        usual = _biot_pairs(size) if size in _BIOT_SIZES else None
        return super().implied_by(weights, given) | {"channels": weights.ch_names or usual}

    def build(self) -> Any:
        return self.new_network(n_chans=len(self.settings.channels), input_window_seconds=1)

    def channels(self) -> tuple[str, ...]:
        return tuple("-".join(electrodes_in(name)) or name for name in self.settings.channels)

    def usable(self, montage: Montage) -> list[int]:
        return np.flatnonzero(self._derivations(montage).any(0)).tolist()

    def mixed(self, signal: Tensor, montage: Montage) -> Tensor:
        matrix = self._derivations(montage)
        return torch.from_numpy(matrix[matrix.any(1)]).to(signal) @ signal

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        present = np.flatnonzero(self._derivations(montage).any(1))
        index = torch.from_numpy(present).to(signal.device)
        with swapped(self.network.encoder, index=index), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A window was not provided")  # as in its training
            output = self.network(padded(signal, self.network.n_fft), return_features=True)
        return output["features"][:, None, None]

    def remarks(self, montage: Montage) -> list[str]:
        absent = np.array(self.contract.channels)[~self._derivations(montage).any(1)]
        without = [f"BIOT runs without {', '.join(absent)}, for want of their electrodes."]
        return super().remarks(montage) + without * bool(len(absent))

    def _derivations(self, montage: Montage) -> np.ndarray:
        return _derivations(self.contract.channels, montage.ch_names)


class Bendr(Adapter):
    """`InterpolatedBENDR`, but with an interpolation for each montage that it meets."""

    kind = "braindecode:BENDR"
    known: ClassVar = {}
    doubts: ClassVar = {
        "sfreq": "sources give its rate as 250 Hz and as 256 Hz",
        "scale": "the unit of its input is not documented",
    }
    blocks = "contextualizer.transformer_layers"
    takes = "only single electrodes with a position"

    def build(self) -> Any:
        return self.new_network(n_chans=len(_bendr_sites().ch_names) + 1)

    def channels(self) -> tuple[str, ...]:
        return _bendr_sites().ch_names

    def usable(self, montage: Montage) -> list[int]:
        channels = enumerate(zip(montage.ch_names, montage.positions, strict=True))
        return [row for row, (name, place) in channels if place and len(electrodes_in(name)) < 2]

    def mixed(self, signal: Tensor, montage: Montage) -> Tensor:
        return torch.from_numpy(_splines(montage)).to(signal) @ signal

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        return self.network(signal, return_features=True)["features"][:, None, None]

    def remarks(self, montage: Montage) -> list[str]:
        return [
            *super().remarks(montage),
            *interpolated(self.channels(), montage),
            "As in braindecode's InterpolatedBENDR, its 20th input is interpolated from the "
            "electrodes. In pretraining it held the signal's amplitude.",
        ]


def _biot_pairs(size: int) -> tuple[str, ...]:
    return tuple(braindecode().models.biot.BIOT_CHANNEL_ORDER[:size])


@lru_cache(maxsize=256)
def _derivations(wanted: tuple[str, ...], present: tuple[str, ...]) -> np.ndarray:
    """`(n_wanted, n_present)`, with a row of zeros for a channel that cannot be formed."""
    matrix = np.zeros((len(wanted), len(present)), np.float32)
    for row, name in zip(matrix, wanted, strict=True):
        first, _, second = name.partition("-")
        for terms in ({name: 1}, {f"{second}-{first}": -1}, {first: 1, second: -1}):
            if not missing(list(terms), present):
                row[[present.index(term) for term in terms]] = list(terms.values())
                break
    return matrix


def _bendr_sites() -> Montage:
    return standard_montage(tuple(braindecode().models.bendr.BENDR_CHANNEL_ORDER[:-1]))


@lru_cache(maxsize=256)
def _splines(montage: Montage) -> np.ndarray:
    """`(20, n_channels)`: BENDR's inputs from these electrodes."""
    from braindecode.modules import ChannelInterpolationLayer
    from mne import use_log_level

    sites, targets = _bendr_sites(), braindecode().models.InterpolatedBENDR._TARGET_CHS_INFO
    # The targets are not in the head frame. The 19 sites, known in both frames, give the way there.
    theirs = np.array([target["loc"] for target in targets[:-1]])
    to_their_frame = np.linalg.lstsq(_homogeneous(sites), theirs)[0]
    spelling = {name: t["ch_name"] for name, t in zip(sites.ch_names, targets, strict=False)}
    sources = [
        {"ch_name": spelling.get(name, name), "loc": place}
        for name, place in zip(
            montage.ch_names, _homogeneous(montage) @ to_their_frame, strict=True
        )
    ]
    try:
        with use_log_level("error"):
            return ChannelInterpolationLayer(sources, targets, "name_match").matrix.numpy()
    except ValueError as error:
        raise EvenbandError(
            f"BENDR's 19 sites cannot be interpolated from {listed(montage.ch_names)} ({error}). "
            "Use a cap that covers more of the scalp, or another model."
        ) from None


def _homogeneous(montage: Montage) -> np.ndarray:
    return np.column_stack([np.array(montage.positions), np.ones(len(montage.positions))])
