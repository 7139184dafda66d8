"""The kinds of model that a command can be given, and how each yields an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock

from evenband.api.encoder_table import encoder_table
from evenband.api.job import Job
from evenband.data.corpus import Corpus
from evenband.data.provenance import outside_test
from evenband.data.splits import Fold
from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError
from evenband.evaluation.fitting import Candidate
from evenband.models.channels import ten_five, union
from evenband.models.checkpoint import CONFIG, Checkpoint
from evenband.models.encoder import Encoder
from evenband.models.registry import build_encoder
from evenband.models.wrapped import Wrapped
from evenband.progress import say
from evenband.storage import cache_folder, digest
from evenband.training.pretraining import Pretraining, fitted_window
from evenband.training.recipes import Recipe
from evenband.training.resume import STATE
from evenband.training.runtime import CPU
from evenband.version import __version__


@dataclass(frozen=True)
class Context:
    """The data that a model is wanted for, and the fold whose test group it must not see."""

    job: Job
    corpus: Corpus | None = None
    fold: Fold | None = None
    title: str = ""

    @property
    def channels(self) -> Montage | None:
        return union(self.corpus.montages) if self.corpus else None

    def adapted(self, encoder: Encoder, name: str) -> Encoder:
        """The model `name`'s encoder, as the data's process and `[encoder]` would have it used."""
        process = self.corpus.task.process if self.corpus else None
        return encoder.for_task(process, encoder_table(self.job.config.encoder, encoder.kind, name))


@dataclass(frozen=True)
class Model(ABC):
    name: str

    @abstractmethod
    def encoder(self, context: Context) -> Encoder: ...

    @property
    def depends_on_fold(self) -> bool:
        return False

    @property
    def trained_on(self) -> Sequence[Mapping[str, Any]]:
        return []

    @property
    def role(self) -> str:
        """`encoder`, `stack`, `calibrated`, or the kind of control: `twin` or `baseline`."""
        return "encoder"

    @property
    def members(self) -> "Sequence[Model]":
        """The models that it is made of."""
        return [self]

    @property
    def paths(self) -> list[Path]:
        """The files of evenband's own that it is read from."""
        return []

    def twin(self) -> "Model | None":
        """The same network before any training."""
        return None

    def identity(self) -> Any:
        """What makes it this model, beside the job's configuration."""
        return self.name

    def for_windows(self, windows: Windows) -> Self:
        """This model once it has met the data. Ask for its identity only after that."""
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


def members_of(models: Sequence[Model]) -> list[Model]:
    return [member for model in models for member in model.members]


def inputs(corpus: Corpus, models: Sequence[Model]) -> list[Path]:
    return [*corpus.paths, *(path for member in members_of(models) for path in member.paths)]


def identities(models: Sequence[Model]) -> str:
    return digest([[model.name, model.identity()] for model in models])


@dataclass(frozen=True)
class Described(Model):
    """Built afresh from an encoder's description."""

    description: Mapping[str, Any]
    kind_of_control: str
    seed: int | None = None

    @property
    def role(self) -> str:
        return self.kind_of_control

    def identity(self) -> Any:
        return [self.description, self.seed]

    def encoder(self, context: Context) -> Encoder:
        with CPU.seeded(context.job.seed if self.seed is None else self.seed):
            return build_encoder(self.description, self.name).eval()


@dataclass(frozen=True)
class Twin(Model):
    """The network of `trained`, set up for the task as that is, but before any training."""

    trained: Model
    seed: int | None = None

    @property
    def role(self) -> str:
        return "twin"

    @property
    def paths(self) -> list[Path]:
        return self.trained.paths

    def identity(self) -> Any:
        return [self.trained.identity(), self.seed]

    def encoder(self, context: Context) -> Encoder:
        description = self.trained.encoder(context).description()
        return Described(self.name, description, "twin", self.seed).encoder(context)


@dataclass(frozen=True)
class Stored(Model):
    checkpoint: Checkpoint

    @property
    def trained_on(self) -> Sequence[Mapping[str, Any]]:
        return self.checkpoint.config["trained_on"]

    @property
    def paths(self) -> list[Path]:
        return [self.checkpoint.folder / CONFIG]

    def identity(self) -> Any:
        return self.checkpoint.digest()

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

    def twin(self) -> Model:
        return Twin(f"random:{self.name}", self, self.checkpoint.config["seed"])


