"""For a folder that will be handed on: no name of a person, a file or a folder.

Beside its label, a subject's name would give away a diagnosis.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.names import name_key, natural_key
from evenband.data.provenance import provenance
from evenband.results.record import Record
from evenband.settings import KeyValues
from evenband.storage import digest

_FOLDERS_OF_A_PATH = re.compile(r"(?:^|(?<=:))(?:[A-Za-z]:)?[/\\~][^:]*[/\\](?=[^/\\])")
_NUMBERED = re.compile(r"\D*\d{1,4}\D*")
_FEWEST_IN_A_SERIES = 3


class Pseudonyms:
    """Numbered by a hash of the samples, so that the order says nothing of the names."""

    def __init__(self, table: pd.DataFrame) -> None:
        files = table.drop_duplicates("recording")
        files = files.iloc[files["fingerprint"].map(digest).argsort()]
        self.aliases = {
            column: {
                name: f"{word} {n}" for n, name in enumerate(files[column].dropna().unique(), 1)
            }
            for column, word in (("subject", "person"), ("recording", "recording"))
        }

    def in_table(self, predictions: pd.DataFrame) -> pd.DataFrame:
        rows = predictions.copy()
        for column, aliases in self.aliases.items():
            rows[column] = pd.Series([aliases.get(name) for name in rows[column]], dtype=object)
        number = rows["recording"].str.rpartition(" ")[2].astype(int)
        return rows.iloc[number.argsort(kind="stable")].reset_index(drop=True)

    def of(self, unit: str, names: Sequence[str]) -> list[str]:
        return sorted((self.aliases[unit][name] for name in names), key=natural_key)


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


def training_record(
    corpus: Corpus,
    used: pd.Series | None = None,
    pretrained_on: Sequence[KeyValues] = (),
    is_complete: bool = True,
) -> list[KeyValues]:
    """What a decoder keeps to recognise its training data. Hashes of samples catch a leak.

    `used` names the recordings that it was fitted on, if not all. Hashes of names could be guessed,
    so they are kept only of running numbers, which name nobody. Without them, or unless
    `pretrained_on` `is_complete`, no other folder's people can be shown to be new to it.
    """
    names = corpus.recordings["recording"]
    is_used = names.isin(names if used is None else used).to_numpy()
    own = provenance(corpus, is_used)
    public = [dataset for dataset in pretrained_on if dataset.get("is_public")]
    private = [own, *(dataset for dataset in pretrained_on if not dataset.get("is_public"))]
    record: dict[str, Any] = {
        key: sorted({item for dataset in private for item in dataset.get(key, ())})
        for key in ("recordings", "sketches")
    }
    record |= {"members": [], "origins": [], "subjects": []}
    people = {name for each in corpus.recordings["subjects"][is_used] for name in each}
    if (
        is_complete
        and record["recordings"] == sorted(set(own["recordings"]))
        and _are_running_numbers(people)
    ):
        record |= {key: own[key] for key in ("subjects", "name_parts", "has_unnamed")}
    return [record, *public]


def _are_running_numbers(names: set[str]) -> bool:
    """As in `S01`, `S02`, `S03`; not `smith1`, nor a hospital's long number."""
    found = [_NUMBERED.fullmatch(name_key(name)) for name in names]
    series = Counter(match and re.sub(r"\d", "", match[0]) for match in found)
    return None not in series and min(series.values(), default=0) >= _FEWEST_IN_A_SERIES
