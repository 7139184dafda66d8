"""The windows that an audit looks at, and who is held out. No labels are needed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenband.bias.settings import BANDS
from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.splits import (
    SUBSETS,
    Fold,
    Subset,
    Unit,
    fixed_fold,
    make_folds,
    sorted_names,
    unit_of,
)
from evenband.data.windows import Windows, window_table
from evenband.dsp.bands import Band
from evenband.errors import EvenbandError
from evenband.models.spectra import n_samples
from evenband.recordings.recording import SFREQ
from evenband.results.audit import SampleSummary
from evenband.storage import digest
from evenband.text import counted

_ONE_IN = 5  # of the groups is tested on, and of the rest is validated on
_TEST_SHARE = 0.25  # of the windows, when there are more than are needed
_MAX_VALUES = 2**25
_FEWEST_WINDOWS = 10
_FEWEST_WHEN_LARGE = 200
_FEWEST_CLUSTERS = 3
_TIME_BLOCKS = 8
_SHORTEST = n_samples(0.1)  # one DCT bin in each band


@dataclass(frozen=True)
class Sample:
    windows: Windows
    """Its table has `part`, and `cluster`: the groups that intervals are drawn over."""
    fold: Fold | None
    """Who is held out; None if it is a stretch of time."""
    ci_over: str
    passband: Band
    remarks: list[str]

    def rows(self, part: Subset) -> np.ndarray:
        return np.flatnonzero(self.windows.table["part"] == part)

    @property
    def tested(self) -> Fold:
        """The groups that a model must not have seen, for its audit to go unmarked."""
        return self.fold or Fold(
            "recording", (), test=sorted_names(self.windows.table["recording"])
        )

    def describe(self) -> SampleSummary:
        table = self.windows.table
        return SampleSummary(
            window=self.windows.n_times / SFREQ,
            n_windows={part: len(self.rows(part)) for part in SUBSETS},
            unit=self.fold.unit if self.fold else "time block",
            held_out=list(self.fold.test) if self.fold else [],
            ci_over=self.ci_over,
            n_clusters=table["cluster"].iloc[self.rows("test")].nunique(),
            passband=self.passband,
            remarks=self.remarks,
        )


def within(passband: Sequence[float], bands: Sequence[Band] = BANDS) -> list[Band]:
    """The bands that end under the low-pass, and whose centre lies over the high-pass."""
    low, high = passband
    return [band for band in bands if low < band.centre and band.high <= high + 1e-3]


def spread(items: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of them, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


def draw_sample(corpus: Corpus, most: int) -> Sample:
    """Tile the clean signal, hold out groups, and keep at most `most` windows.

    Nothing depends on a seed, so every audit of this data is on the same windows.
    """
    remarks: list[str] = []
    files = corpus.files[~corpus.files["copy"]].reset_index(names="file")
    segments = corpus.clean_segments().rename(columns={"recording": "row"}).join(files, on="row")
    n_times = _window_length(corpus, segments, remarks)
    segments = segments.assign(count=(segments["stop"] - segments["start"]) // n_times).query(
        "count > 0"
    )

    passband = Band(corpus.task.band[0], _median(segments["bandwidth"], segments["count"]))
    if not (bands := within(passband)):
        raise EvenbandError(
            f"{corpus.name}: its usable frequencies, {passband.name} Hz, hold none of the 5 Hz "
            "bands from 0 to 45 Hz. Widen `band`."
        )
    narrow = segments["bandwidth"] + 1e-3 < bands[-1].high
    segments = _without(
        segments, narrow, f"their bandwidth is under {bands[-1].high:g} Hz", remarks
    )

    known = segments["subject"].notna() & (segments["subjects"].map(len) == 1)
    by_subject = segments["subject"][known].nunique() > 1 and known.mean() >= 0.5
    unit: Unit = unit_of(corpus.task) if by_subject else "recording"
    if unit == "subject":
        segments = _without(segments, ~known, "their subject is not certain", remarks)
    elif not known.all():
        remarks.append(
            "Subjects are not known, so one person may be both trained and tested on. "
            "A `pattern` with {subject} names them."
        )
    fold = _fold(corpus, segments, unit)

    n_channels = max(len(corpus.montages[index].ch_names) for index in segments["montage"].unique())
    most = min(most, max(_FEWEST_WHEN_LARGE, _MAX_VALUES // (n_channels * n_times)))
    table = _split(segments, fold, n_times, most)
    if len(table) < _FEWEST_WINDOWS or table["part"].nunique() < len(SUBSETS):
        raise EvenbandError(
            f"{corpus.name}: {counted(len(table), 'window')} of {n_times / SFREQ:g} s cannot be "
            "split to train, stop and test a decoder. Add data, or use a shorter --window."
        )
    ci_over, table["cluster"] = _clusters(table)
    columns = ("recording", "subject", "montage", "bandwidth", "part", "cluster")
    described = window_table({key: table[key] for key in columns} | {"label": None}, len(table))
    places = table[["file", "start"]].to_numpy()
    windows = Windows(described, corpus.montages, n_times, places, corpus.read_file)
    return Sample(windows, fold, ci_over, passband, remarks)


def _window_length(corpus: Corpus, segments: pd.DataFrame, remarks: list[str]) -> int:
    """The task's window, or as much of it as half of the signal can fill."""
    lengths, wanted = segments["stop"] - segments["start"], n_samples(corpus.task.window)
    n_times = min(wanted, int(_median(lengths, lengths))) if len(segments) else 0
    if n_times < _SHORTEST:
        raise EvenbandError(
            f"{corpus.name}: telling 5 Hz bands apart takes clean windows of "
            f"{_SHORTEST / SFREQ:g} s or more. Check `window` and `reject`."
        )
    if n_times < wanted:
        n_times -= n_times % (n_samples(1) if n_times >= SFREQ else 1)  # whole seconds suit most
        remarks.append(f"Windows last {n_times / SFREQ:g} s, to fit the data.")
    return n_times


