"""A suite as cells: one model on one task with one seed, each computed once and kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, product
from pathlib import Path
from typing import Any

import pandas as pd

from evenband.api.auditing import Auditing
from evenband.api.auto import AUTO, Auto
from evenband.api.encoder_table import addressed, encoder_table
from evenband.api.job import Job
from evenband.api.model_kinds import Untrained
from evenband.api.models import NAMES, Model, ToPretrain, resolve_model
from evenband.api.suites.pooling import OnPool, Pool
from evenband.api.suites.suite import ALL_TASKS, CellSettings, NamedTask, Suite
from evenband.api.suites.trials import Trial
from evenband.data.corpus import Corpus
from evenband.data.opening import as_corpora, open_corpus
from evenband.errors import EvenbandError, validated
from evenband.evaluation.fitting import Fitted
from evenband.models.registry import BASELINES
from evenband.objectives.registry import OBJECTIVES
from evenband.progress import say
from evenband.storage import atomic, digest, read_json, write_json
from evenband.training.recipes import Recipe

CELLS = "cells"
CELL_FILES = tuple(f"{CELLS}/{'[0-9a-f]' * 24}.{suffix}" for suffix in ("parquet", "json"))


@dataclass(frozen=True)
class Entry:
    """One model on one task, whatever the seed. `point` is its value in a sweep."""

    name: str
    task: str
    point: str | None
    setup: CellSettings
    job: Job
    model: Model
    corpus: Corpus
    trial: Trial | None

    def __str__(self) -> str:
        return f"{self.name} on {self.task}" + (f" at {self.point}" if self.point else "")

    @property
    def is_classical(self) -> bool:
        return self.model.role == "baseline" and self.model.name.lower() in BASELINES

    def fit_key(self, seed: int | None) -> str:
        return self._key(seed, {"audit"}, self.setup.mode, self.setup.labelled)

    def score_file(self, seed: int) -> str:
        setup = self.setup
        is_random = not self.is_classical or setup.labelled < 1 or setup.drop_channels > 0
        key = digest([self.fit_key(seed if is_random else None), float(setup.drop_channels)])
        return f"{CELLS}/{key}.parquet"

    def audit_file(self, seed: int) -> str:
        return f"{CELLS}/{self._key(seed, {'probe', 'finetune'})}.json"

    @cached_property
    def _identity(self) -> str:
        request = self.job.request("benchmark", self.corpus) | {"seed": None, "config": None}
        how = [self.job.runtime.device.type, self.job.runtime.precision]
        return digest([request, how, self.model.name, self.model.identity()])

    def _key(self, seed: int | None, unused: set[str], *more: object) -> str:
        if self.is_classical or isinstance(self.model, ToPretrain | Untrained):
            # What these tables do to such a model, its identity shows.
            unused = unused | {"window", "objective", "training"}
        if self.is_classical:
            unused |= {"encoder", "select", "finetune"}
        config = self.job.config.model_dump(mode="json", exclude=unused)
        return digest([self._identity, config, seed, *more])


class Planner:
    """Opens the data and checks every entry, so that a mistake shows before any training."""

    def __init__(
        self, suite: Suite, tasks: Sequence[NamedTask], job: Job, overrides: Mapping[str, Any]
    ) -> None:
        self.suite, self.tasks, self.job, self.overrides = suite, tasks, job, overrides
        self._corpora: dict[str, Corpus] = {}
        self._trials: dict[Corpus, Trial] = {}
        self._pooled: dict[tuple[Corpus, ...], list[Corpus]] = {}

    def entries(
        self, name: str, point: str | None = None, changes: Mapping[str, Any] | None = None
    ) -> list[Entry]:
        """The model `name` on each task."""
        setups = [
            self.suite.setup(name, task, [self.overrides, changes or {}]) for task in self.tasks
        ]
        with named(f"{self.suite.path}, {name}"):
            corpora = [self._open(t.data, s.task) for t, s in zip(self.tasks, setups, strict=True)]
        entries = []
        for number, (task, setup, corpus) in enumerate(
            zip(self.tasks, setups, corpora, strict=True)
        ):
            with named(f"{self.suite.path}, {name} on {task.name}"):
                runtime = self.job.runtime
                job = Job.make(self.job.seed, str(runtime.device), runtime.precision, setup.config)
                trial, model = self._trial(corpus), self._model(setup.model, job)
                for member in model.members:
                    if isinstance(member, ToPretrain):
                        _check_objective(member.recipe)
                if isinstance(model, ToPretrain):
                    pool, folds = self._pool(number, setups, corpora), trial.folds if trial else []
                    model = OnPool(model.name, model.recipe, pool, setup.pretraining, corpus, folds)
                if trial and not self.suite.allow_overlap and trial.overlap(model):
                    raise EvenbandError(
                        f"{model.name} was pretrained on test {trial.folds[0].unit}s, so its score "
                        "could be inflated. List its recipe instead, or add allow_overlap = true, "
                        "which marks every table."
                    )
            entries.append(Entry(name, task.name, point, setup, job, model, corpus, trial))
        return entries

    def _open(self, data: Any, keys: Mapping[str, Any]) -> Corpus:
        key = repr([data if isinstance(data, str | Path) else id(data), sorted(keys.items())])
        if key not in self._corpora:
            self._corpora[key] = open_corpus(data, **keys)
        return self._corpora[key]

    def _trial(self, corpus: Corpus) -> Trial | None:
        if self.suite.score and corpus not in self._trials:
            self._trials[corpus] = Trial(corpus, self.job)
        return self._trials.get(corpus)

    def _model(self, name: str, job: Job) -> Model:
        """A path, alone or after a prefix such as `random:`, is taken from the suite's folder."""
        if name.lower() == AUTO:
            return Auto.of(job, self._model)
        prefix, colon, last = name.rpartition(":")
        is_path = last not in NAMES and not prefix.startswith("hf")
        if is_path and last and (path := self.suite.locate(last)).exists():
            located, tables = f"{prefix}{colon}{path}", job.config.encoder
            renamed = tables | {located: encoder_table(addressed(tables), name)}
            job = replace(job, config=job.config.model_copy(update={"encoder": renamed}))
            return replace(resolve_model(located, job), name=name)
        return resolve_model(name, job)

    def _pool(self, number: int, setups: Sequence[CellSettings], corpora: Sequence[Corpus]) -> Pool:
        settings = setups[number].pretraining
        served = [number] if settings.data == "own" else range(len(corpora))
        sources: list[Corpus] = []
        for data in [ALL_TASKS] if isinstance(settings.data, str) else settings.data:
            if data == ALL_TASKS:
                sources += [
                    self._open(self.tasks[n].data, setups[n].task | settings.task) for n in served
                ]
            else:
                sources.append(self._open(self.suite.locate(data), settings.task))
        if (key := tuple(dict.fromkeys(sources))) not in self._pooled:
            shards = [shard for corpus in key for shard in corpus.shards]
            joined = as_corpora(shards) if len(key) > 1 else key
            self._pooled[key] = [corpus for corpus in joined if len(corpus.recordings)]
        trials = filter(None, (self._trial(corpora[n]) for n in served))
        return Pool(self._pooled[key], [(trial.corpus, trial.folds) for trial in trials])


