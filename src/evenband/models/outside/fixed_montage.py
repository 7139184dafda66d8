"""Networks with a fixed list of inputs, which are computed from the channels at hand."""

import math
import warnings
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from evenband.data.windows import Montage
from evenband.electrodes.names import electrodes_in
from evenband.errors import EvenbandError
from evenband.models.channels import missing
from evenband.models.outside.adapter import Adapter, AdapterSettings, interpolated, padded, swapped
from evenband.models.outside.library import braindecode
from evenband.models.outside.positions import bendr_sites, in_template_frame
from evenband.models.outside.weights import Weights
from evenband.settings import KeyValues
from evenband.text import listed

_BIOT_SIZES = (16, 18)
_SLEEP_CHANNELS = {"C3-A2": "C3", "C4-A1": "C4"}  # and what they are called without the reference
_BENDR_FULL_RANGE_MICROVOLTS = 4860.6  # from the least to the greatest value of its training data


class BiotSettings(AdapterSettings):
    channels: tuple[str, ...] = Field(default_factory=lambda: _biot_pairs(18), min_length=1)


class Biot(Adapter):
    kind = "braindecode:BIOT"
    settings_type = BiotSettings
    known: ClassVar = {"sfreq": 200, "scale": "percentile"}
    published = "braindecode/biot-pretrained-six-datasets-18chs"
    pretraining_data = (
        "resting EEG from Massachusetts General Hospital",
        "SHHS",
        "the training sets of TUAB, TUEV, CHB-MIT and IIIC Seizure",
    )
    heads = ("encoder.index",)
    blocks = "encoder.transformer.layers.layers"
    takes = "only its bipolar pairs (such as Fp1-F7) or both electrodes of one"

    @classmethod
    def converted(cls, weights: Weights) -> Weights:
        is_bare = "channel_tokens.weight" in weights.tensors
        return weights.renamed({"^": "encoder."}) if is_bare else weights

    @classmethod
    def implied_by(cls, weights: Weights, given: KeyValues) -> dict[str, Any]:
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
        matrix, wanted = self._derivations(montage), np.array(self.contract.channels)
        remarks = super().remarks(montage)
        if len(absent := wanted[~matrix.any(1)]):
            remarks.append(f"BIOT runs without {', '.join(absent)}, for want of their electrodes.")
        for name, row in zip(wanted, matrix, strict=True):
            if [montage.ch_names[at] for at in np.flatnonzero(row)] == [_SLEEP_CHANNELS.get(name)]:
                remarks.append(
                    f"BIOT gets {_SLEEP_CHANNELS[name]} as its sleep channel {name}, which is "
                    "right if it was recorded against the opposite ear."
                )
        return remarks

    def _derivations(self, montage: Montage) -> np.ndarray:
        return _derivations(self.contract.channels, montage.ch_names, self.settings.as_published)


