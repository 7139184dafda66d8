"""An encoder and a readout: from windows to class probabilities."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError, validated
from evenband.evaluation.centring import centre, check_enough
from evenband.evaluation.intake import InputSpec
from evenband.evaluation.readout import Readout, ReadoutSettings
from evenband.models.channels import Positions, montage_of
from evenband.models.checkpoint import WEIGHTS, load_strictly, save_tensors
from evenband.models.encoder import Encoder
from evenband.models.registry import build_encoder
from evenband.settings import Settings
from evenband.storage import read_versioned, write_json
from evenband.training.inference import inferred
from evenband.training.runtime import CPU, Runtime

FORMAT_VERSION = 1
DESCRIPTION = "decoder.json"


class _Description(Settings):
    kind: str = "decoder"
    format_version: int = FORMAT_VERSION
    classes: list[str] = Field(min_length=2)
    n_times: int = Field(gt=0)
    score: dict[str, Any]
    intake: InputSpec
    readout: ReadoutSettings
    encoder: dict[str, Any]
    trained_on: list[dict[str, Any]]


class Decoder(nn.Module):
    """Takes `(batch, n_channels, n_times)` preprocessed microvolts at 200 Hz."""

    input_spec: InputSpec
    """The channels that it was fitted on, and how their windows were made."""
    score: dict[str, Any]
    """Its cross-validated result, if `fit` made it."""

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
        self.classes, self.n_times = list(classes), n_times
        self.input_spec, self.score = InputSpec(channels=channels, caps=(channels.ch_names,)), {}

    @property
    def channels(self) -> Montage:
        return self.input_spec.channels

    def features(self, signal: Tensor, montage: Montage) -> Tensor:
        signal, montage = self.input_spec.take(signal, montage)
        grid, views = self.encoder.encode(signal, montage), self.readout.settings.views
        return self.encoder.pooled(grid, views, montage, self.channels.ch_names)

    def logits(self, signal: Tensor, montage: Montage) -> Tensor:
        if unit := self.readout.settings.centred_by:
            raise EvenbandError(
                f"This decoder is calibrated to each {unit}, so it needs all their windows at "
                "once. Use `predict`, or fit again without --calibrate."
            )
        pieces = self.readout.pieces(signal)
        scores = [self.readout(self.features(piece, montage)) for piece in pieces]
        return scores[0] if len(scores) == 1 else torch.stack(scores).mean(0)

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
        self.input_spec.check(montage.ch_names, "The signal")
        return self.logits(signal, montage).softmax(-1)

    def window_logits(self, windows: Windows, runtime: Runtime, title: str = "") -> np.ndarray:
        unit, table = self.readout.settings.centred_by, windows.table
        if unit is None:
            return inferred(self, self.logits, windows, runtime, title)
        check_enough(table, unit)
        logits = np.empty((len(windows), len(self.classes)), np.float32)
        for rows in table.groupby(unit).indices.values():
            features = inferred(self, self.features, windows[rows], runtime, title)
            centre(features, table.iloc[rows], unit)
            with torch.no_grad():
                logits[rows] = self.readout(
                    torch.from_numpy(features).to(self.readout.centre)
                ).cpu()
        return logits

    def description(self) -> dict[str, Any]:
        return _Description(
            classes=self.classes,
            n_times=self.n_times,
            score=self.score,
            intake=self.input_spec,
            readout=self.readout.settings,
            encoder=self.encoder.description(),
            trained_on=[dict(dataset) for dataset in self.encoder.trained_on],
        ).model_dump(mode="json")

    def save(self, folder: Path) -> None:
        """The description is written last, so a folder that has one is complete."""
        save_tensors(folder / WEIGHTS, self.state_dict())
        write_json(folder / DESCRIPTION, self.description())

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / DESCRIPTION
        stored = validated(_Description, read_versioned(path, "decoder", FORMAT_VERSION), path)
        with CPU.seeded(0):  # loading leaves the caller's random numbers alone
            encoder, readout = build_encoder(stored.encoder, path), Readout(stored.readout)
        encoder.trained_on = stored.trained_on
        decoder = cls(encoder, readout, stored.intake.channels, stored.classes, stored.n_times)
        decoder.input_spec, decoder.score = stored.intake, stored.score
        load_strictly(decoder, folder / WEIGHTS)
        return decoder.eval()
