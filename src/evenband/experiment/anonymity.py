"""For a folder that will be handed on: no name of a person, a file or a folder.

Beside its label, a subject's name would give away a diagnosis.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.names import natural_key
from evenband.results.record import Record
from evenband.settings import Table
from evenband.storage import digest

_FOLDERS_OF_A_PATH = re.compile(r"(?:^|(?<=:))(?:[A-Za-z]:)?[/\\~][^:]*[/\\](?=[^/\\])")


class Pseudonyms:
    """Numbered by a hash of the samples, so that the order says nothing of the names."""

    def __init__(self, table: pd.DataFrame) -> None:
        files = table.drop_duplicates("recording")
        files = files.iloc[files["fingerprint"].map(digest).argsort()]
        self._aliases = {
            column: {
                name: f"{word} {n}" for n, name in enumerate(files[column].dropna().unique(), 1)
            }
            for column, word in (("subject", "person"), ("recording", "recording"))
        }

    def in_table(self, predictions: pd.DataFrame) -> pd.DataFrame:
        rows = predictions.copy()
        for column, aliases in self._aliases.items():
            rows[column] = pd.Series([aliases.get(name) for name in rows[column]], dtype=object)
        number = rows["recording"].str.rpartition(" ")[2].astype(int)
        return rows.iloc[number.argsort(kind="stable")].reset_index(drop=True)

    def of(self, unit: str, names: Sequence[str]) -> list[str]:
        return sorted((self._aliases[unit][name] for name in names), key=natural_key)


def anonymous(record: Record) -> Record:
    task = {key: value for key, value in record.task.items() if key != "pattern"}
    if not isinstance(task["split"], str):
        task["split"] = "listed"
    data = record.data.model_copy(update={"name": "training data"})
    return record.model_copy(
        update={"data": data, "task": task, "config": without_folders(record.config)}
    )


def without_folders(value: Any) -> Any:
    """Each absolute path, in a name or in a table of settings, is cut to its last part."""
    if isinstance(value, Mapping):
        return {without_folders(key): without_folders(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(without_folders, value))
    return _FOLDERS_OF_A_PATH.sub("", value) if isinstance(value, str) else value


def recordings_only(trained_on: Sequence[Table], corpus: Corpus) -> list[Table]:
    """Hashes of samples still catch a leak. Those of names are left out: names can be guessed."""
    seen = {key for dataset in trained_on for key in dataset["recordings"]}
    recordings = sorted(seen.union(corpus.recordings["fingerprint"]))
    return [{"recordings": recordings, "members": [], "origins": [], "subjects": []}]
