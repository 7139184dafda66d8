"""Fitting a decoder for each fold. Everything is chosen without the fold's test rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from pydantic import Field

from evenband.data.splits import Fold, Unit, selection_splits
from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError, validated
from evenband.evaluation.centring import centre
from evenband.evaluation.decoder import Decoder
from evenband.evaluation.features import extract
from evenband.evaluation.probing import Probed, Stack
from evenband.evaluation.readout import Readout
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
from evenband.models.encoder import Encoder
from evenband.models.joined import Joined
from evenband.models.pooling import Pooling, View
from evenband.settings import Settings
from evenband.training.runtime import Runtime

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
    centred_by: Unit | None = None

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
        if isinstance(encoder, Joined):
            return self._join(encoder, fold)
        table, encoder = self.windows.table, self._fitted(encoder, fold)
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
        if encoder.is_trainable and (paper := PAPER_PROBES.get(self.probe.kind)):
            (values,) = self._features(encoder, [View(paper.pooling)]).values()
            return [self._by_gradient(encoder, values, paper, fold) for fold in folds]
        features, fits = self._features(encoder), []
        for fold in folds:
            stack = self._stack(list(self._ridges("", encoder, features, fold)), fold)
            readout = stack.readout([probe.view for probe in stack.probes])
            outcome = Outcome(stack.loss, stack.chosen())
            fits.append(Fitted(self._decoder(encoder, readout), outcome, stack.tested))
        return fits

    def _join(self, joined: Joined, fold: Fold) -> Fitted:
        """Stack the views of all its members, and keep those that get a weight."""
        probes: list[Probed] = []
        for member, unfitted in joined.members:
            encoder = self._fitted(unfitted, fold)
            probes += self._ridges(member.name, encoder, self._features(encoder), fold)
        stack = self._stack(probes, fold)
        kept = [
            (name, encoder, [probe.view for probe in own])
            for (name, encoder), own in groupby(stack.probes, lambda p: (p.name, p.encoder))
        ]
        encoder, readout = Joined.of(kept, self.channels.ch_names), stack.readout([View("mean")])
        outcome = Outcome(stack.loss, {"models": stack.share_of_each_model(), **stack.chosen()})
        return Fitted(self._decoder(encoder, readout), outcome, stack.tested)

    def _ridges(
        self, name: str, encoder: Encoder, features: Mapping[View, np.ndarray], fold: Fold
    ) -> Iterator[Probed]:
        table = self.windows.table
        train, held_out = fold.rows(table, "train"), selection_splits(table, fold)
        for view, values in features.items():
            blind = None
            if encoder.fits_to_labels and not fold.validation:
                refitted = (self._fitted(encoder, fold, without=rows) for rows in held_out)
                blind = (self._features(each, [view])[view] for each in refitted)
            fit = fit_ridge(values, self.labels, train, held_out, blind)
            yield Probed(name, encoder, view, fit, fit.logits(values, fold.rows(table, "test")))

    def _stack(self, probes: Sequence[Probed], fold: Fold) -> Stack:
        held_out = np.concatenate(selection_splits(self.windows.table, fold))
        return Stack.of(probes, self.labels[held_out])

    def _by_gradient(
        self, encoder: Encoder, features: np.ndarray, settings: Supervision, fold: Fold
    ) -> Fitted:
        examples = self._examples(fold)
        readout, outcome = fit_head(features, examples, settings, self.runtime, self.seed)
        tested = torch.from_numpy(features[fold.rows(self.windows.table, "test")])
        with torch.no_grad():
            logits = torch.cat([readout.cpu()(part) for part in tested.split(256)])
        return Fitted(self._decoder(encoder, readout), outcome, logits.numpy())

    def _fitted(
        self, encoder: Encoder, fold: Fold, without: Sequence[int] | np.ndarray = ()
    ) -> Encoder:
        rows = np.setdiff1d(fold.rows(self.windows.table, "train"), np.asarray(without, int))
        with self.runtime.seeded(self.seed):
            return encoder.fit(self.windows[rows])

    def _features(self, encoder: Encoder, views: Sequence[View] = ()) -> dict[View, np.ndarray]:
        views = views or encoder.views(self.probe.poolings)
        features = extract(encoder, self.windows, self.channels.ch_names, views, self.runtime)
        if self.centred_by:
            for values in features.values():
                centre(values, self.windows.table, self.centred_by)
        return features

    def _decoder(self, encoder: Encoder, readout: Readout) -> Decoder:
        readout.settings = readout.settings.model_copy(update={"centred_by": self.centred_by})
        windows = self.windows
        return Decoder(encoder, readout, self.channels, windows.classes, windows.n_times).eval()

    def _examples(self, fold: Fold) -> Examples:
        table = self.windows.table
        fold = fold.with_validation(table)
        validation = selection_splits(table, fold)[-1]
        if not len(train := np.setdiff1d(fold.rows(table, "train"), validation)):
            raise EvenbandError(
                "No window is left to train on beside those that choose the epoch. Add data, or "
                "use a shorter --window."
            )
        return Examples(self.labels, train, validation)
