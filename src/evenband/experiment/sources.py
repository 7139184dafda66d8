"""Where an encoder's weights come from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from filelock import FileLock

from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.provenance import doubtful, outside_test, overlap
from evenband.data.splits import Fold
from evenband.data.vocabulary import TaskInWords
from evenband.data.windows import Windows
from evenband.errors import EvenbandError
from evenband.experiment.encoder_table import encoder_table
from evenband.experiment.job import Job
from evenband.models.channels import ten_five, union
from evenband.models.checkpoint import CONFIG, Checkpoint
from evenband.models.encoder import Encoder
from evenband.models.registry import build_encoder
from evenband.models.shipped import BASE, BASE_FOLDER
from evenband.models.wrapped import Wrapped, detached
from evenband.progress import say
from evenband.results.scores import Overlap, Role
from evenband.settings import KeyValues
from evenband.storage import cache_folder, digest
from evenband.training.pretraining import Pretraining, fitted_window
from evenband.training.recipes import Recipe
from evenband.training.resume import STATE
from evenband.training.runtime import CPU
from evenband.version import code_version


@dataclass(frozen=True)
class Context:
    """The data that a model is wanted for, and the fold whose test group it must not see."""

    job: Job
    corpus: Corpus | None = None
    fold: Fold | None = None
    title: str = ""

    def adapted(self, encoder: Encoder, name: str) -> Encoder:
        """The model `name`'s encoder, as the data's process and `[encoder]` would have it used."""
        process = self.corpus.task.process if self.corpus else None
        return encoder.for_task(process, encoder_table(self.job.config.encoder, encoder.kind, name))


class Candidate(NamedTuple):
    """One of the encoders to choose among, and what sets it apart, such as its layer."""

    encoder: Encoder
    traits: Mapping[str, int] = {}


@dataclass(frozen=True)
class EncoderSource(ABC):
    name: str

    @abstractmethod
    def encoder(self, context: Context) -> Encoder: ...

    @abstractmethod
    def identity(self) -> object:
        """What makes it this encoder, beside the job's configuration."""

    @property
    def role(self) -> Role:
        return "encoder"

    @property
    def supervised(self) -> bool:
        return False

    @property
    def depends_on_fold(self) -> bool:
        return False

    @property
    def trained_on(self) -> Sequence[KeyValues]:
        return []

    @property
    def is_recorded(self) -> bool:
        """Whether `trained_on` is all that it was trained on."""
        return True

    @property
    def paths(self) -> list[Path]:
        """The files of evenband's own that it is read from."""
        return []

    def twin(self) -> "EncoderSource | None":
        """The same network before any training."""
        return None

    def for_windows(self, windows: Windows) -> Self:
        """This source once it has met the data. Ask for its identity only after that."""
        return self

    def versions(self, context: Context) -> list[Candidate]:
        return [Candidate(self.encoder(context))]

    def candidates(self, context: Context) -> list[Candidate]:
        """Each checkpoint and layer that the job's `[select]` asks for."""
        layers, candidates = context.job.config.select.layers, []
        for encoder, traits in self.versions(context):
            wanted = range(1, encoder.depth + 1) if layers == "all" else layers
            if wanted and encoder.depth:
                candidates += [
                    Candidate(encoder.at_layer(n), {**traits, "layer": n}) for n in wanted
                ]
            else:
                candidates.append(Candidate(encoder, traits))
        return candidates


def overlap_of(sources: Sequence[EncoderSource], corpus: Corpus, tested: Fold) -> Overlap:
    trained_on = [dataset for source in sources for dataset in source.trained_on]
    if trained_on and overlap(trained_on, corpus, tested):
        return True
    is_doubtful = trained_on and doubtful(trained_on, corpus, tested)
    return "unknown" if is_doubtful or not all(source.is_recorded for source in sources) else False


@dataclass(frozen=True)
class FeatureSet(EncoderSource):
    description: KeyValues

    @property
    def role(self) -> Role:
        return "baseline"

    def identity(self) -> object:
        return self.description

    def encoder(self, context: Context) -> Encoder:
        return build_encoder(self.description, f"[encoder.{self.name}]").eval()


@dataclass(frozen=True)
class Stored(EncoderSource):
    checkpoint: Checkpoint

    @classmethod
    @cache
    def shipped(cls) -> Self:
        return cls(BASE, Checkpoint(BASE_FOLDER))

    @property
    def trained_on(self) -> Sequence[KeyValues]:
        return self.checkpoint.config["trained_on"]

    @property
    def paths(self) -> list[Path]:
        return [self.checkpoint.folder / CONFIG]

    @cached_property
    def _digest(self) -> str:
        earlier = self.checkpoint.snapshots()[:-1]
        return digest([self.checkpoint.digest(), [each.step for each in earlier]])

    def identity(self) -> object:
        return self._digest

    def encoder(self, context: Context) -> Encoder:
        encoder, config = self.checkpoint.encoder(), self.checkpoint.config
        if self.checkpoint.step < config["steps"]:
            say(f"{self.name} is from step {self.checkpoint.step} of {config['steps']}.")
        return context.adapted(encoder, self.name)

    def versions(self, context: Context) -> list[Candidate]:
        if not context.job.config.select.checkpoints:
            return super().versions(context)
        return [
            Candidate(context.adapted(kept.encoder(), self.name), {"step": kept.step})
            for kept in self.checkpoint.snapshots()
        ]

    def twin(self) -> EncoderSource:
        return Untrained(f"random:{self.name}", self)


