"""Networks that take any subset of channels and tell them apart by name or by order."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from evenband.data.names import natural_key
from evenband.data.windows import Montage
from evenband.electrodes import canonical_names
from evenband.models.channels import conform, standard_montage
from evenband.models.outside.adapter import Adapter, AdapterSettings, interpolated, padded, swapped
from evenband.models.outside.library import braindecode
from evenband.models.outside.weights import Weights
from evenband.settings import KeyValues

_SHORT_SEQUENCE = 32  # on so few tokens, the CPU's fused attention is the slower one in bf16
_CBRAMOD_ORDER = "Fp1 Fp2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T7 T8 P7 P8 Fz Cz Pz".split()  # noqa: SIM905
_LABRAM_RENAMING = {
    r"^student\.": "",
    r"^pos_embed$": "position_embedding",
    r"^time_embed$": "temporal_embedding",
    r"^patch_embed\.": "patch_embed.temporal_conv.",
    r"\.mlp\.fc1\.": ".mlp.0.",
    r"\.mlp\.fc2\.": ".mlp.2.",
}


class CBraMod(Adapter):
    kind = "braindecode:CBraMod"
    known: ClassVar = {"sfreq": 200, "scale": 100, "band": (0.3, 75)}
    published = "braindecode/cbramod-pretrained"
    pretraining_data = ("the TUH EEG Corpus (TUEG)",)
    blocks = "encoder.layers"
    per_channel = True

    def build(self) -> Any:
        return self.new_network(return_encoder_output=True)

    def stride(self) -> int:
        return self.network.patch_embedding.patch_size

    def usable(self, montage: Montage) -> list[int]:
        """It convolves across channels, so a file's order would change the features."""
        order = _labram_names()
        if self.settings.as_published:  # its authors fine-tune on bipolar pairs in BIOT's order
            order = [*_CBRAMOD_ORDER, *braindecode().models.biot.BIOT_CHANNEL_ORDER, *order]
        places, names = _places(order), montage.ch_names
        return sorted(
            range(len(names)),
            key=lambda row: (places.get(names[row].upper(), len(order)), natural_key(names[row])),
        )

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        signal = padded(signal, self.stride(), self.stride())
        n_attended = max(signal.shape[1], signal.shape[2] // self.stride())
        is_short = signal.device.type == "cpu" and n_attended <= _SHORT_SEQUENCE
        # `proj_out` is the head that rebuilt the signal in pretraining.
        last = nn.Identity() if self.settings.as_published else self.network.proj_out
        with (
            swapped(self.network, proj_out=last),
            sdpa_kernel(SDPBackend.MATH) if is_short else nullcontext(),
        ):
            return self.network(signal, return_features=True)["features"]


class LabramSettings(AdapterSettings):
    patches: int = Field(16, gt=0)  # how many its table of times can tell apart


class Labram(Adapter):
    kind = "braindecode:Labram"
    settings_type = LabramSettings
    known: ClassVar = {"sfreq": 200, "scale": 100, "band": (0.1, 75)}
    published = "braindecode/labram-pretrained"
    pretraining_data = (
        "PhysioNet's motor imagery (eegmmidb)",
        "SEED",
        "Siena",
        "parts of the TUH EEG Corpus (TUAR, TUEP, TUSZ, TUSL)",
        "other datasets that its paper lists",
    )
    heads = ("mask_token", "lm_head.", "projection_head.", "logit_scale")
    blocks = "blocks"
    per_channel = True
    takes = "only the 128 channel names that it was trained with"

    @classmethod
    def converted(cls, weights: Weights) -> Weights:
        if "student.time_embed" not in weights.tensors:
            return weights
        tensors = dict(weights.renamed(_LABRAM_RENAMING).tensors)
        # braindecode's table of times ends in a row that it never reads.
        tensors["temporal_embedding"] = F.pad(tensors["temporal_embedding"], (0, 0, 0, 1))
        return weights._replace(tensors=tensors)

    @classmethod
    def implied_by(cls, weights: Weights, given: KeyValues) -> dict[str, Any]:
        n_rows = weights.length("temporal_embedding", 1)
        return super().implied_by(weights, given) | ({"patches": n_rows - 1} if n_rows else {})

    def build(self) -> Any:
        n_times = self.settings.patches * self.settings.options.get("patch_size", 200)
        return self.new_network(n_chans=1, n_times=n_times, neural_tokenizer=True)

    def channels(self) -> tuple[str, ...]:
        return _spelled(_labram_names())

    def longest_window(self) -> float:
        return self.network.n_times / self.settings.sfreq

    def stride(self) -> int:
        return self.network.patch_size

    def usable(self, montage: Montage) -> list[int]:
        return _rows_among(montage, _labram_names())

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        network, patch, grids = self.network, self.stride(), []
        arguments = {"ch_names": list(montage.ch_names), "return_features": True}
        for piece in padded(signal, patch, patch).split(network.n_times, dim=2):
            n_patches = piece.shape[2] // patch
            times = {"temporal_embedding": network.temporal_embedding[:, : n_patches + 1]}
            with swapped(network.patch_embed[0], n_patchs=n_patches):
                output = torch.func.functional_call(network, times, piece.contiguous(), arguments)
            grids.append(output["features"].unflatten(1, (-1, n_patches)))
        return torch.cat(grids, dim=2)


class EegptSettings(AdapterSettings):
    channels: tuple[str, ...] = ()  # what its learned projection takes, if it has one


class Eegpt(Adapter):
    kind = "braindecode:EEGPT"
    settings_type = EegptSettings
    known: ClassVar = {"sfreq": 256, "scale": 1000, "options": {"patch_stride": None}}
    published = "braindecode/eegpt-pretrained"
    pretraining_data = (
        "PhysioNet's motor imagery (eegmmidb)",
        "Tsinghua's SSVEP benchmark (TSU)",
        "SEED",
        "M3CV",
        "the High Gamma Dataset",
    )
    heads = ("chans_id", "encoder.", "predictor.", "reconstructor.")
    blocks = "target_encoder.blocks"
    takes = "only the channel names that it was trained with"

    @classmethod
    def converted(cls, weights: Weights) -> Weights:
        """The bare encoder comes with a rate and a stride that are not those of its pretraining."""
        if _has_projection(weights):
            return weights
        wrong = [("sfreq", 250), ("patch_stride", 32)]
        return weights._replace(config=dict(i for i in weights.config.items() if i not in wrong))

    @classmethod
    def implied_by(cls, weights: Weights, given: KeyValues) -> dict[str, Any]:
        implied = super().implied_by(weights, given)
        if _has_projection(weights):  # which braindecode trained, on the data's own reference
            implied |= {"channels": weights.ch_names, "as_published": False}
        return implied

    def build(self) -> Any:
        n_chans = len(self.settings.channels)
        network = self.new_network(
            n_chans=n_chans or 1,
            n_times=self.settings.options.get("patch_size", 64),
            **({} if n_chans else {"chan_proj_type": "none"}),
        )
        network.register_buffer("chans_id", network.chans_id, persistent=False)
        return network

    def channels(self) -> tuple[str, ...]:
        return _spelled(self.settings.channels or braindecode().models.eegpt.EEGPT_CHANNELS)

    def stride(self) -> int:
        return self.network.patch_stride or self.network.patch_size

    def usable(self, montage: Montage) -> list[int]:
        return _rows_among(montage, self.contract.channels or ())

    def mixed(self, signal: Tensor, montage: Montage) -> Tensor:
        if self.settings.channels:
            signal = conform(signal, montage, standard_montage(self.settings.channels))
        if self.settings.as_published and signal.shape[1] > 1:  # one channel would become flat
            signal = signal - signal.mean(1, keepdim=True)
        return signal

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        network, ids = self.network, self.network.chans_id
        signal = padded(signal, network.patch_size, self.stride())
        if not self.settings.channels:
            places = braindecode().models.eegpt.CHANNEL_DICT
            ids = torch.tensor([[places[name.upper()] for name in montage.ch_names]])
        shape = (ids.shape[1], (signal.shape[2] - network.patch_size) // self.stride() + 1)
        with swapped(network, chans_id=ids), swapped(network.target_encoder, num_patches=shape):
            return network(signal, return_features=True)["features"][:, None]

    def remarks(self, montage: Montage) -> list[str]:
        return super().remarks(montage) + interpolated(_spelled(self.settings.channels), montage)


def _has_projection(weights: Weights) -> bool:
    return any(name.startswith("chan_proj.") for name in weights.tensors)


def _labram_names() -> list[str]:
    """From the front of the head to the back, and from left to right."""
    return braindecode().models.labram.LABRAM_CHANNEL_ORDER


def _places(names: Sequence[str]) -> dict[str, int]:
    """Where each name first occurs."""
    return {name.upper(): place for place, name in reversed(list(enumerate(names)))}


def _rows_among(montage: Montage, names: Sequence[str]) -> list[int]:
    places = _places(names)
    return [row for row, name in enumerate(montage.ch_names) if name.upper() in places]


def _spelled(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(canonical_names(names)))
