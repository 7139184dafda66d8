"""Networks that know a channel by its position."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from evenband.data.windows import Montage
from evenband.electrodes.positions import Position
from evenband.errors import EvenbandError
from evenband.models.outside.adapter import Adapter, AdapterSettings, padded, swapped
from evenband.models.outside.library import braindecode
from evenband.models.outside.positions import reve_positions
from evenband.models.outside.weights import Weights
from evenband.settings import KeyValues


class Luna(Adapter):
    kind = "braindecode:LUNA"
    known: ClassVar = {"sfreq": 256, "scale": "zscore", "band": (0.1, 75)}
    published = "PulpBio/LUNA/LUNA_base.safetensors"
    pretraining_data = ("the TUH EEG Corpus (TUEG)", "Siena")
    heads = ("decoder_head.", "channel_emb.", "classifier.")
    blocks = "blocks"
    takes = "only channels with a position"

    @classmethod
    def implied_by(cls, weights: Weights, given: KeyValues) -> dict[str, Any]:
        """Its three published sizes come without a configuration."""
        sizes = {
            "num_queries": weights.length("cross_attn.query_embed", 1),
            "embed_dim": weights.length("cross_attn.query_embed", 2),
            "depth": len({n.split(".")[1] for n in weights.tensors if n.startswith("blocks.")}),
        }
        saved = super().implied_by(weights, given)["options"]
        return {
            "options": {key: size for key, size in sizes.items() if size} | saved,
            "as_published": "cross_attn.ffn.norm.weight" in weights.tensors,
        }

    def build(self) -> Any:
        network = self.new_network()
        if self.settings.as_published:
            network.channel_location_embedder = _NormedMlp(network.channel_location_embedder)
            network.cross_attn.ffn = _NormedMlp(network.cross_attn.ffn)
        return network

    def stride(self) -> int:
        return self.network.patch_size

    def usable(self, montage: Montage) -> list[int]:
        return [row for row, position in enumerate(montage.positions) if position]

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        places = signal.new_tensor(montage.positions).expand(signal.shape[0], -1, -1)
        signal = padded(signal, self.stride(), self.stride())
        return self.network(signal, channel_locations=places)[:, None]


class _NormedMlp(nn.Module):
    """A perceptron of braindecode's LUNA, with the norm that it has in the authors' code."""

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        self.fc1, self.act, self.drop, self.fc2 = mlp.fc1, mlp.act, mlp.drop, mlp.fc2
        self.norm = nn.LayerNorm(mlp.fc2.in_features)

    def forward(self, rows: Tensor) -> Tensor:
        return self.drop(self.fc2(self.norm(self.drop(self.act(self.fc1(rows))))))


class ReveSettings(AdapterSettings):
    positions: Literal["recording"] | dict[str, Position] = "recording"


class Reve(Adapter):
    kind = "braindecode:REVE"
    settings_type = ReveSettings
    known: ClassVar = {"sfreq": 200, "scale": "zscore", "clip": 15, "band": (0.5, 99.5)}
    published = "brain-bzh/reve-base"
    pretraining_data = ("92 datasets that its paper lists, the TUH EEG Corpus among them",)
    heads = ("cls_query_token", "_position_bank.")
    blocks = "transformer.layers"
    per_channel = True
    takes = "only channels whose position it is given"

    @classmethod
    def settled(cls, given: KeyValues, weights: Weights | None = None) -> Any:
        """A table of the user's own is taken as it is."""
        has_own_table = isinstance(given.get("positions"), Mapping)
        return super().settled({"as_published": not has_own_table, **given}, weights)

    @classmethod
    def implied_by(cls, weights: Weights, given: KeyValues) -> dict[str, Any]:
        """Trained weights get the positions of their training, which a decoder then keeps."""
        implied = super().implied_by(weights, given)
        if "positions" in given:
            return implied
        try:
            bank = braindecode().models.reve.RevePositionBank()
        except (RuntimeError, OSError) as error:
            raise EvenbandError(
                f"REVE's table of electrode positions is not at hand ({error}). Put "
                "reve_positions.json in a folder and name that in REVE_POSITIONS_PATH; or, to use "
                'the data\'s own, set positions = "recording" in [encoder.REVE].'
            ) from None
        places = zip(bank.position_names, bank.embedding.tolist(), strict=True)
        return implied | {"positions": dict(places)}

    def build(self) -> Any:
        n_times = self.settings.options.get("patch_size", 200)
        # Its constructor would download the positions, which are passed with each batch here.
        with swapped(braindecode().models.reve, RevePositionBank=nn.Identity):
            return self.new_network(n_chans=1, n_times=n_times, attention_pooling=False)

    def channels(self) -> tuple[str, ...] | None:
        takes_any = self.settings.as_published or self.settings.positions == "recording"
        return None if takes_any else tuple(self.settings.positions)

    def stride(self) -> int:
        return self.network.patch_size - self.network.patch_overlap

    def usable(self, montage: Montage) -> list[int]:
        return [row for row, position in enumerate(self._positions(montage)) if position]

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        places = torch.tensor(self._positions(montage), device=signal.device)
        places = places.expand(signal.shape[0], -1, -1)
        signal = padded(signal, self.network.patch_size)
        return self.network(signal, pos=places, return_features=True)["features"]

    def _positions(self, montage: Montage) -> tuple[Position | None, ...]:
        table = self.settings.positions
        if self.settings.as_published:
            return reve_positions(montage, {} if table == "recording" else table)
        if table == "recording":
            return montage.positions
        return tuple(table.get(name) or table.get(name.upper()) for name in montage.ch_names)
