"""A dataset that is ready to read: who and what each recording is, and its signal."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenband.data.copies import Copies, shared_signals
from evenband.data.filing import class_of, file_recordings
from evenband.data.index import MANIFEST, Dataset
from evenband.data.matching import matches_between
from evenband.data.names import natural_key
from evenband.data.numbers import read_labels
from evenband.data.people import name_people
from evenband.data.sketch import landmarks_each, thinned
from evenband.data.summary import summarise
from evenband.data.task import Task
from evenband.data.window_defaults import fitted_to_events
from evenband.data.windows import Montage
from evenband.errors import EvenbandError
from evenband.recordings.recording import SFREQ, Event, Recording
from evenband.recordings.simulate import is_simulated
from evenband.storage import digest
from evenband.text import listed

_RECORDING_COLUMNS = (
    *("recording", "subject", "session", "label", "fingerprint", "montage", "bandwidth"),
    *("duration", "contested", "subjects"),
)
_KEYS_OF_A_SHARD = {"data", "pattern", "table"}


class Corpus:
    """One dataset, possibly prepared in several shards. `opening.open_corpus` makes one."""

    files: pd.DataFrame
    """A row per usable file, copies included: the index's columns, those of `recordings`,
    `named` (the subject before any grouping), `copy` (another file with the same signal counts
    instead) and `original` (that file's row, or else its own)."""
    recordings: pd.DataFrame
    """A row per usable recording, copies counted once: `recording` (path below the data folder),
    `subject`, `session`, `label` (the whole file's class), `fingerprint`, `montage` (index into
    `montages`), `bandwidth`, `duration`, `contested` (filed under two subjects or two labels)
    and `subjects` (all that it is filed under)."""
    skipped: pd.DataFrame
    """A row per unusable file: `recording`, `subject`, `raw_label`, `reason`."""

    def __init__(self, shards: Sequence[Dataset], counted_elsewhere: Collection[str] = ()) -> None:
        """`counted_elsewhere` holds the fingerprints of recordings that another corpus counts."""
        self.shards = list(shards)
        self.task: Task = shards[0].task
        self.name = listed(dict.fromkeys(shard.name for shard in shards), 3)
        self.origins = sorted({shard.origin for shard in shards})
        self.not_in_table: list[str] = []
        self._verified: set[int] = set()
        self._shared_with: dict[str, np.ndarray] = {}

        filed = self._filed()
        from_pattern = any("{subject}" in (shard.task.pattern or "") for shard in shards)
        filed["subject"], filed["named"], self.notes = name_people(filed, from_pattern)
        usable = filed["reason"].isna()
        self.skipped = filed.loc[~usable, ["recording", "subject", "raw_label", "reason"]]
        self.files = filed[usable].reset_index(drop=True)
        self.files["montage"], self._channels = pd.factorize(self.files["channels"])
        self._label()
        self._find_copies(counted_elsewhere)
        if self.task.uses_events:
            self.task, notes = fitted_to_events(self)
            self.notes += notes

        self._file_rows = np.flatnonzero(~self.files["copy"])
        counted = self.files.loc[self._file_rows, list(_RECORDING_COLUMNS)]
        self.recordings = counted.reset_index(drop=True)
        # Plain lists, because a look-up in a frame takes longer than reading a window.
        self._signals = list(
            zip(
                *(self.files[column].tolist() for column in ("shard", "key", "montage")),
                self.files["n_times"].astype(int).tolist(),
                strict=True,
            )
        )

    def __repr__(self) -> str:
        return f"<Corpus {self.name}: {len(self.recordings)} recordings>"

    @cached_property
    def montages(self) -> list[Montage]:
        return [
            Montage(tuple(names), tuple(place and tuple(place) for place in positions))
            for names, positions in map(json.loads, self._channels)
        ]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of contents, preprocessing, subjects and labels, wherever they are stored."""
        columns = ("content", "subject", "session", "label", "copy")
        # What the keys that may hold paths have done shows in `content`.
        options = self.task.read_options.model_dump(mode="json", exclude={"montage", "events"})
        files = [self.files[column].tolist() for column in columns]
        return digest([files, options, self.event_classes])

    @property
    def is_labelled(self) -> bool:
        """Whether the task names labels. `labelled_windows` says why, if none are found."""
        task = self.task
        return bool(
            task.label or task.classes or task.background or "{label}" in (task.pattern or "")
        )

    @property
    def paths(self) -> list[Path]:
        """Enough of its files to tell whether a result would replace it."""
        paths = [shard.store.folder / MANIFEST for shard in self.shards]
        for shard in self.shards:
            if data := shard.task.data:
                paths += [data, *(data / name for name in shard.index["recording"][:1])]
        return paths

    @property
    def is_simulated(self) -> bool:
        return len(self.files) > 0 and all(map(is_simulated, self.files["recording"]))

    @cached_property
    def event_counts(self) -> dict[str, int]:
        """How often each event occurs in the usable files."""
        counts: Counter[str] = Counter()
        for text, n_files in Counter(self.files["events"]).items():
            counts.update({name: n * n_files for name, n in json.loads(text).items()})
        return {name: counts[name] for name in sorted(counts, key=natural_key)}

    def clean_segments(self) -> pd.DataFrame:
        """`recording` (row number), `start`, `stop`: continuous signal that is not too loud."""
        edges = self.files["clean"].to_numpy()[self._file_rows]
        segments = np.concatenate([np.empty(0, int), *edges]).reshape(-1, 2)
        rows = np.repeat(np.arange(len(edges)), [len(pairs) // 2 for pairs in edges])
        return pd.DataFrame({"recording": rows, "start": segments[:, 0], "stop": segments[:, 1]})

    def read(self, recording_row: int, start: int, n_times: int) -> np.ndarray:
        """`(n_channels, n_times)` float32 microvolts from a row of `recordings`."""
        return self._read(int(self._file_rows[recording_row]), start, n_times)

    def read_file(self, file_row: int, start: int, n_times: int) -> np.ndarray:
        """The same from a row of `files`. Windows cover most of a file, so it is checked whole."""
        values = self._read(file_row, start, n_times)
        if file_row not in self._verified:
            shard, key, *_ = self._signals[file_row]
            self.shards[shard].store.verify(key)
            self._verified.add(file_row)
        return values

    def _read(self, file_row: int, start: int, n_times: int) -> np.ndarray:
        shard, key, montage, length = self._signals[file_row]
        if not 0 <= start <= length - n_times:
            raise IndexError(f"Rows {start}:{start + n_times} are outside a signal of {length}.")
        n_channels = len(self.montages[montage].ch_names)
        return self.shards[shard].store.read(key, n_channels, int(start), n_times)

    def describe(self, file_row: int) -> Recording:
        """All that is known of a row of `files`. Read on demand, as events can be many."""
        shard, key = self.files["shard"].iat[file_row], self.files["key"].iat[file_row]
        return self.shards[shard].store.describe(key)

    def sketches(self, file_rows: Collection[int], most: int | None = None) -> list[np.ndarray]:
        """Those of rows of `files`, each thinned to `most` landmarks or to what memory allows."""
        most = most or landmarks_each(len(file_rows))
        places = (self._signals[row] for row in file_rows)
        return [thinned(self.shards[shard].store.sketch(key), most) for shard, key, *_ in places]

    def shared_with(self, other: "Corpus") -> np.ndarray:
        """`(2, n)`: rows of our `files` and of the other's that share signal."""
        if other.fingerprint not in self._shared_with:
            sketches = [corpus.sketches(corpus.files.index) for corpus in (self, other)]
            self._shared_with[other.fingerprint] = matches_between(*sketches)
        return self._shared_with[other.fingerprint]

    def class_events(self, recording: Recording) -> list[Event]:
        """The task's events in time order, each named by its class."""
        classes = self.event_classes
        events = (event for event in recording.events if event.name in classes)
        return sorted({event._replace(name=classes[event.name]) for event in events})

    def summary(self) -> dict[str, Any]:
        """What was read, dropped and skipped, as JSON."""
        return summarise(self)

    def _filed(self) -> pd.DataFrame:
        """The files of all shards, each once, with subject, session and raw label."""
        frames = []
        for number, shard in enumerate(self.shards):
            filing = file_recordings(shard.index["recording"].tolist(), shard.task, shard.table)
            self.not_in_table += filing.not_in_table
            fields = filing.fields.rename(columns={"label": "raw_label"})
            frames.append(pd.concat([shard.index, fields], axis=1).assign(shard=number))
        if len(frames) == 1:
            return frames[0]
        self.not_in_table = list(dict.fromkeys(self.not_in_table))
        filed = pd.concat(frames).drop_duplicates(["recording", "subject", "raw_label", "content"])
        paths = filed["recording"].tolist()
        if len(set(paths)) < len(paths):
            names = [shard.name for shard in self.shards]
            if len(set(names)) < len(names):
                names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
            paths = [f"{names[n]}/{path}" for n, path in zip(filed["shard"], paths, strict=True)]
        # In the order of one preparation, so that sharding changes no result.
        order = sorted(range(len(paths)), key=lambda row: natural_key(paths[row]))
        return filed.assign(recording=paths).iloc[order].reset_index(drop=True)

    def _label(self) -> None:
        raw = self.event_counts if self.task.uses_events else self.files["raw_label"].dropna()
        tables = (shard.table for shard in self.shards)
        self.task, classes, notes = read_labels(class_of(raw, self.task), self.task, tables)
        self.notes += notes
        self.event_classes = classes if self.task.uses_events else {}
        self.files["label"] = _mapped(self.files["raw_label"], classes)
        absent = sorted({*(self.task.classes or {}).values()} - {*classes.values()})
        absent = [name for name in absent if name != self.task.background]
        if absent and classes and self.task.target != "number":
            found = sorted(set(raw), key=natural_key)
            self.notes.append(f"No label gives the class {listed(absent)}. Found: {listed(found)}.")

    def _find_copies(self, counted_elsewhere: Collection[str]) -> None:
        copies = Copies(self.files)
        copies.find_identical(self._labelling)
        # Split by recording, two files that overlap at all could land on two sides.
        any_overlap = self.task.split in ("recording", "within")
        copies.find_edited(shared_signals(self.shards), self._worth, any_overlap)
        self.files = self.files.assign(**copies.columns(counted_elsewhere))
        self.notes += copies.notes

    def _worth(self, file_row: int) -> tuple[float, ...]:
        """Of a file and its edited copies, that with the most labels counts, then the largest."""
        file = self.files.iloc[file_row]
        events = json.loads(file["events"])
        n_labels = sum(events.get(name, 0) for name in self.event_classes) + bool(file["label"])
        n_channels = len(self.montages[file["montage"]].ch_names)
        return n_labels, round(file["n_times"] / SFREQ), n_channels, file["bandwidth"]

    def _labelling(self, file_row: int) -> object:
        """What a file is labelled as, for comparison with its copies."""
        if not self.task.uses_events:
            return self.files["label"].iat[file_row] or self.files["raw_label"].iat[file_row]
        # Formats round onsets differently, so only the order of the classes is compared.
        return tuple(event.name for event in self.class_events(self.describe(file_row))) or None


def differing_keys(first: Task, second: Task) -> list[str]:
    """The keys that stop two shards from being one dataset."""
    keys = Task.model_fields.keys() - _KEYS_OF_A_SHARD
    return sorted(key for key in keys if getattr(first, key) != getattr(second, key))


def join(shards: Sequence[Dataset]) -> Corpus:
    for shard in shards[1:]:
        if keys := differing_keys(shards[0].task, shard.task):
            raise EvenbandError(
                f"{shards[0].name} and {shard.name} differ in {listed(keys)}, so they are not one "
                "dataset, and only pretraining takes several. Give one of them."
            )
    return Corpus(shards)


def _mapped(values: pd.Series, mapping: dict[Any, Any]) -> pd.Series:
    """Like `Series.map`, but what is missing stays None."""
    return pd.Series([mapping.get(value) for value in values], values.index, dtype=object)
