"""BrainPro's pretraining: region-weighted masked reconstruction, and separation of the branches."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.batches import SubBatch
from evenband.errors import EvenbandError
from evenband.models.brainpro.branch import Transformer
from evenband.models.brainpro.encoder import BrainProEncoder
from evenband.models.brainpro.front import picked
from evenband.models.brainpro.settings import PROCESSES, BranchName
from evenband.models.brainpro.template import PRIORS, TEMPLATE, place
from evenband.models.kernels import moved
from evenband.objectives.objective import Batch, Objective
from evenband.objectives.reconstruction import random_mask
from evenband.settings import Settings

_PAPER_EPOCHS = 30


class BrainProLossSettings(Settings):
    mask: float = Field(0.5, ge=0, lt=1)  # the share of (channel, patch) cells that is hidden
    decoder_layers: int = Field(2, gt=0)
    reconstruction: float = Field(1.0, ge=0)  # the weights of the two losses
    separation: float = Field(1.0, ge=0)
    margin: float = Field(0.1, ge=-1, le=1)
    weighting: Literal["epoch", "fixed", "uniform"] = "epoch"
    sharpness: float = Field(15.0, ge=0)  # of `fixed` weighting
    random_cue: bool = False
    random_retrieval: bool = False

    @model_validator(mode="after")
    def _something_to_learn(self) -> Self:
        if not (self.reconstruction or self.separation):
            raise ValueError("`reconstruction` and `separation` are both 0, so there is no loss")
        return self


def channel_weights(process: str, slots: list[int], sharpness: float) -> Tensor:
    """0.5 + sigmoid(s (m - 0.5)), where m is 1 in the process's regions and 0 elsewhere."""
    return 0.5 + torch.sigmoid(sharpness * torch.from_numpy(PRIORS[process][slots] - 0.5))


def likeness(first: Tensor, second: Tensor, margin: float) -> Tensor:
    """For each window, the mean over tokens of max(0, cosine - margin)."""
    return F.relu(F.cosine_similarity(first.float(), second.float(), dim=-1) - margin).mean(1)


def _seeds(group: SubBatch[Tensor]) -> Tensor:
    return torch.randint(2**32, group.signal.shape[:1]) if group.seeds is None else group.seeds


class _OnTemplate(NamedTuple):
    """Windows of one dataset, montage and cue, on the template."""

    target: Tensor  # (n_windows, n_slots, n_times), in input units
    masked: Tensor
    slots: list[int]
    retrieved: list[int]  # the rows of the filter banks that stand for `slots`
    cue: str
    share: float  # of the loss, for each window


class SignalDecoder(nn.Module):
    """From [active; shared] tokens back to the signal. Only the present channels are computed."""

    def __init__(self, encoder: BrainProEncoder, n_layers: int) -> None:
        super().__init__()
        width = 2 * encoder.settings.width
        self.transformer = Transformer(width, n_layers, encoder.settings)
        self.out = nn.Linear(width, len(TEMPLATE) * encoder.patch)

    def forward(self, tokens: Tensor, parts: Sequence[_OnTemplate]) -> list[Tensor]:
        by_slot = [p.unflatten(0, (len(TEMPLATE), -1)) for p in (self.out.weight, self.out.bias)]
        hidden = self.transformer(tokens).split([len(part.target) for part in parts])
        return [
            F.linear(values, *(picked(each, part.slots).flatten(0, 1) for each in by_slot))
            .unflatten(2, (len(part.slots), -1))
            .transpose(1, 2)
            .flatten(2)
            for values, part in zip(hidden, parts, strict=True)
        ]


