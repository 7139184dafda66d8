"""A suite as cells: one model on one task with one seed, each computed once and kept."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, count, product
from pathlib import Path
from typing import Any

import numpy as np

from evenband.data.corpus import Corpus
from evenband.data.opening import DataLike, as_corpora, open_corpus
from evenband.decoding.features import FeatureStore
from evenband.decoding.learners.learner import Fitted
from evenband.errors import EvenbandError
from evenband.evaluation.cross_validation import PARQUET, Predictions, fit_fold, predict_folds
from evenband.experiment.auditing import ENTRIES, Auditing
from evenband.experiment.encoder_table import addressed, encoder_table
from evenband.experiment.job import Job
from evenband.experiment.models import AUTO, Model, OnEncoder
from evenband.experiment.own_code import file_of
from evenband.experiment.resolving import known_names, resolve_auto, resolve_model
from evenband.experiment.sources import FeatureSet, ToPretrain, Untrained
from evenband.experiment.study import Study
from evenband.progress import say
from evenband.settings import KeyValues
from evenband.storage import digest
from evenband.storage.folder import Codec, OutputFolder
from evenband.suites.conditions import cost, fewer_labels, without_channels
from evenband.suites.pooling import OnPool, Pool
from evenband.suites.suite import ALL_TASKS, CellSettings, NamedTask, Suite

CELLS = "cells"


@dataclass(frozen=True)
class Entry:
    """One model on one task, whatever the seed. `point` is its value in a sweep."""

    name: str
    task: str
    point: str | None
    settings: CellSettings
    job: Job
    model: Model
    corpus: Corpus
    study: Study | None

    def __str__(self) -> str:
        return f"{self.name} on {self.task}" + (f" at {self.point}" if self.point else "")

    def fit_key(self, seed: int | None) -> str:
        return self._key(seed, {"audit"}, self.settings.labelled)

    def score_key(self, seed: int) -> str:
        settings = self.settings
        is_random = not self._is(FeatureSet) or settings.labelled < 1 or settings.drop_channels > 0
        return digest([self.fit_key(seed if is_random else None), float(settings.drop_channels)])

    def audit_key(self, seed: int) -> str:
        return self._key(seed, {"probe", "finetune"})

    def _is(self, kind: Any) -> bool:
        return isinstance(self.model, OnEncoder) and isinstance(self.model.source, kind)

    @cached_property
    def _identity(self) -> str:
        request = self.job.request("benchmark", self.corpus) | {"seed": None, "config": None}
        return digest(
            [request, self.job.runtime.device.type, self.model.name, self.model.identity()]
        )

    def _key(self, seed: int | None, unused: set[str], *more: object) -> str:
        if self._is(FeatureSet | ToPretrain | Untrained):
            # What these tables do to such a model, its identity shows.
            unused = unused | {"window", "objective", "training"}
        if self._is(FeatureSet):
            unused |= {"encoder", "select", "finetune"}
        config = self.job.config.model_dump(mode="json", exclude=unused)
        return digest([self._identity, config, seed, *more])


class Planner:
    """Opens the data and checks every entry, so that a mistake shows before any training."""

    def __init__(
        self, suite: Suite, tasks: Sequence[NamedTask], job: Job, overrides: KeyValues
    ) -> None:
        self.suite, self.tasks, self.job, self.overrides = suite, tasks, job, overrides
        self._corpora: dict[str, Corpus] = {}
        self._studies: dict[Corpus, Study] = {}
        self._pooled: dict[tuple[Corpus, ...], list[Corpus]] = {}

    def entries(
        self, name: str, point: str | None = None, changes: KeyValues | None = None
    ) -> list[Entry]:
        """The model `name` on each task."""
        each_task = [
            self.suite.cell_settings(name, task, [self.overrides, changes or {}])
            for task in self.tasks
        ]
        with named(f"{self.suite.path}, {name}"):
            corpora = [
                self._open(t.data, s.task) for t, s in zip(self.tasks, each_task, strict=True)
            ]
        entries = []
        for number, (task, settings, corpus) in enumerate(
            zip(self.tasks, each_task, corpora, strict=True)
        ):
            with named(f"{self.suite.path}, {name} on {task.name}"):
                how = (self.job.seed, str(self.job.runtime.device), self.job.runtime.precision)
                job = Job.make(*how, settings.config, settings.mode)
                study, model = self._study(corpus), self._model(settings.model, job)
                if isinstance(model, OnEncoder) and isinstance(source := model.source, ToPretrain):
                    pool, folds = (
                        self._pool(number, each_task, corpora),
                        study.folds if study else [],
                    )
                    pooled = OnPool(
                        source.name, source.recipe, pool, settings.pretraining, corpus, folds
                    )
                    model = replace(model, origin=pooled)
                if study:
                    model = study.met(model, job)
                    if not self.suite.allow_overlap:
                        study.refuse_overlap([model], "allow_overlap = true")
            entries.append(Entry(name, task.name, point, settings, job, model, corpus, study))
        return entries

    def _open(self, data: DataLike, keys: KeyValues) -> Corpus:
        key = repr([data if isinstance(data, str | Path) else id(data), sorted(keys.items())])
        if key not in self._corpora:
            self._corpora[key] = open_corpus(data, **keys)
        return self._corpora[key]

    def _study(self, corpus: Corpus) -> Study | None:
        if self.suite.score and corpus not in self._studies:
            self._studies[corpus] = Study(corpus, self.job)
        return self._studies.get(corpus)

    def _model(self, name: str, job: Job) -> Model:
        """A path, alone or after a prefix such as `random:`, is taken from the suite's folder."""
        if name.lower() == AUTO:
            return resolve_auto(job, self._model)
        if file := file_of(name):
            return resolve_model(f"{self.suite.locate(str(file))}:{name.rpartition(':')[2]}", job)
        prefix, colon, last = name.rpartition(":")
        is_path = last not in known_names() and not prefix.startswith("hf")
        if is_path and last and (path := self.suite.locate(last)).exists():
            located, tables = f"{prefix}{colon}{path}", job.config.encoder
            renamed = {**tables, located: encoder_table(addressed(tables), name)}
            job = replace(job, config=job.config.model_copy(update={"encoder": renamed}))
            return replace(resolve_model(located, job), name=name)
        return resolve_model(name, job)

    def _pool(
        self, number: int, each_task: Sequence[CellSettings], corpora: Sequence[Corpus]
    ) -> Pool:
        settings = each_task[number].pretraining
        served = [number] if settings.data == "own" else range(len(corpora))
        sources: list[Corpus] = []
        for data in [ALL_TASKS] if isinstance(settings.data, str) else settings.data:
            if data == ALL_TASKS:
                sources += [
                    self._open(self.tasks[n].data, each_task[n].task | settings.task)
                    for n in served
                ]
            else:
                sources.append(self._open(self.suite.locate(data), settings.task))
        if (key := tuple(dict.fromkeys(sources))) not in self._pooled:
            shards = [shard for corpus in key for shard in corpus.shards]
            joined = as_corpora(shards) if len(key) > 1 else key
            self._pooled[key] = [corpus for corpus in joined if len(corpus.recordings)]
        studies = filter(None, (self._study(corpora[n]) for n in served))
        return Pool(self._pooled[key], [(study.corpus, study.folds) for study in studies])


