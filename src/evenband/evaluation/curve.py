"""How many trials a new person must give: adapting to their first ones, and scoring the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from evenband.data.sessions import clear_of, has_single_stretches, in_trial_order
from evenband.data.splits import Fold, mostly_one_class, sorted_names
from evenband.data.windows import Windows
from evenband.decoding.adapting.person import Lesson, Person
from evenband.decoding.decoder import Decoder
from evenband.decoding.features import FeatureStore
from evenband.decoding.learners.learner import Learner
from evenband.errors import EvenbandError
from evenband.evaluation.cross_validation import fit_fold
from evenband.results.curve import (
    NOT_COMPARABLE,
    ONE_STRETCH,
    CurvePoint,
    LearningCurve,
    OverPeople,
)
from evenband.text import listed

_FEWEST_LATER = 4


@dataclass(frozen=True)
class Session:
    """One person's rows: those that may be learned from, in order, and the later ones."""

    first: np.ndarray
    later: np.ndarray


@dataclass(frozen=True)
class CurvePlan:
    """Every size is scored on the same trials: those after the largest."""

    store: FeatureStore
    sizes: list[int]
    sessions: dict[str, Session]
    left_out: list[str]

    @classmethod
    def of(cls, store: FeatureStore, folds: Sequence[Fold], sizes: Sequence[object]) -> Self:
        """Without `sizes`, they are 0, 5, 10, 20, ... up to half of what most people have."""
        windows, table = store.windows, store.windows.table
        _check_task(windows, folds)
        people, rows = [name for fold in folds for name in fold.test], table.groupby("subject")
        numbers = _numbers(sizes) if sizes else _usual_sizes(rows.size()[people])
        sessions = {}
        for person in people:
            own = rows.indices[person]
            first, rest = np.split(own[in_trial_order(table.iloc[own])], [numbers[-1]])
            later = clear_of(table, rest, first, windows.n_times / windows.sfreq)
            labels = table["label"].iloc[later]
            if len(later) >= _FEWEST_LATER and labels.nunique() > 1:
                sessions[person] = Session(first, later)
        if not sessions or not numbers[-1]:
            raise EvenbandError(
                f"After their first {numbers[-1]:,} trials, no test person has {_FEWEST_LATER} "
                f"more, of two classes. The most that one has in all is {rows.size().max():,}. "
                "Give --curve smaller numbers."
            )
        left_out = sorted_names(pd.Series([name for name in people if name not in sessions]))
        return cls(store, numbers, sessions, list(left_out))

    def predictions(
        self, person: str, decoder: Decoder, learner: Learner | None, seed: int
    ) -> Iterator[pd.DataFrame]:
        """For the later trials at each size. `learner` is trained on the first ones alone."""
        windows, session = self.store.windows, self.sessions[person]
        both = Person.of(decoder, windows[np.r_[session.first, session.later]], self.store.runtime)
        later = both[np.arange(len(session.first), len(both.windows))]
        known = later.windows.table[["recording", "subject", "onset", "label"]]
        for size in self.sizes:
            adapted = Lesson(both[np.arange(size)]).adapted().decoder if size else decoder
            answers = windows.target.answers(later.logits(adapted))
            yield known.assign(trials=size, method="adapted", prediction=answers)
            if size and learner:
                answers = self._alone(learner, session.first[:size], later.windows, seed)
                yield known.assign(trials=size, method="alone", prediction=answers)

    def curve(self, model: str, predictions: pd.DataFrame) -> LearningCurve:
        scores = scores_of(predictions)
        points = [
            CurvePoint(
                **dict(over_people(own)),
                trials=trials,
                method=method,
                gain=over_people(own - scores.loc[0, "adapted"]) if trials else None,
                per_subject=own.to_dict(),
            )
            for (trials, method), own in scores.iterrows()
        ]
        note = NOT_COMPARABLE + f" {ONE_STRETCH}" * has_single_stretches(self.store.windows.table)
        return LearningCurve(model=model, points=points, left_out=self.left_out, note=note)

    def _alone(self, learner: Learner, train: np.ndarray, test: Windows, seed: int) -> np.ndarray:
        """It takes two trials to learn a class."""
        labels = self.store.windows.table["label"].iloc[train]
        counts = labels.value_counts()
        classes = [name for name in test.classes if counts.get(name, 0) > 1]
        if len(classes) < 2:
            return np.full(len(test), counts.index[0], object)
        own = self.store.of(train[labels.isin(classes)])
        own.windows = replace(own.windows, classes=classes, positive=None)
        fold = Fold("recording", sorted_names(own.windows.table["recording"]))
        decoder = fit_fold(learner, own, fold, seed).decoder
        return decoder.target.answers(decoder.window_logits(test, own.runtime))


def scores_of(predictions: pd.DataFrame) -> pd.DataFrame:
    """Balanced accuracy, with a row for each size and method and a column for each person."""
    hits, keys = predictions["prediction"] == predictions["label"], ["trials", "method", "subject"]
    recalls = hits.groupby([predictions[key].to_numpy() for key in (*keys, "label")]).mean()
    return recalls.groupby(level=[0, 1, 2]).mean().unstack().rename_axis(keys[:2])


def over_people(scores: pd.Series) -> OverPeople:
    n_people, mean = len(scores), scores.mean()
    if n_people < 2:
        return OverPeople(mean=mean, n_people=n_people)
    margin = stdtrit(n_people - 1, 0.975) * scores.sem()
    ci = mean - margin, mean + margin
    return OverPeople(mean=mean, sd=scores.std(), ci=ci, n_people=n_people)


def _check_task(windows: Windows, folds: Sequence[Fold]) -> None:
    if windows.target.is_number:
        raise EvenbandError("--curve adapts to classes, and the label is a number. Leave it out.")
    if folds[0].unit != "subject":
        raise EvenbandError(
            '--curve adapts to people whom the model has not seen. Use split = "subject".'
        )
    if mostly_one_class(windows.table, "subject"):
        raise EvenbandError(
            "Most subjects have one label, as with a diagnosis, so their first trials would give "
            "the answer away. Leave --curve out."
        )


def _usual_sizes(counts: pd.Series) -> list[int]:
    most = int(counts.quantile(0.25, "lower")) // 2
    return [0, *(n for n in (5 * 2**k for k in range(20)) if 1.25 * n <= most), most]


def _numbers(sizes: Sequence[object]) -> list[int]:
    texts = [str(size).strip() for size in sizes]
    if not all(text.isdecimal() for text in texts) or not any(map(int, texts)):
        raise EvenbandError(f"--curve is {listed(texts)}. Give numbers of trials, as in 5,10,20.")
    return sorted({0, *map(int, texts)})
