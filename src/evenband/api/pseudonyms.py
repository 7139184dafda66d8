"""Scoring for a folder that will be handed on: no name of a person, a file or a folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from evenband.api.auto import Auto
from evenband.api.evaluation import Evaluation
from evenband.api.job import AutoSettings, Job
from evenband.api.models import Model
from evenband.data.corpus import Corpus
from evenband.data.names import natural_key
from evenband.data.splits import Fold
from evenband.storage import digest

_FOLDERS_OF_A_PATH = re.compile(r"(?:^|(?<=:))(?:[A-Za-z]:)?[/\\~][^:]*[/\\](?=[^/\\])")


class UnnamedJob(Job):
    def record(self, corpus: Corpus) -> dict[str, Any]:
        record = super().record(corpus)
        task = {key: value for key, value in record["task"].items() if key != "pattern"}
        if not isinstance(task["split"], str):
            task["split"] = "listed"
        return record | {"data": record["data"] | {"name": "training data"}, "task": task}


class UnnamedEvaluation(Evaluation):
    """The folds and scores of `Evaluation`, with numbers for subjects and recordings.

    Beside its label, a subject's name would give away a diagnosis.
    """

    @cached_property
    def aliases(self) -> dict[str, dict[str, str]]:
        """Numbered by a hash of the samples, so that the order says nothing of the names."""
        files = self.windows.table.drop_duplicates("recording")
        files = files.iloc[files["fingerprint"].map(digest).argsort()]
        return {
            column: {
                name: f"{word} {n}" for n, name in enumerate(files[column].dropna().unique(), 1)
            }
            for column, word in (("subject", "person"), ("recording", "recording"))
        }

    def predictions(self, model: Model, seed: int) -> pd.DataFrame:
        rows = super().predictions(model, seed)
        for column, aliases in self.aliases.items():
            rows[column] = pd.Series([aliases.get(name) for name in rows[column]], dtype=object)
        number = rows["recording"].str.rpartition(" ")[2].astype(int)
        return rows.iloc[number.argsort(kind="stable")].reset_index(drop=True)

    def _described(self, fold: Fold) -> dict[str, Any]:
        aliases = self.aliases[fold.unit]
        return {
            part: sorted((aliases[name] for name in names), key=natural_key)
            for part, names in super()._described(fold).items()
        }


def without_path(model: Model) -> Model:
    """An absolute path in a model's name is cut to its last part."""
    if isinstance(model, Auto):
        return replace(model, models=[without_path(member) for member in model.members])
    return replace(model, name=_FOLDERS_OF_A_PATH.sub("", model.name))


def without_paths(job: Job) -> Job:
    """The same for the models that the configuration names."""
    cut, config = partial(_FOLDERS_OF_A_PATH.sub, ""), job.config
    encoder = {cut(key): value for key, value in config.encoder.items()}
    auto = AutoSettings(models=tuple(map(cut, config.auto.models)))
    return replace(job, config=config.model_copy(update={"encoder": encoder, "auto": auto}))


def recordings_only(
    trained_on: Sequence[Mapping[str, Any]], corpus: Corpus
) -> list[dict[str, Any]]:
    """Hashes of samples still catch a leak. Those of names are left out: names can be guessed."""
    seen = {key for dataset in trained_on for key in dataset["recordings"]}
    recordings = sorted(seen.union(corpus.recordings["fingerprint"]))
    return [{"recordings": recordings, "members": [], "origins": [], "subjects": []}]
