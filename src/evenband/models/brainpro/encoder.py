"""BrainPro as an encoder: the chosen branches, fused, with their tokens merged."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.windows import Montage
from evenband.errors import EvenbandError, validated
from evenband.models.brainpro.branch import Branch
from evenband.models.brainpro.front import picked
from evenband.models.brainpro.settings import BRANCHES, BrainProSettings, BranchName
from evenband.models.brainpro.template import TEMPLATE, place
from evenband.models.encoder import Contract, Encoder, TokenLayout
from evenband.models.kernels import moved
from evenband.models.spectra import n_samples
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues
from evenband.text import listed

_TOKENS_IN_A_RUN = 5


class BrainProEncoder(Encoder):
    """It holds all four branches until `settings.branches` names those to keep."""

    kind = "brainpro"
    settings_type = BrainProSettings
    settings: BrainProSettings
    downstream_keys = frozenset({"branches", "fusion", "merge", "dropout", "reset_positions"})
    finetuning: ClassVar[KeyValues] = {
        "epochs": 50,
        "batch_size": 64,
        "learning_rate": 3e-4,
        "final_learning_rate": 1e-6,
        "warmup": 0,
        "betas": (0.9, 0.999),
        "layer_norm": False,
        "hidden_factor": 1,
        "one_logit": True,
        "label_smoothing": 0.1,
        "select": "kappa_or_auroc",
        "piece": 10.0,
    }
    seen: Tensor
    """`(4, 60)`: the template channels that each branch was pretrained on."""

    def __init__(self, settings: BrainProSettings) -> None:
        super().__init__(settings)
        self.depth, self.patch = settings.layers, n_samples(settings.patch)
        # All four are drawn, so that a seed gives a branch the same weights in any company.
        self.branches = nn.ModuleDict({name: Branch(settings) for name in BRANCHES})
        self.register_buffer("seen", torch.zeros(len(BRANCHES), len(TEMPLATE), dtype=torch.bool))
        self.fusion: nn.Parameter | None = None
        self._take(settings)

    def _take(self, settings: BrainProSettings) -> None:
        self.settings = settings
        for name in set(self.branches) - set(settings.branches or BRANCHES):
            del self.branches[name]
        if settings.fusion != "learned":
            self.fusion = None
        elif self.fusion is None:
            self.fusion = nn.Parameter(torch.zeros(len(BRANCHES), device=self.seen.device))
        spans = {"aggr": _TOKENS_IN_A_RUN * self.patch, "mean": None}
        self.layout = TokenLayout(False, spans.get(settings.merge or "all", self.patch))
        self.contract = Contract(
            scale=settings.scale,
            band=settings.band,
            channels=settings.channels.ch_names or TEMPLATE,
            window=settings.window,
        )

    def _changed(self, **changes: Any) -> BrainProSettings:
        return validated(BrainProSettings, dict(self.settings) | changes, "[encoder]")

    def _copy_with(self, **changes: Any) -> Self:
        changed = copy.deepcopy(self)
        changed._take(self._changed(**changes))
        return changed

    @property
    def usable_branches(self) -> tuple[BranchName, ...]:
        """Those that pretraining reached; in an untrained twin, all."""
        trained = (self.seen.any(1) | ~self.seen.any()).tolist()
        return tuple(
            name for name, ok in zip(BRANCHES, trained, strict=True) if ok and name in self.branches
        )

    def note_trained(self, process: BranchName, montage: Montage) -> None:
        slots = moved(torch.tensor(place(montage).slots), self.seen.device)
        for name in ("shared", process):
            self.seen[BRANCHES.index(name)].index_fill_(0, slots, True)

    def for_task(self, process: str | None, settings: KeyValues) -> Self:
        changes = {key: settings[key] for key in self.downstream_keys & settings.keys()}
        usable = self.usable_branches
        # `other` is also what a task that says nothing gets, so it is no demand for that branch.
        cued = ("shared", process) if process and process in (*usable, "affect", "motor") else None
        wanted = self._changed(**changes).branches or cued or usable
        for name in wanted:
            if name not in usable:
                why = "saw no data in pretraining" if name in self.branches else "was not kept"
                raise EvenbandError(
                    f"BrainPro's {name} branch {why}, so it cannot be used. Pretrain on a dataset "
                    f'with process = "{name}", or name other branches in the `[encoder]` table of '
                    f'--config, as in branches = "{"+".join(usable)}".'
                )
        return self._copy_with(**changes | {"branches": wanted})

    def for_finetuning(self) -> Self:
        settings = self.settings
        tuned = self._copy_with(
            branches=settings.branches or self.usable_branches, merge=settings.merge or "aggr"
        )
        if settings.reset_positions:
            # With no position trained, none is less known than another: all may be used.
            tuned._take(tuned._changed(window=settings.positions * self.patch / SFREQ))
            for module in tuned.branches.values():
                module.get_submodule("transformer").draw_positions()  # type: ignore[operator]
        return tuned

    def at_layer(self, layer: int) -> Self:
        view = copy.copy(self)
        view.settings = self._changed(layer=layer)
        return view

    def placed(self, signal: Tensor, montage: Montage) -> tuple[Tensor, list[int]]:
        """The channels that have a slot, in input units and whole patches, and their slots."""
        placement = place(montage)
        padding = (0, -signal.shape[-1] % self.patch)
        return F.pad(
            picked(signal, placement.rows, dim=1) / self.settings.scale, padding
        ), placement.slots

    def branch_tokens(self, signal: Tensor, montage: Montage) -> dict[BranchName, Tensor]:
        """`(batch, n_tokens, width)` from each chosen branch. A long window goes in pieces."""
        settings, (placed, slots) = self.settings, self.placed(signal, montage)
        pieces = placed.split(n_samples(settings.window) or settings.positions * self.patch, -1)
        return {
            name: torch.cat(
                [
                    self.branches[name]([(p, slots)], settings.dropout, settings.layer)
                    for p in pieces
                ],
                dim=1,
            )
            for name in settings.branches or self.usable_branches
        }

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        return self._merged(self._fused(self.branch_tokens(signal, montage))).unsqueeze(1)

    def _fused(self, tokens: Mapping[BranchName, Tensor]) -> Tensor:
        if self.settings.fusion == "concatenate":
            return torch.cat(list(tokens.values()), dim=-1)
        stacked = torch.stack(list(tokens.values()), dim=-1)
        if self.fusion is not None:
            stacked = stacked * picked(
                self.fusion, [BRANCHES.index(name) for name in tokens]
            ).softmax(0)
        return stacked.sum(-1)

    def _merged(self, tokens: Tensor) -> Tensor:
        if self.settings.merge == "mean":
            return tokens.mean(1, keepdim=True)
        if self.settings.merge == "aggr":
            return torch.stack([run.mean(1) for run in tokens.split(_TOKENS_IN_A_RUN, 1)], dim=1)
        return tokens

    def remarks(self, montage: Montage) -> list[str]:
        placement, names = place(montage), self.settings.branches or self.usable_branches
        remarks = [f"BrainPro's branches in use: {', '.join(names)}."]
        if placement.moved:
            pairs = ", ".join(f"{name} as {slot}" for name, slot in placement.moved.items())
            remarks.append(f"On BrainPro's template, the nearest free places are taken: {pairs}.")
        if placement.dropped:
            remarks.append(
                f"BrainPro leaves out {listed(placement.dropped)}: no position, or no free place "
                "on its template nearby."
            )
        seen = self.seen.cpu().numpy()
        for name in names:
            unseen = np.setdiff1d(placement.slots, np.flatnonzero(seen[BRANCHES.index(name)]))
            if seen.any() and unseen.size:
                remarks.append(
                    f"The {name} branch was never pretrained on "
                    f"{listed(TEMPLATE[slot] for slot in unseen)}: their channel filters start "
                    "from random values."
                )
        return remarks