def _fold(corpus: Corpus, segments: pd.DataFrame, unit: Unit) -> Fold | None:
    """The first fold of `evaluate` if there is one, so that one pretraining serves both."""
    task, everyone, fold = corpus.task, sorted_names(segments[unit]), None
    if len(everyone) < 2:
        return None
    table = corpus.recordings
    if corpus.is_labelled:
        with suppress(EvenbandError):  # labels that cannot be scored are no obstacle here
            table = labelled_windows(corpus).table
            fold = make_folds(table, task)[0] if task.folds <= _ONE_IN else None
    fold = fixed_fold(table, task) or fold
    if fold is None or fold.unit != unit or not 0 < len({*fold.test} & {*everyone}) < len(everyone):
        fold = Fold(unit, (), test=_one_in_five(everyone))
    return replace(fold, train=tuple(name for name in everyone if name not in set(fold.test)))


def _split(segments: pd.DataFrame, fold: Fold | None, n_times: int, most: int) -> pd.DataFrame:
    """A row per window, with its `part`. Validation is by the coarsest unit that has two groups."""
    total = segments["count"].sum()
    if fold is None:
        table = _tiles(segments, n_times, most)
        tested = _last_fifth(len(table))
        tests, rest = table[tested], table[~tested]
    else:
        held = segments[fold.unit].isin(fold.test)
        n_tests = most if total <= most else round(_TEST_SHARE * most)
        tests = _tiles(segments[held], n_times, n_tests)
        rest = _tiles(segments[~held], n_times, most - len(tests))
    aside = _last_fifth(len(rest))
    for unit in ("recording", fold.unit) if fold else ():
        if len(groups := sorted_names(rest[unit])) >= _FEWEST_CLUSTERS:
            chosen = rest[unit].isin(_one_in_five(groups)).to_numpy()
            aside = chosen if 0.05 <= chosen.mean() <= 0.5 else aside
    parts = [rest.assign(part=np.where(aside, "validation", "train")), tests.assign(part="test")]
    return pd.concat(parts, ignore_index=True)


def _tiles(segments: pd.DataFrame, n_times: int, most: int) -> pd.DataFrame:
    """At most `most` windows laid end to end, without listing all that there are."""
    counts = segments["count"].to_numpy()
    total, firsts = counts.sum(), counts.cumsum() - counts
    tiles = np.sort(np.random.default_rng(0).choice(total, min(most, total), replace=False))
    owners = firsts.searchsorted(tiles, "right") - 1
    table = segments.iloc[owners].reset_index(drop=True)
    return table.assign(start=table["start"] + (tiles - firsts[owners]) * n_times)


def _clusters(table: pd.DataFrame) -> tuple[str, np.ndarray]:
    tested = (table["part"] == "test").to_numpy()
    for unit in ("subject", "recording"):
        if table[unit][tested].notna().all() and table[unit][tested].nunique() >= _FEWEST_CLUSTERS:
            return unit, pd.factorize(table[unit])[0]
    return "time block", (tested.cumsum() - 1) * _TIME_BLOCKS // tested.sum()


def _without(segments: pd.DataFrame, out: pd.Series, why: str, remarks: list[str]) -> pd.DataFrame:
    if n_out := segments["recording"][out].nunique():
        remarks.append(f"Left out {counted(n_out, 'recording')}: {why}.")
    return segments[~out]


def _median(values: pd.Series, weights: pd.Series) -> float:
    """The largest value that at least half of the weight reaches."""
    return -float(np.quantile(-values, 0.5, weights=weights, method="inverted_cdf"))


def _last_fifth(n_windows: int) -> np.ndarray:
    return np.arange(n_windows) >= n_windows - max(1, n_windows // _ONE_IN)


def _one_in_five(names: Sequence[str]) -> tuple[str, ...]:
    return sorted_names(pd.Series(sorted(names, key=digest)[::_ONE_IN]))
