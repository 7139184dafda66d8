"""External validation: a stored decoder on another cohort, as it is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from evenband.data.flat import without_flat
from evenband.data.names import label_key
from evenband.data.opening import DataLike
from evenband.data.provenance import doubtful, overlap
from evenband.data.splits import FEWEST_NUMBERS, Fold, fixed_fold, make_folds, sorted_names, unit_of
from evenband.data.task import SplitLists
from evenband.data.windows import Windows
from evenband.decoding.centring import check_centrable
from evenband.decoding.learners.learner import Fitted
from evenband.decoding.new_data import open_like
from evenband.errors import EvenbandError
from evenband.evaluation.confounds import Shared
from evenband.evaluation.cross_validation import Predictions, predict_folds
from evenband.evaluation.scoring import chance
from evenband.experiment.given import Applied
from evenband.experiment.job import Job
from evenband.experiment.models import Model
from evenband.experiment.study import Study
from evenband.models.channels import missing
from evenband.progress import say
from evenband.results.scores import Overlap, Row, Scores
from evenband.settings import KeyValues
from evenband.text import counted, listed


class ExternalStudy(Study):
    """The decoder is tested on everyone, or on a listed `split`'s test group.

    Only the other models are fitted, in folds of this cohort.
    """

    def __init__(
        self, applied: Applied, data: DataLike, task_keys: KeyValues, job: Job, repeats: int
    ) -> None:
        self.applied, self.decoder = applied, applied.decoder
        if job.mode != "probe":
            raise EvenbandError(f"{applied.name} is scored as it is. Leave --mode out.")
        kind = "number" if self.decoder.target.is_number else "classes"
        if str(task_keys.get("target") or kind).strip().lower() != kind:
            raise EvenbandError(
                f'{applied.name} was fitted with target = "{kind}". Leave `target` out.'
            )
        corpus = open_like(self.decoder.spec, data, {**task_keys, "target": kind})
        if corpus.task.split == "within":
            raise EvenbandError(
                f'split = "within" fits a model for each person, and {applied.name} is scored as '
                "it is. Add --split subject."
            )
        super().__init__(corpus, job, repeats=repeats)

    def plan_curves(self, models: Sequence[Model], sizes: Sequence[object]) -> None:
        raise EvenbandError(
            f"{self.applied.name} is scored as it is. Leave --curve out, or use `evenband adapt`."
        )

    def with_controls(self, models: Sequence[Model], calibrate: bool = False) -> list[Model]:
        if calibrate:
            raise EvenbandError(f"{self.applied.name} is scored as it is. Leave --calibrate out.")
        if self.folds[0].train:
            return [self.applied, *super().with_controls(models)]
        if models or self.job.config.controls:
            raise EvenbandError(f"Only {self.applied.name} can be scored here. {self._unsplit}")
        self._not_scored.append(f"No control is scored, as none can be fitted. {self._unsplit}")
        return [self.applied]

    def refuse_overlap(self, models: Sequence[Model], allowing: str = "--allow-overlap") -> None:
        if self._seen:
            raise EvenbandError(
                f"{self.applied.name} was trained on {counted(len(self._seen), self._tested.unit)} "
                f"of this cohort ({listed(self._seen, 5)}), so its score would be inflated. Test "
                f"only the others, as in --split '{{test=[...]}}'; or use {allowing}, which marks "
                "every output."
            )
        super().refuse_overlap(models, allowing)

    def predictions(self, model: Model, seed: int) -> Predictions:
        found = super().predictions(model, seed)
        if model is self.applied:  # one model gave every answer: no folds share training data
            found.table["fold"] = 0
        return found

    def row(self, model: Model, runs: Sequence[Predictions]) -> Row:
        row = super().row(model, runs)
        if model is self.applied:
            row.overlap = self._overlap()
        return row

    def chance(self) -> Scores:
        table, mean = self.windows.table, (self.decoder.wiring.scale or [None])[0]
        tested = table.iloc[self._tested.rows(table, "test")]
        return chance(tested.assign(prediction=mean, fold=0, seed=0), self.windows.target)

    def _predicted(self, model: Model, seed: int) -> Predictions:
        if model is not self.applied:
            return super()._predicted(model, seed)
        fits = [Fitted(self.decoder, None, np.empty(0), {})] * len(self.folds)
        table, notes = predict_folds(fits, self.store, self.folds)  # in the controls' order
        notes.chosen, notes.remarks = [], [*notes.remarks, *self._differences()]
        return Predictions(table, notes)

    def _scorable(self) -> Windows:
        """With the decoder's classes, and without the files whose channels will not do."""
        windows, spec = super()._scorable(), self.decoder.spec
        reasons = [spec.refusal(montage.ch_names) for montage in windows.montages]
        refusals = windows.table["montage"].map(dict(enumerate(reasons)))
        for reason, names in windows.table["recording"].groupby(refusals).unique().items():
            if refusals.notna().all():
                raise EvenbandError(f"{listed(names)} {reason}")
            say(f"Left out of scoring: {listed(names)} {reason}")
            windows.tally["recordings_left_out"] += [
                {"recording": name, "reason": "too few of the decoder's channels"} for name in names
            ]
        windows = windows[refusals.isna().to_numpy()]
        if unit := self.decoder.wiring.centred_by:
            check_centrable(windows.table, unit)
        return windows if windows.target.is_number else self._of_classes(windows)

    def _of_classes(self, windows: Windows) -> Windows:
        classes, labels = self.decoder.classes, windows.table["label"]
        spelled = {label_key(name): name for name in classes}
        own = {
            name: name if name in classes else spelled.get(label_key(name))
            for name in labels.unique()
        }
        if strange := [name for name, known in own.items() if known is None]:
            raise EvenbandError(
                f"{self.applied.name} knows the classes {listed(classes)}, and this cohort has "
                f"{listed(strange)}. Map its labels to those with `classes`, which also leaves "
                "others out."
            )
        tally = windows.tally.copy()
        for key in ("kept", "rejected"):
            tally[key] = {own.get(name) or name: n for name, n in tally[key].items()}
        named = own.get(windows.positive) or self.decoder.spec.task.positive
        table = windows.table.assign(label=labels.map(own).astype(object))
        return replace(windows, table=table, classes=classes, tally=tally, positive=named)

    def _folds(self, windows: Windows) -> list[Fold]:
        """One without a training group, if the cohort is too small or nameless to be split."""
        table, task = windows.table, self.corpus.task
        if isinstance(task.split, SplitLists):
            fold = fixed_fold(table, task)
            assert fold is not None
            self._check_tested(table["label"].iloc[fold.rows(table, "test")])
            everyone = replace(fold, train=(), validation=())
        else:
            self._check_tested(table["label"])
            unit = "recording" if table["subject"].isna().any() else unit_of(task)
            everyone = Fold(unit, (), test=sorted_names(table[unit]))
            task = task.updated({"split": unit_of(task)})
        try:
            return [f for draw in range(self.repeats) for f in make_folds(table, task, draw)]
        except EvenbandError as error:
            self._unsplit = str(error)
            return [everyone] * self.repeats

    def _check_tested(self, labels: pd.Series) -> None:
        advice = "For the decoder's answers alone, use `evenband predict --per-person`."
        if absent := [name for name in self.decoder.classes if name not in set(labels)]:
            raise EvenbandError(
                f"{self.corpus.name} has no test window of {listed(absent)}, and a score needs "
                f"every class. {advice}"
            )
        if self.decoder.target.is_number and labels.nunique() < FEWEST_NUMBERS:
            raise EvenbandError(
                f"{self.corpus.name} has too few distinct numbers to score. {advice}"
            )

    def _shared(self, windows: Windows) -> Shared:
        """The decoder gets what `predict` would give it. The confounds say what that lets in."""
        return Shared(without_flat(windows) if self.decoder.spec.masks else windows, None, [])

    @cached_property
    def _seen(self) -> list[str]:
        return overlap(self.decoder.trained_on, self.corpus, self._tested)

    def _overlap(self) -> Overlap:
        if self._seen:
            return True
        trained_on = self.decoder.trained_on
        # New recordings may still be of the same people, unless the split says whose they are.
        if self._tested.unit != "subject" or not trained_on:
            return "unknown"
        return "unknown" if doubtful(trained_on, self.corpus, self._tested) else False

    def _differences(self) -> list[str]:
        """What a reader should know: above all, how this signal is unlike its training data."""
        spec, windows = self.decoder.spec, self.windows
        said = []
        if unit := self.decoder.wiring.centred_by:
            said.append(f"It is calibrated, so it used each test {unit}'s own unlabelled windows.")
        if absent := missing(spec.usual, windows.ch_names):
            said.append(f"This cohort lacks {listed(absent, 64)}.")
        if spec.lacks(narrowest := windows.table["bandwidth"].min()):
            said.append(
                f"It was fitted on up to {spec.bandwidth:g} Hz; some files end at {narrowest:g} Hz."
            )
        differences = spec.familiar.differences(spec.taken(windows)) if spec.familiar else {}
        return said + [
            f"Unfamiliar {words} ({which.sum():,} of {counted(len(windows), 'window')})."
            for words, which in differences.items()
        ]
