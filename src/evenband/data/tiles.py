"""Pretraining windows. Only clean segments are listed, so memory does not grow with their hours."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from evenband.data.batches import SubBatch
from evenband.data.corpus import Corpus
from evenband.data.windows import Montage
from evenband.recordings.recording import SFREQ


def usable_segments(corpora: Sequence[Corpus], allowed: Sequence[np.ndarray]) -> pd.DataFrame:
    """The clean segments of the recordings that each corpus's mask allows."""
    frames = []
    for dataset, (corpus, mask) in enumerate(zip(corpora, allowed, strict=True)):
        segments = corpus.clean_segments().assign(dataset=dataset)
        segments = segments.join(corpus.recordings[["montage", "bandwidth"]], on="recording")
        frames.append(segments[mask[segments["recording"]]])
    return pd.concat(frames, ignore_index=True)


class Tiles:
    """Whole windows laid end to end from the start of each segment, numbered from 0."""

    def __init__(self, corpora: Sequence[Corpus], segments: pd.DataFrame, n_times: int) -> None:
        self.corpora = corpora
        self.n_times = n_times
        self.segments = segments[segments["stop"] - segments["start"] >= n_times].reset_index(
            drop=True
        )
        self._columns = {name: values.to_numpy() for name, values in self.segments.items()}
        self._counts = (self._columns["stop"] - self._columns["start"]) // n_times
        self._firsts = self._counts.cumsum() - self._counts
        montages = zip(self._columns["dataset"], self._columns["montage"], strict=True)
        widths = [len(corpora[dataset].montages[index].ch_names) for dataset, index in montages]
        self._n_channels = np.array(widths, np.int32)

    def __len__(self) -> int:
        return int(self._counts.sum())

    @property
    def hours(self) -> float:
        return len(self) * self.n_times / SFREQ / 3600

    @property
    def montages(self) -> list[Montage]:
        pairs = self.segments[["dataset", "montage"]].drop_duplicates().to_numpy()
        return [self.corpora[dataset].montages[montage] for dataset, montage in pairs]

    def hold_out(self, n_tiles: int) -> tuple[Self, Self]:
        """The rest, and `n_tiles` taken from the ends of segments, chosen by their length."""
        chosen = np.random.default_rng(0).choice(len(self), n_tiles, replace=False)
        taken = np.bincount(self._segment_of(chosen), minlength=len(self.segments))
        cut = self.segments["start"] + (self._counts - taken) * self.n_times
        return (
            type(self)(self.corpora, self.segments.assign(stop=cut), self.n_times),
            type(self)(self.corpora, self.segments.assign(start=cut), self.n_times),
        )

    def n_channels(self, tiles: np.ndarray | None = None) -> np.ndarray:
        """Of each of `tiles`, or of all."""
        if tiles is None:
            return self._n_channels.repeat(self._counts)
        return self._n_channels[self._segment_of(tiles)]

    def batch(
        self, tiles: np.ndarray, seeds: np.ndarray | None = None
    ) -> list[SubBatch[np.ndarray]]:
        return self._groups(tiles, seeds, self.n_times)

    def outline(self, tiles: np.ndarray, seeds: np.ndarray) -> list[SubBatch[np.ndarray]]:
        """The batch with no samples, for which nothing is read."""
        return self._groups(tiles, seeds, 0)

    def _groups(
        self, tiles: np.ndarray, seeds: np.ndarray | None, n_times: int
    ) -> list[SubBatch[np.ndarray]]:
        segments, column = self._segment_of(tiles), self._columns
        starts = column["start"][segments] + (tiles - self._firsts[segments]) * self.n_times
        keys = np.column_stack([column["dataset"][segments], column["montage"][segments]])
        groups = []
        for key in np.unique(keys, axis=0):
            members = (keys == key).all(1)
            group = self._group(segments[members], starts[members], n_times)
            groups.append(group if seeds is None else replace(group, seeds=seeds[members]))
        return groups

    def _group(
        self, segments: np.ndarray, starts: np.ndarray, n_times: int
    ) -> SubBatch[np.ndarray]:
        column, first = self._columns, segments[0]
        corpus = self.corpora[dataset := int(column["dataset"][first])]
        signal = np.empty((len(segments), self._n_channels[first], n_times), np.float32)
        if n_times:
            for window, row, start in zip(
                signal, column["recording"][segments], starts, strict=True
            ):
                window[:] = corpus.read(row, start, n_times)
        return SubBatch(
            signal,
            corpus.montages[column["montage"][first]],
            column["bandwidth"][segments].astype(np.float32),
            corpus.task.band[0],
            corpus.task.process,
            dataset,
        )

    def recordings(self, tiles: np.ndarray) -> list[str]:
        segments = self.segments.iloc[self._segment_of(tiles)][
            ["dataset", "recording"]
        ].drop_duplicates()
        return [
            self.corpora[data].recordings["recording"].iat[row] for data, row in segments.to_numpy()
        ]

    def _segment_of(self, tiles: np.ndarray) -> np.ndarray:
        return self._firsts.searchsorted(tiles, "right") - 1
