"""Pretraining on the data that a suite names, less the test groups of all its tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenband.data.corpus import Corpus
from evenband.data.provenance import (
    doubtful,
    hashed,
    outside_fixed_tests,
    outside_test,
    outside_test_of,
)
from evenband.data.splits import Fold
from evenband.errors import EvenbandError
from evenband.experiment.sources import Context, Stored, ToPretrain
from evenband.storage import digest
from evenband.suites.suite import PretrainingData
from evenband.text import listed

Tested = tuple[Corpus, Sequence[Fold]]


@dataclass(frozen=True)
class Pool:
    """`tasks` are all those that its encoders serve."""

    corpora: Sequence[Corpus]
    tasks: Sequence[Tested]

    def outside(self, task: Corpus, fold: Fold | None) -> list[np.ndarray]:
        """What may be pretrained on for this fold, and for the same fold of every other task."""
        allowed = [mask.copy() for mask in self._outside_fixed_tests]
        if fold is None:
            return allowed
        tests = [own.test for corpus, folds in self.tasks if corpus is task for own in folds]
        number = tests.index(fold.test) if fold.test in tests else 0
        others = [(corpus, folds[number % len(folds)]) for corpus, folds in self.tasks]
        for tested, group in ((task, fold), *others):
            for mask, corpus in zip(allowed, self.corpora, strict=True):
                mask &= outside_test_of(tested, group, corpus)
                # Read with other options, the same file may have other samples.
                if set(tested.origins) & set(corpus.origins):
                    mask &= outside_test(corpus, group)
        return allowed

    @cached_property
    def _outside_fixed_tests(self) -> list[np.ndarray]:
        return outside_fixed_tests(self.corpora)


@dataclass(frozen=True)
class OnPool(ToPretrain):
    """A recipe as it is pretrained for one task, whose folds are `folds`."""

    pool: Pool
    settings: PretrainingData
    task: Corpus
    folds: Sequence[Fold]

    @cached_property
    def _allowed(self) -> list[list[np.ndarray]]:
        return [self.pool.outside(self.task, fold) for fold in self.folds]

    @property
    def depends_on_fold(self) -> bool:
        everything = np.concatenate(self.pool.outside(self.task, None))
        return not self.folds or any((np.concatenate(m) != everything).any() for m in self._allowed)

    @property
    def is_recorded(self) -> bool:
        """Not if another dataset has a test person's name, since it may be that person."""
        return not any(
            doubtful(list(map(hashed, self.pool.corpora, masks)), self.task, fold)
            for fold, masks in zip(self.folds, self._allowed, strict=True)
            if fold.unit == "subject"
        )

    def identity(self) -> Any:
        return [
            super().identity(),
            self.settings.model_dump(exclude={"data", "task"}),
            [[corpus.fingerprint, corpus.task.process] for corpus in self.pool.corpora],
            [[np.flatnonzero(mask).tolist() for mask in masks] for masks in self._allowed],
        ]

    def hours(self, seed: int) -> float:
        """The length of the recordings that are pretrained on, as a mean over the folds."""
        seconds = [
            corpus.recordings["duration"][self._share(corpus, mask, seed)].sum()
            for masks in self._allowed
            for corpus, mask in zip(self.pool.corpora, masks, strict=True)
        ]
        return float(sum(seconds)) / 3600 / len(self.folds)

    def pretrained(self, context: Context) -> Stored:
        job = replace(context.job, seed=self._seed(context.job.seed))
        return super().pretrained(replace(context, job=job))

    def data(self, corpus: Corpus, context: Context) -> tuple[list[Corpus], list[np.ndarray]]:
        seed, allowed = context.job.seed, self.pool.outside(self.task, context.fold)
        kept = [
            (source, self._share(source, mask, seed))
            for source, mask in zip(self.pool.corpora, allowed, strict=True)
            if mask.any()
        ]
        if not kept:
            raise EvenbandError(
                f"Every recording of {listed(c.name for c in self.pool.corpora)} is in some task's "
                'test group. Add pretraining data, or use pretraining.data = "own".'
            )
        corpora = [Noisy(c, self.settings, seed) if self.settings.noisy else c for c, _ in kept]
        return corpora, [mask for _, mask in kept]

    def _seed(self, seed: int) -> int:
        return seed if self.settings.seed is None else self.settings.seed

    def _share(self, corpus: Corpus, allowed: np.ndarray, seed: int) -> np.ndarray:
        return share_of(corpus, allowed, self.settings.share, self._seed(seed))


def share_of(corpus: Corpus, allowed: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Recordings in a random order, subject by subject, until they hold `share` of the hours."""
    if share == 1:
        return allowed
    recordings = corpus.recordings[allowed]
    lots = [
        digest([seed, subject]) + digest([seed, fingerprint])
        for subject, fingerprint in recordings[["subject", "fingerprint"]].to_numpy()
    ]
    seconds = recordings["duration"].iloc[np.argsort(lots)]
    taken = seconds.index[seconds.cumsum() - seconds < share * seconds.sum() * (1 - 1e-9)]
    return corpus.recordings.index.isin(taken)


class Noisy(Corpus):
    """A corpus in which a share of the windows that are read have white noise added."""

    def __init__(self, corpus: Corpus, settings: PretrainingData, seed: int) -> None:
        vars(self).update(vars(corpus))
        self.share, self.level, self.seed = settings.noisy, settings.noise, seed
        self.fingerprint = digest([corpus.fingerprint, self.share, self.level, seed])

    def read(self, recording_row: int, start: int, n_times: int) -> np.ndarray:
        signal = super().read(recording_row, start, n_times)
        random = np.random.default_rng([self.seed, 3, recording_row, start])
        if random.random() >= self.share:
            return signal
        return signal + self.level * signal.std() * random.standard_normal(signal.shape, np.float32)