class BrainPro(Objective):
    """A window trains the shared branch, and the branch and decoder of its dataset's process."""

    kind = "brainpro"
    settings_type = BrainProLossSettings
    settings: BrainProLossSettings
    encoder: BrainProEncoder

    def __init__(self, encoder: BrainProEncoder, settings: BrainProLossSettings) -> None:
        super().__init__(encoder, settings)
        if encoder.settings.branches is not None:
            raise EvenbandError("Pretraining needs all four branches. Remove `branches`.")
        self.mask_patch = nn.Parameter(torch.zeros(encoder.patch))
        self.decoders = nn.ModuleDict(
            {process: SignalDecoder(encoder, settings.decoder_layers) for process in PROCESSES}
        )

    def setup(self, train: Iterable[Batch]) -> None:
        """Refuse a montage that cannot be placed now, not when its first window is drawn."""
        for batch in train:
            for group in batch:
                place(group.montage)

    def sharpness(self, progress: float) -> float:
        """By default the epoch, counted from 0; a run given in steps counts as 30 epochs."""
        if self.settings.weighting == "epoch":
            return math.floor((self.n_epochs or _PAPER_EPOCHS) * progress + 1e-9)
        return self.settings.sharpness if self.settings.weighting == "fixed" else 0.0

    def loss(self, batch: Batch, progress: float, whole: Batch | None = None) -> dict[str, Tensor]:
        settings, parts = self.settings, self.parts(batch, whole or batch)
        if self.training:
            for group in whole or batch:
                for cue in self._cues(group):
                    self.encoder.note_trained(cue, group.montage)
        reconstruction = separation = batch[0].signal.new_zeros(())
        for process in PROCESSES:
            if not (cued := [part for part in parts if part.cue == process]):
                continue
            inputs = [(part.masked, part.retrieved) for part in cued]
            shared, active = (self.encoder.branches[name](inputs) for name in ("shared", process))
            shares = torch.cat([p.target.new_full((len(p.target),), p.share) for p in cued])
            if settings.reconstruction:
                tokens = torch.cat([active, shared], dim=-1)
                errors = self._errors(self.decoders[process](tokens, cued), cued, progress)
                reconstruction = reconstruction + (shares * errors).sum()
            if settings.separation:
                with torch.no_grad():
                    others = [self.encoder.branches[n](inputs) for n in PROCESSES if n != process]
                alike = sum(likeness(active, each, settings.margin) for each in (shared, *others))
                separation = separation + (shares * alike).sum()
        terms = {"reconstruction": reconstruction, "separation": separation}
        weights = settings.model_dump(include=set(terms))
        total = torch.stack([weights[name] * term for name, term in terms.items()]).sum()
        return {"loss": total} | {name: t.detach() for name, t in terms.items() if weights[name]}

    def parts(self, batch: Batch, whole: Batch) -> list[_OnTemplate]:
        """The masked batch. Each dataset of the `whole` step has the same share of the loss."""
        n_windows: Counter[int] = Counter()
        for group in whole:
            n_windows[group.dataset] += len(group.signal)
        bank_rows, parts = self._bank_rows(whole), []
        for group in batch:
            target, slots = self.encoder.placed(group.signal, group.montage)
            cells = target.unflatten(-1, (-1, self.encoder.patch))
            shape = (len(cells), len(slots), cells.shape[2])
            hidden = random_mask(shape, self.settings.mask, cells.device, group.seeds)
            masked = torch.where(hidden[..., None], self.mask_patch, cells).flatten(2)
            retrieved = [bank_rows[slot] for slot in slots]
            share = 1 / (len(n_windows) * n_windows[group.dataset])
            parts += [
                _OnTemplate(target[rows], masked[rows], slots, retrieved, cue, share)
                for cue, rows in self._cues(group).items()
            ]
        return parts

    def _cues(self, group: SubBatch[Tensor]) -> dict[BranchName, Tensor | slice]:
        """Which of the group's windows each process takes."""
        if not self.settings.random_cue:
            return {process: slice(None) for process in PROCESSES if process == group.process}
        drawn = _seeds(group) % len(PROCESSES)
        return {PROCESSES[cue]: drawn == cue for cue in drawn.unique().tolist()}

    def _bank_rows(self, whole: Batch) -> Sequence[int]:
        """The row that is retrieved for each slot."""
        if not self.settings.random_retrieval:
            return range(len(TEMPLATE))
        return np.random.default_rng(_seeds(whole[0]).tolist()).permutation(len(TEMPLATE)).tolist()

    def _errors(
        self, predictions: Sequence[Tensor], parts: Sequence[_OnTemplate], progress: float
    ) -> Tensor:
        """Each window's weighted squared error, as a mean over its channels and samples."""
        errors = []
        for predicted, part in zip(predictions, parts, strict=True):
            weights = channel_weights(part.cue, part.slots, self.sharpness(progress))
            squares = (predicted.float() - part.target).square().mean(2)
            errors.append((squares * moved(weights.to(squares.dtype), squares.device)).mean(1))
        return torch.cat(errors)
