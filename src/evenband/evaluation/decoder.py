"""An encoder and a readout: from windows to class probabilities."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter
from torch import Tensor, nn

from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError, validated
from evenband.evaluation.readout import Readout, ReadoutSettings, pool
from evenband.models.channels import Positions, montage_of, restricted
from evenband.models.checkpoint import WEIGHTS, load_strictly, save_tensors
from evenband.models.encoder import Encoder
from evenband.models.registry import build_encoder, describe
from evenband.storage import read_versioned, write_json
from evenband.training.inference import infer
from evenband.training.runtime import Runtime

FORMAT_VERSION = 1
DESCRIPTION = "decoder.json"
_MONTAGE = TypeAdapter(Montage)


class Decoder(nn.Module):
    """Takes `(batch, n_channels, n_times)` preprocessed microvolts at 200 Hz."""

    about: dict[str, Any]
    """What a stored decoder says of its task, its preprocessing and its score."""

    def __init__(
        self,
        encoder: Encoder,
        readout: Readout,
        channels: Montage,
        classes: Sequence[str],
        n_times: int,
    ) -> None:
        super().__init__()
        self.encoder, self.readout = encoder, readout
        self.channels, self.classes, self.n_times = channels, list(classes), n_times
        self.about = {}

    def logits(self, signal: Tensor, montage: Montage) -> Tensor:
        known = [name in self.channels.ch_names for name in montage.ch_names]
        if not all(known):  # they would change what the others attend to
            signal, montage = signal[:, np.flatnonzero(known).tolist()], restricted(montage, known)
        rows = montage.ch_names if self.encoder.layout.per_channel else None
        grid = self.encoder.encode(signal, montage).float()
        return self.readout(pool(grid, self.readout.settings.pooling, rows, self.channels.ch_names))

    def forward(
        self,
        signal: Tensor,
        ch_names: Sequence[str] | None = None,
        channel_positions: Positions | None = None,
    ) -> Tensor:
        """`(batch, n_classes)` probabilities, in the order of `classes`."""
        montage = montage_of(signal, ch_names, channel_positions)
        if signal.shape[-1] != self.n_times:
            raise EvenbandError(
                f"This decoder takes windows of {self.n_times} samples at 200 Hz, not "
                f"{signal.shape[-1]}. Cut them to that length."
            )
        self.check_channels(montage.ch_names, "The signal")
        return self.logits(signal, montage).softmax(-1)

    def check_channels(self, ch_names: Sequence[str], source: object) -> list[str]:
        """The channels that are missing. More than half of the usual ones is an error."""
        needed = self.about.get("usual_channels", self.channels.ch_names)
        absent = [name for name in needed if name not in ch_names]
        if 2 * len(absent) > len(needed):
            raise EvenbandError(
                f"{source} lacks {len(absent)} of the decoder's {len(needed)} channels: "
                f"{', '.join(absent)}. Map its names with `rename`, or fit a decoder on the "
                "channels that it has with `pick`."
            )
        return absent

    def window_logits(self, windows: Windows, runtime: Runtime) -> np.ndarray:
        logits = np.empty((len(windows), len(self.classes)), np.float32)
        for rows, _, values in infer(self, self.logits, windows, runtime):
            logits[rows] = values.cpu().numpy()
        return logits

    def save(self, folder: Path) -> None:
        save_tensors(folder / WEIGHTS, self.state_dict())
        description = {
            "kind": "decoder",
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "n_times": self.n_times,
            "about": self.about,
            "channels": _MONTAGE.dump_python(self.channels, mode="json"),
            "readout": self.readout.settings.model_dump(mode="json"),
            "encoder": describe(self.encoder),
        }
        write_json(folder / DESCRIPTION, description)

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / DESCRIPTION
        stored: Mapping[str, Any] = read_versioned(path, "decoder", FORMAT_VERSION)
        decoder = cls(
            build_encoder(stored["encoder"], path),
            Readout(validated(ReadoutSettings, stored["readout"], path)),
            _MONTAGE.validate_python(stored["channels"]),
            stored["classes"],
            stored["n_times"],
        )
        decoder.about = stored["about"]
        load_strictly(decoder, folder / WEIGHTS)
        return decoder.eval()