class Cells:
    """The cells in a folder. Those that are missing are computed."""

    def __init__(self, folder: Path, seeds: Sequence[int]) -> None:
        self.folder, self.seeds = folder, seeds

    def score(self, entries: Sequence[Entry]) -> None:
        missing = self._missing(entries, Entry.score_file)
        # Cells that differ only in their dropped channels follow each other, and share decoders.
        groups: dict[str, list[tuple[Entry, int]]] = {}
        for entry, seed in missing:
            groups.setdefault(entry.fit_key(seed), []).append((entry, seed))
        numbers = count(1)
        for group in groups.values():
            kept: list[Fitted] | None = [] if len(group) > 1 else None
            for entry, seed in group:
                say(f"Cell {next(numbers)} of {len(missing)}: {entry}, seed {seed}")
                assert entry.trial is not None
                trial = entry.trial.under(entry.setup, replace(entry.job, seed=seed), kept)
                with named(entry), atomic(self.folder / entry.score_file(seed)) as temporary:
                    trial.predictions(entry.model, seed).to_parquet(temporary)

    def audit(self, entries: Sequence[Entry]) -> None:
        missing = self._missing(entries, Entry.audit_file)
        for number, (entry, seed) in enumerate(missing, 1):
            say(f"Audit {number} of {len(missing)}: {entry}, seed {seed}")
            with named(entry):
                auditing = Auditing(entry.corpus, replace(entry.job, seed=seed))
                write_json(self.folder / entry.audit_file(seed), auditing.entries(entry.model))

    def predictions(self, entry: Entry) -> list[pd.DataFrame]:
        files = {seed: self.folder / entry.score_file(seed) for seed in self.seeds}
        return [pd.read_parquet(file).assign(seed=seed) for seed, file in files.items()]

    def audits(self, entry: Entry) -> list[dict[str, Any]]:
        """One for each seed, and for each layer or checkpoint that `[select]` asks for."""
        return [
            found
            | {"name": entry.name + found["name"].removeprefix(entry.model.name)}
            | {"model": entry.name, "task": entry.task}
            for seed in self.seeds
            for found in read_json(self.folder / entry.audit_file(seed))
        ]

    def _missing(
        self, entries: Sequence[Entry], file_of: Callable[[Entry, int], str]
    ) -> list[tuple[Entry, int]]:
        cells: dict[str, tuple[Entry, int]] = {}
        for seed, entry in product(self.seeds, entries):
            cells.setdefault(file_of(entry, seed), (entry, seed))
        missing = [cell for file, cell in cells.items() if not (self.folder / file).exists()]
        if len(missing) < len(cells):
            say(f"{len(cells) - len(missing):,} of {len(cells):,} cells are done already.")
        return missing


def _check_objective(recipe: Recipe) -> None:
    """A recipe would check this table only when its turn to be trained came."""
    settings = dict(recipe.objective)
    if objective := OBJECTIVES.get(settings.pop("kind", None)):
        validated(objective.settings_type, settings, "[objective]")


@contextmanager
def named(what: object) -> Iterator[None]:
    """Say which of a suite's many parts a mistake is in."""
    try:
        yield
    except EvenbandError as error:
        raise EvenbandError(f"{what}: {error}") from None