class Cells:
    """The cells in a folder. Those that are missing are computed."""

    def __init__(self, output: OutputFolder, seeds: Sequence[int]) -> None:
        self.output, self.seeds = output, seeds

    def score(self, entries: Sequence[Entry]) -> None:
        missing = self._missing(entries, Entry.score_key, PARQUET)
        # Cells that differ only in their dropped channels follow each other, and share decoders.
        groups: dict[str, list[tuple[Entry, int]]] = {}
        for entry, seed in missing:
            groups.setdefault(entry.fit_key(seed), []).append((entry, seed))
        numbers = count(1)
        for group in groups.values():
            kept: list[Fitted] | None = [] if len(group) > 1 else None
            for entry, seed in group:
                say(f"Cell {next(numbers)} of {len(missing)}: {entry}, seed {seed}")
                with named(entry):
                    self.output.memo(
                        entry.score_key(seed), partial(_scored, entry, seed, kept), PARQUET
                    )

    def audit(self, entries: Sequence[Entry]) -> None:
        missing = self._missing(entries, Entry.audit_key, ENTRIES)
        for number, (entry, seed) in enumerate(missing, 1):
            say(f"Audit {number} of {len(missing)}: {entry}, seed {seed}")
            with named(entry):
                auditing = Auditing(entry.corpus, replace(entry.job, seed=seed))
                self.output.memo(
                    entry.audit_key(seed), partial(auditing.entries, entry.model), ENTRIES
                )

    def files(self, entry: Entry) -> list[str]:
        return [self.output.memo_name(entry.score_key(seed), PARQUET) for seed in self.seeds]

    def predictions(self, entry: Entry) -> list[Predictions]:
        runs = (PARQUET.read(self.output.path / name) for name in self.files(entry))
        return [
            Predictions(table.assign(seed=seed), notes)
            for seed, (table, notes) in zip(self.seeds, runs, strict=True)
        ]

    def audits(self, entry: Entry) -> list[dict[str, Any]]:
        """One for each seed, and for each layer or checkpoint that `[select]` asks for."""
        return [
            found.content()
            | {"name": found.model_copy(update={"model": entry.name}).name_without()}
            | {"model": entry.name, "task": entry.task}
            for seed in self.seeds
            for found in self.output.recall(entry.audit_key(seed), ENTRIES) or ()
        ]

    def _missing(
        self, entries: Sequence[Entry], key_of: Callable[[Entry, int], str], codec: Codec[Any]
    ) -> list[tuple[Entry, int]]:
        cells: dict[str, tuple[Entry, int]] = {}
        for seed, entry in product(self.seeds, entries):
            cells.setdefault(key_of(entry, seed), (entry, seed))
        missing = [cell for key, cell in cells.items() if self.output.recall(key, codec) is None]
        if len(missing) < len(cells):
            say(f"{len(cells) - len(missing):,} of {len(cells):,} cells are done already.")
        return missing