@dataclass(frozen=True)
class Untrained(Model):
    recipe: Recipe

    @property
    def role(self) -> str:
        return "twin"

    def identity(self) -> Any:
        return [self.recipe.window, self.recipe.encoder]

    def encoder(self, context: Context) -> Encoder:
        corpus = context.corpus
        recipe = fitted_window(self.recipe, [corpus]) if corpus else self.recipe
        encoder = recipe.build_encoder(context.channels or ten_five(), context.job.seed)
        return context.adapted(encoder.eval(), self.recipe.name)


@dataclass(frozen=True)
class ToPretrain(Model):
    """A recipe. It is pretrained on the data at hand, less the test group, and cached."""

    recipe: Recipe

    @property
    def depends_on_fold(self) -> bool:
        return True

    def identity(self) -> Any:
        return self.recipe.identity()

    def twin(self) -> Model:
        return Untrained(f"random:{self.name}", self.recipe)

    def encoder(self, context: Context) -> Encoder:
        return self.pretrained(context).encoder(context)

    def versions(self, context: Context) -> list[Candidate]:
        return self.pretrained(context).versions(context)

    def sources(self, corpus: Corpus, context: Context) -> tuple[list[Corpus], list[np.ndarray]]:
        """The corpora to pretrain on, and which recordings of each."""
        everything = np.ones(len(corpus.recordings), bool)
        return [corpus], [outside_test(corpus, context.fold) if context.fold else everything]

    def pretrained(self, context: Context) -> Stored:
        job, corpus = context.job, context.corpus
        if corpus is None:
            raise EvenbandError(
                f"{self.name} is a recipe, and no weights ship with it. Run `evenband pretrain "
                f"DATA --model {self.name} --out DIR` and give DIR, or use random:{self.name}."
            )
        corpora, allowed = self.sources(corpus, context)
        recipe = fitted_window(self.recipe, corpora)
        run = Pretraining(recipe, corpora, allowed, job.runtime, job.seed)
        save_every = -(-run.n_steps // 5) if job.config.select.checkpoints else None
        data = [
            [each.fingerprint, each.task.process, np.flatnonzero(mask).tolist()]
            for each, mask in zip(corpora, allowed, strict=True)
        ]
        how = [job.seed, job.runtime.device.type, job.runtime.precision, save_every, __version__]
        folder = cache_folder() / "pretrained" / digest([recipe.identity(), data, how])
        folder.mkdir(parents=True, exist_ok=True)
        processes = job.runtime.processes
        with FileLock(folder / ".lock") if processes.is_leader else nullcontext():
            checkpoint = run.run(folder, f"Pretraining {self.name}{context.title}", save_every)
            processes.lead(lambda: (folder / STATE).unlink(missing_ok=True))
        return Stored(self.name, checkpoint)


@dataclass(frozen=True)
class Calibrated(Model):
    """`plain`, probed on features from which each person's own mean is taken."""

    plain: Model

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(f"{model.name} (calibrated)", model)

    @property
    def role(self) -> str:
        return "calibrated"

    @property
    def depends_on_fold(self) -> bool:
        return self.plain.depends_on_fold

    @property
    def trained_on(self) -> Sequence[Mapping[str, Any]]:
        return self.plain.trained_on

    def identity(self) -> Any:
        return self.plain.identity()

    def for_windows(self, windows: Windows) -> Self:
        return replace(self, plain=self.plain.for_windows(windows))

    def encoder(self, context: Context) -> Encoder:
        return self.plain.encoder(context)

    def candidates(self, context: Context) -> list[Candidate]:
        return self.plain.candidates(context)


@dataclass(frozen=True)
class Given(Model):
    """An encoder that a Python caller has built."""

    instance: Encoder

    def for_windows(self, windows: Windows) -> Self:
        if isinstance(self.instance, Wrapped):
            return replace(self, instance=self.instance.for_windows(windows))
        return self

    def identity(self) -> Any:
        if isinstance(self.instance, Wrapped):
            return self.instance.identity()
        return [
            self.name,
            [float(value.double().sum()) for value in self.instance.state_dict().values()],
        ]

    @property
    def trained_on(self) -> Sequence[Mapping[str, Any]]:
        return self.instance.trained_on

    def encoder(self, context: Context) -> Encoder:
        return context.adapted(self.instance, self.name)