class Bendr(Adapter):
    """`InterpolatedBENDR`, but with an interpolation for each montage that it meets."""

    kind = "braindecode:BENDR"
    known: ClassVar = {"sfreq": 256, "scale": "range"}
    published = "braindecode/braindecode-bendr"
    pretraining_data = ("the TUH EEG Corpus (TUEG)",)
    heads = ("contextualizer.mask_replacement",)
    blocks = "contextualizer.transformer_layers"
    takes = "only single electrodes with a position"

    @classmethod
    def converted(cls, weights: Weights) -> Weights:
        """Its authors widen the tokens by a convolution, where braindecode has a linear layer."""
        layer = "contextualizer.input_conditioning"
        if f"{layer}.4.weight" not in weights.tensors:
            return weights
        tensors = dict(weights.renamed({f"^{layer}.4": f"{layer}.3"}).tensors)
        tensors[f"{layer}.3.weight"] = tensors[f"{layer}.3.weight"].squeeze(-1)
        return weights._replace(tensors=tensors)

    def build(self) -> Any:
        return self.new_network(n_chans=len(bendr_sites().ch_names) + 1)

    def channels(self) -> tuple[str, ...]:
        return bendr_sites().ch_names

    def stride(self) -> int:
        has_tokens = self.settings.as_published and not self.network.encoder_only
        return math.prod(self.network.encoder._downsampling) if has_tokens else 0

    def usable(self, montage: Montage) -> list[int]:
        channels = enumerate(zip(montage.ch_names, montage.positions, strict=True))
        return [row for row, (name, place) in channels if place and len(electrodes_in(name)) < 2]

    def mixed(self, signal: Tensor, montage: Montage) -> Tensor:
        matrix = _splines(montage)[:-1] if self.settings.as_published else _splines(montage)
        return torch.from_numpy(matrix).to(signal) @ signal

    def in_units(self, signal: Tensor) -> Tensor:
        sites = super().in_units(signal)
        if not self.settings.as_published:
            return sites
        span = signal.amax((1, 2), keepdim=True) - signal.amin((1, 2), keepdim=True)
        amplitude = 2 * (span / _BENDR_FULL_RANGE_MICROVOLTS).clamp(max=1) - 1
        return torch.cat([sites, amplitude.expand_as(sites[:, :1])], dim=1)

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        network = self.network
        if not self.stride():
            return network(signal, return_features=True)["features"][:, None, None]
        # Pretraining trained neither the last norm nor the output at the start token.
        with swapped(network.contextualizer, norm=nn.Identity()):
            return network.contextualizer(network.encoder(signal)).mT[:, None, 1:]

    def remarks(self, montage: Montage) -> list[str]:
        return super().remarks(montage) + interpolated(self.channels(), montage)


def _biot_pairs(size: int) -> tuple[str, ...]:
    return tuple(braindecode().models.biot.BIOT_CHANNEL_ORDER[:size])


@lru_cache(maxsize=256)
def _derivations(wanted: tuple[str, ...], present: tuple[str, ...], sleep: bool) -> np.ndarray:
    """`(n_wanted, n_present)`, with a row of zeros for a channel that cannot be formed.

    With `sleep`, a mastoid serves for an ear. Names lose a reference at the ear, so C3 and C4 also
    serve as they are, unless most pairs can be formed: a full cap has some other reference.
    """
    matrix = np.zeros((len(wanted), len(present)), np.float32)
    for row, name in zip(matrix, wanted, strict=True):
        row[:] = _derivation(name, present)
    is_sparse = matrix.any(1).mean() < 0.5
    for row, name in zip(matrix, wanted, strict=True):
        if sleep and name in _SLEEP_CHANNELS and not row.any():
            row[:] = _derivation(name.replace("-A", "-M"), present)
            if is_sparse and not row.any():
                row[:] = _derivation(_SLEEP_CHANNELS[name], present)
    return matrix


def _derivation(name: str, present: tuple[str, ...]) -> list[int]:
    first, _, second = name.partition("-")
    ways = ({name: 1}, {f"{second}-{first}": -1}, {first: 1, second: -1})
    terms = next((terms for terms in ways if not missing(list(terms), present)), {})
    return [terms.pop(channel, 0) for channel in present]


@lru_cache(maxsize=256)
def _splines(montage: Montage) -> np.ndarray:
    """`(20, n_channels)`: BENDR's inputs from these electrodes."""
    from braindecode.modules import ChannelInterpolationLayer
    from mne import use_log_level

    sites, targets = bendr_sites(), braindecode().models.InterpolatedBENDR._TARGET_CHS_INFO
    spelling = {name: t["ch_name"] for name, t in zip(sites.ch_names, targets, strict=False)}
    sources = [
        {"ch_name": spelling.get(name, name), "loc": place}
        for name, place in zip(montage.ch_names, in_template_frame(montage.positions), strict=True)
    ]
    try:
        with use_log_level("error"):
            return ChannelInterpolationLayer(sources, targets, "name_match").matrix.numpy()
    except ValueError as error:
        raise EvenbandError(
            f"BENDR's 19 sites cannot be interpolated from {listed(montage.ch_names)} ({error}). "
            "Use a cap that covers more of the scalp, or another model."
        ) from None