def _scored(entry: Entry, seed: int, kept: list[Fitted] | None) -> Predictions:
    """Cells that are given one list as `kept` test the decoders that the first one fits."""
    study, settings = entry.study, entry.settings
    assert study is not None
    table, folds, store = study.windows.table, study.folds, study.store
    if settings.labelled < 1:
        folds = [fewer_labels(fold, table, settings.labelled, seed) for fold in folds]
    learner_for = study.learner_for(entry.model, replace(entry.job, seed=seed), folds)
    fits: Iterator[Fitted] = (
        fit_fold(learner_for(fold), study.store, fold, seed) for fold in folds
    )
    if kept is not None:
        kept += [] if kept else fits
        fits = iter(kept)
    if settings.drop_channels:
        fewer = without_channels(study.windows, settings.drop_channels, seed)
        store = FeatureStore(fewer, store.task, store.runtime, store.top)
    first = next(fits)
    predictions, notes = predict_folds(chain([first], fits), store, folds)
    notes.parameters, notes.flops = cost(first.decoder.embedder, study.windows)
    sizes = [len(fold.rows(table, "train")) + len(fold.rows(table, "validation")) for fold in folds]
    notes.n_labelled = float(np.mean(sizes))
    return Predictions(predictions.assign(model=entry.model.name, seed=seed), notes)


@contextmanager
def named(what: object) -> Iterator[None]:
    """Say which of a suite's many parts a mistake is in."""
    try:
        yield
    except EvenbandError as error:
        raise EvenbandError(f"{what}: {error}") from None
