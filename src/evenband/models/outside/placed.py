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
from evenband.models.outside.weights import Weights


class Luna(Adapter):
    kind = "braindecode:LUNA"
    known: ClassVar = {"scale": "zscore"}
    doubts: ClassVar = {"sfreq": "sources give its rate as 128 Hz and as 256 Hz"}
    heads = ("decoder_head.", "channel_emb.")
    blocks = "blocks"
    takes = "only channels with a position"

    def stride(self) -> int:
        return self.network.patch_size

    def usable(self, montage: Montage) -> list[int]:
        return [row for row, position in enumerate(montage.positions) if position]

    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        places = signal.new_tensor(montage.positions).expand(signal.shape[0], -1, -1)
        signal = padded(signal, self.stride(), self.stride())
        return self.network(signal, channel_locations=places)[:, None]


class ReveSettings(AdapterSettings):
    positions: Literal["recording"] | dict[str, Position] = "recording"


class Reve(Adapter):
    kind = "braindecode:REVE"
    settings_type = ReveSettings
    known: ClassVar = {"sfreq": 200, "scale": "zscore", "clip": 15}
    heads = ("cls_query_token", "_position_bank.")
    blocks = "transformer.layers"
    per_channel = True
    takes = "only channels whose position it is given"

    @classmethod
    def implied_by(cls, weights: Weights, given: Mapping[str, Any]) -> dict[str, Any]:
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
        return None if self.settings.positions == "recording" else tuple(self.settings.positions)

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
        if (table := self.settings.positions) == "recording":
            return montage.positions
        return tuple(table.get(name) or table.get(name.upper()) for name in montage.ch_names)
