"""Files that hold the same signal: which of them counts, and whose it is."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from evenband.data.index import Dataset, SharedSignal, is_corpus, match_signals
from evenband.data.names import natural_key
from evenband.errors import EvenbandError
from evenband.storage import cache_folder, digest, read_json, write_json
from evenband.text import listed
from evenband.version import code_version


def shared_signals(shards: Sequence[Dataset]) -> list[SharedSignal]:
    """Kept in the cache where a corpus does not hold them: across shards, and in format 1."""
    are_stored = all(is_corpus(shard.store.folder) for shard in shards)
    if len(shards) == 1 and (shards[0].stored_matches is not None or not are_stored):
        return shards[0].matches
    if not are_stored:
        return match_signals(shards)
    contents = [shard.index["content"].dropna().tolist() for shard in shards]
    path = cache_folder() / "copies" / f"{digest([contents, code_version()])}.json"
    with suppress(OSError, EvenbandError):
        return [SharedSignal(*match) for match in read_json(path)]
    matches = match_signals(shards)
    with suppress(OSError):
        write_json(path, matches)
    return matches


class Copies:
    """Settles `subject`, `subjects`, `copy`, `contested` and `original` for a corpus's files."""

    def __init__(self, files: pd.DataFrame) -> None:
        self.files = files
        self.subjects: list[str | None] = files["subject"].tolist()
        self.filed_under = [() if name is None else (name,) for name in self.subjects]
        self.contested = np.zeros(len(files), bool)
        self.original = np.arange(len(files))
        self.notes: list[str] = []

    def find_identical(self, labelling: Callable[[int], object]) -> None:
        """The same samples under two subjects or labels are a slip, and whose they are is open."""
        repeated = self.files[self.files["fingerprint"].duplicated(keep=False)]
        for group in repeated.groupby("fingerprint").groups.values():
            rows = group.tolist()
            said = {row: labelling(row) for row in rows}
            people = tuple(sorted({name for row in rows for name in self.filed_under[row]}))
            self.contested[rows] = len(people) > 1 or len(set(said.values()) - {None}) > 1
            # The copy that counts is the first of those that are labelled and have a subject.
            self.original[rows] = min(
                rows, key=lambda row: (said[row] is None, self.subjects[row] is None)
            )
            for row in rows:
                self.filed_under[row] = people
                if len(people) == 1:
                    self.subjects[row] = people[0]

    def find_edited(
        self, matches: Sequence[SharedSignal], worth: Callable[[int], Any], any_overlap: bool
    ) -> None:
        """Of two files that share signal, that of less `worth` is a copy if most of it is shared.

        With `any_overlap`, a part is enough. Either way, their subjects are one person.
        """
        if not matches:
            return
        row_of = dict(zip(self.files["fingerprint"], self.original.tolist(), strict=True))
        pairs = [
            (row_of[first], row_of[second], shift)
            for first, second, shift in matches
            if first in row_of and second in row_of
        ]
        self._join_people([pair[:2] for pair in pairs])
        rows = sorted({row for pair in pairs for row in pair[:2]})
        rank = {row: place for place, row in enumerate(sorted(rows, key=worth, reverse=True))}
        lengths, labels = self.files["n_times"].tolist(), self.files["label"].tolist()
        disputed = []
        for first, second, shift in pairs:
            better, worse = sorted((first, second), key=rank.__getitem__)
            n_shared = min(lengths[first], shift + lengths[second]) - max(0, shift)
            is_mostly_shared = n_shared > lengths[worse] / 2
            if (is_mostly_shared or any_overlap) and self.original[worse] == worse:
                self.original[worse] = better
            if is_mostly_shared and len({labels[better], labels[worse]} - {None}) > 1:
                disputed += [better, worse]
        while (self.original != self.original[self.original]).any():
            self.original = self.original[self.original]
        self.contested[disputed] = True
        self.contested = np.isin(self.original, self.original[self.contested])

    def columns(self, counted_elsewhere: Collection[str]) -> dict[str, object]:
        is_elsewhere = self.files["fingerprint"].isin(counted_elsewhere).to_numpy()
        return {
            "subject": pd.Series(self.subjects, dtype=object),
            "subjects": pd.Series(self.filed_under, dtype=object),
            "copy": is_elsewhere | (self.original != np.arange(len(self.files))),
            "contested": self.contested,
            "original": self.original,
        }

    def _join_people(self, pairs: Sequence[tuple[int, int]]) -> None:
        """Gives one subject to files that share signal, and to all others of their subjects."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        first_of: dict[str, int] = {}
        links = [*pairs, *enumerate(self.original.tolist())]
        for row, people in enumerate(self.filed_under):
            if len(people) == 1:
                links.append((row, first_of.setdefault(people[0], row)))
        graph = coo_array((np.ones(len(links)), np.transpose(links)), (len(self.files),) * 2)
        person_of = connected_components(graph, directed=False)[1]
        names: dict[int, list[str]] = {}
        for name in sorted(first_of, key=natural_key):
            names.setdefault(person_of[first_of[name]], []).append(name)
        renamed = {name: group[0] for group in names.values() for name in group}
        for row, people in enumerate(self.filed_under):
            if len(people) > 1:
                self.filed_under[row] = tuple(sorted({renamed.get(name, name) for name in people}))
                self.subjects[row] = renamed.get(self.subjects[row] or "", self.subjects[row])
            elif group := names.get(person_of[row]):
                self.subjects[row], self.filed_under[row] = group[0], (group[0],)
        if joined := [" = ".join(group) for group in names.values() if group[1:]]:
            self.notes.append(
                f"Subjects whose files share signal count as one person: {listed(joined)}."
            )
