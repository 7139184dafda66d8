"""Fitting a decoder for each fold. Everything is chosen without the fold's test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from pydantic import Field

from evenband.data.splits import Fold, selection_splits
from evenband.data.windows import Montage, Windows
from evenband.errors import validated
from evenband.evaluation.decoder import Decoder
from evenband.evaluation.features import extract
from evenband.evaluation.readout import Pooling, Readout, ReadoutSettings
from evenband.evaluation.ridge import fit_ridge
from evenband.evaluation.supervised import (
    PAPER_PROBES,
    Examples,
    Outcome,
    Supervision,
    finetune,
    fit_head,
)
from evenband.models.channels import union
from evenband.models.encoder import Encoder, Settings
from evenband.training.runtime import CPU, Runtime

Mode = Literal["probe", "finetune"]


class ProbeSettings(Settings):
    kind: Literal["ridge", "paper-50m", "paper-1b"] = "ridge"
    poolings: tuple[Pooling, ...] = Field(("flatten", "time", "mean"), min_length=1)


class Candidate(NamedTuple):
    """One of the encoders to choose among, and what sets it apart, such as its layer."""

    encoder: Encoder
    traits: Mapping[str, Any] = {}


class Fitted(NamedTuple):
    decoder: Decoder
    outcome: Outcome
    test_logits: np.ndarray


@dataclass(frozen=True)
class Fitter:
    """How decoders are fitted to one set of labelled windows."""

    windows: Windows
    runtime: Runtime
    seed: int = 0
    mode: Mode = "probe"
    probe: ProbeSettings = field(default_factory=ProbeSettings)
    finetuning: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def labels(self) -> np.ndarray:
        return pd.Index(self.windows.classes).get_indexer(self.windows.table["label"])

    @cached_property
    def channels(self) -> Montage:
        return union([self.windows.montages[i] for i in self.windows.table["montage"].unique()])

    def mode_of(self, encoder: Encoder) -> Mode:
        """Classical features have nothing to tune, so they are probed in either mode."""
        if encoder.supervised:
            return "finetune"
        return self.mode if encoder.is_trainable else "probe"

    def shares_features(self, encoder: Encoder) -> bool:
        return self.mode_of(encoder) == "probe" and not encoder.needs_fit

    def fit(self, candidates: Sequence[Candidate], folds: Sequence[Fold]) -> list[Fitted]:
        """For each fold, the candidate that does best on its held-out training groups."""
        best: dict[int, Fitted] = {}
        for encoder, traits in candidates:
            if self.shares_features(encoder):
                fits = self._probe(encoder, folds)
            else:
                fits = [self._fit_alone(encoder, fold) for fold in folds]
            for number, fitted in enumerate(fits):
                if number not in best or fitted.outcome.error < best[number].outcome.error:
                    fitted.outcome.chosen.update(traits)
                    best[number] = fitted
        return list(best.values())

    def _fit_alone(self, encoder: Encoder, fold: Fold) -> Fitted:
        table = self.windows.table
        with self.runtime.seeded(self.seed):
            encoder = encoder.fit(self.windows[fold.rows(table, "train")])
        if self.mode_of(encoder) == "probe":
            return self._probe(encoder, [fold])[0]
        settings = validated(Supervision, encoder.finetuning | dict(self.finetuning), "[finetune]")
        examples = self._examples(fold)
        decoder, outcome = finetune(
            encoder, self.windows, self.channels, examples, settings, self.runtime, self.seed
        )
        logits = decoder.window_logits(self.windows[fold.rows(table, "test")], self.runtime)
        return Fitted(decoder, outcome, logits)

    def _probe(self, encoder: Encoder, folds: Sequence[Fold]) -> list[Fitted]:
        # The papers' probes are for their encoders; a control must not be weakened by them.
        paper = PAPER_PROBES.get(self.probe.kind) if encoder.is_trainable else None
        poolings = [paper.pooling] if paper else self.probe.poolings
        windows, fits = self.windows, []
        features = extract(encoder, windows, self.channels.ch_names, poolings, self.runtime)
        for fold in folds:
            if paper:
                values, examples = features[paper.pooling], self._examples(fold)
                readout, outcome = fit_head(values, examples, paper, self.runtime, self.seed)
            else:
                readout, outcome = self.ridge(features, fold)
            tested = features[readout.settings.pooling][fold.rows(windows.table, "test")]
            with torch.no_grad():
                logits = [readout.cpu()(part) for part in torch.from_numpy(tested).split(256)]
            decoder = Decoder(encoder, readout, self.channels, windows.classes, windows.n_times)
            fits.append(Fitted(decoder.eval(), outcome, torch.cat(logits).numpy()))
        return fits

    def ridge(self, features: Mapping[Pooling, np.ndarray], fold: Fold) -> tuple[Readout, Outcome]:
        table = self.windows.table
        train, held_out = fold.rows(table, "train"), selection_splits(table, fold)
        fits = {
            p: fit_ridge(values, self.labels, train, held_out) for p, values in features.items()
        }
        pooling, fit = min(fits.items(), key=lambda item: item[1].loss)
        n_classes, n_features = fit.weight.shape
        with CPU.seeded(0):
            readout = Readout(
                ReadoutSettings(pooling=pooling, n_features=n_features, n_classes=n_classes)
            )
        state = {
            "centre": fit.centre,
            "sharpness": fit.sharpness,
            "linear.weight": fit.weight,
            "linear.bias": fit.bias,
        }
        readout.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
        return readout.eval(), Outcome(fit.loss, {"pooling": pooling, "strength": fit.strength})

    def _examples(self, fold: Fold) -> Examples:
        table = self.windows.table
        fold = fold.with_validation(table)
        validation = selection_splits(table, fold)[-1]
        return Examples(
            self.labels, np.setdiff1d(fold.rows(table, "train"), validation), validation
        )
