"""The labelled windows of several tasks, to be trained on together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from evenband.data.batches import SubBatch
from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.tiles import Tiles
from evenband.data.vocabulary import TaskInWords
from evenband.errors import EvenbandError

_MOST_REPEATS = 32


def labelled_segments(
    corpora: Sequence[Corpus], allowed: Sequence[np.ndarray], longest: int
) -> tuple[pd.DataFrame, tuple[TaskInWords, ...]]:
    """A segment for each allowed window, or for each `longest` samples of it; and the tasks."""
    frames, tasks = [], []
    for dataset, (corpus, mask) in enumerate(zip(corpora, allowed, strict=True)):
        windows, recordings = labelled_windows(corpus), corpus.recordings
        rows = pd.Index(recordings["recording"]).get_indexer(windows.table["recording"])
        windows, rows = windows[mask[rows]], rows[mask[rows]]
        present = set(windows.table["label"])
        if len(present.intersection(windows.classes)) < 2:
            raise EvenbandError(
                f"{corpus.name} has fewer than two classes to tune on. Give task files with "
                "classes, and enough people that some are outside the test group."
            )
        tasks.append(TaskInWords.of(corpus.task, windows))
        table, length = windows.table, min(windows.n_times, longest)
        frame = table[["montage", "bandwidth"]].assign(
            dataset=dataset,
            recording=rows,
            length=length,
            label=windows.labels,
            person=pd.factorize(table["subject"].fillna(table["recording"]))[0],
        )
        offsets = range(0, windows.n_times - length + 1, length)
        frames += [frame.assign(start=windows.places[:, 1] + offset) for offset in offsets]
    segments = pd.concat(frames, ignore_index=True)
    segments["person"] = segments.groupby(["dataset", "person"]).ngroup()
    return segments.assign(stop=segments["start"] + longest), tuple(tasks)


class Trials(Tiles):
    """Each segment is one window, of its dataset's own length."""

    def hold_out(self, n_tiles: int) -> tuple[Self, Self]:
        """In the rest, windows are repeated so that a task's classes weigh alike.

        A task weighs as the root of its number of people.
        """
        is_held = np.random.default_rng(0).permutation(len(self)) < n_tiles
        rest = self.segments[~is_held]
        tasks, classes = rest.groupby("dataset"), rest.groupby(["dataset", "label"])
        weights = tasks["person"].transform("nunique") ** 0.5 / (
            tasks["label"].transform("nunique") * classes["label"].transform("size")
        )
        repeats = (weights / weights.min()).round().clip(upper=_MOST_REPEATS).astype(int)
        parts = rest.loc[rest.index.repeat(repeats)], self.segments[is_held]
        first, second = (type(self)(self.corpora, part, self.n_times) for part in parts)
        return first, second

    @property
    def hours(self) -> float:
        distinct = self.segments.drop_duplicates(["dataset", "recording", "start"])
        return super().hours * distinct["length"].sum() / (len(self) * self.n_times)

    def _group(
        self, segments: np.ndarray, starts: np.ndarray, n_times: int
    ) -> SubBatch[np.ndarray]:
        column = self._columns
        group = super()._group(segments, starts, min(n_times, column["length"][segments[0]]))
        return replace(group, labels=column["label"][segments], people=column["person"][segments])