@dataclass(frozen=True)
class Untrained(EncoderSource):
    """The network of a checkpoint or a recipe, set up for the task but before any training."""

    trained: "Stored | ToPretrain"

    @property
    def role(self) -> Role:
        return "twin"

    @property
    def paths(self) -> list[Path]:
        return self.trained.paths

    def identity(self) -> object:
        if isinstance(self.trained, Stored):
            return self.trained.identity()
        recipe = self.trained.recipe
        return [recipe.window, recipe.encoder, recipe.encoder_class.code]

    def encoder(self, context: Context) -> Encoder:
        if isinstance(self.trained, Stored):
            description = self.trained.encoder(context).description()
            with CPU.seeded(self.trained.checkpoint.config["seed"]):
                return build_encoder(description, self.name).eval()
        corpus, recipe = context.corpus, self.trained.recipe
        recipe = fitted_window(recipe, [corpus]) if corpus else recipe
        channels = union(corpus.montages) if corpus else ten_five()
        tasks: tuple[TaskInWords, ...] = ()
        if recipe.objective_class.uses_labels and corpus and corpus.is_labelled:
            tasks = (TaskInWords.of(corpus.task, labelled_windows(corpus)),)
        encoder = recipe.build_encoder(channels, context.job.seed, tasks=tasks)
        return context.adapted(encoder.eval(), recipe.name)


@dataclass(frozen=True)
class ToPretrain(EncoderSource):
    """A recipe. It is pretrained on the data at hand, less the test group, and cached."""

    recipe: Recipe

    @property
    def depends_on_fold(self) -> bool:
        return True

    def identity(self) -> object:
        return self.recipe.identity()

    def twin(self) -> EncoderSource:
        return Untrained(f"random:{self.name}", self)

    def encoder(self, context: Context) -> Encoder:
        return self.pretrained(context).encoder(context)

    def versions(self, context: Context) -> list[Candidate]:
        return self.pretrained(context).versions(context)

    def data(self, corpus: Corpus, context: Context) -> tuple[list[Corpus], list[np.ndarray]]:
        """The corpora to pretrain on, and which recordings of each."""
        everything = np.ones(len(corpus.recordings), bool)
        return [corpus], [outside_test(corpus, context.fold) if context.fold else everything]

    def pretrained(self, context: Context) -> Stored:
        job, corpus = context.job, context.corpus
        if corpus is None:
            raise EvenbandError(
                f"{self.name} is a recipe, and no weights ship with it. Run `evenband pretrain "
                f"DATA --model {self.name} --out DIR` and give DIR, or use evenband-base or "
                f"random:{self.name}."
            )
        corpora, allowed = self.data(corpus, context)
        recipe = fitted_window(self.recipe, corpora)
        run = Pretraining(recipe, corpora, allowed, job.runtime, job.seed)
        save_every = -(-run.n_steps // 5) if job.config.select.checkpoints else None
        data = [
            [each.fingerprint, each.task.process, np.flatnonzero(mask).tolist()]
            for each, mask in zip(corpora, allowed, strict=True)
        ]
        if recipe.objective_class.uses_labels:
            data.append([job.request("", each)["task"] for each in corpora])
        how = [job.seed, job.runtime.device.type, job.runtime.precision, save_every, code_version()]
        folder = cache_folder() / "pretrained" / digest([recipe.identity(), data, how])
        folder.mkdir(parents=True, exist_ok=True)
        processes = job.runtime.processes
        with FileLock(folder / ".lock") if processes.is_leader else nullcontext():
            checkpoint = run.run(folder, f"Pretraining {self.name}{context.title}", save_every)
            processes.lead(lambda: (folder / STATE).unlink(missing_ok=True))
        return Stored(self.name, checkpoint)


@dataclass(frozen=True)
class Instance(EncoderSource):
    """An encoder that a Python caller has built. Their own is left as it is."""

    instance: Encoder

    def for_windows(self, windows: Windows) -> Self:
        if isinstance(self.instance, Wrapped):
            return replace(self, instance=self.instance.for_windows(windows))
        return self

    def identity(self) -> object:
        return self.instance.identity()

    @property
    def trained_on(self) -> Sequence[KeyValues]:
        return self.instance.trained_on

    @property
    def is_recorded(self) -> bool:
        if isinstance(self.instance, Wrapped):
            return self.instance.is_recorded
        return bool(self.trained_on) or not self.instance.is_trainable

    def encoder(self, context: Context) -> Encoder:
        return context.adapted(detached(self.instance), self.name)
