"""What a row of results is of: the encoders that it needs, and how it learns from labels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Self

from evenband.data.corpus import Corpus
from evenband.data.splits import unit_of
from evenband.data.windows import Windows
from evenband.decoding.learners.gradient import PAPER_PROBES, FineTuning, GradientProbe
from evenband.decoding.learners.learner import BestOf, Centred, Learner
from evenband.decoding.learners.probe import Probe
from evenband.decoding.learners.stack import Stack
from evenband.decoding.learners.zero_shot import ZeroShot
from evenband.errors import EvenbandError
from evenband.experiment.anonymity import without_folders
from evenband.experiment.job import Job, ProbeSettings, SelectSettings
from evenband.experiment.sources import Context, EncoderSource, ToPretrain
from evenband.models.encoder import Encoder
from evenband.models.spectra import n_samples
from evenband.progress import say_once
from evenband.results.scores import Role
from evenband.storage import digest

AUTO = "auto"
LONGEST_TRIAL_SECONDS = 8


@dataclass(frozen=True)
class Model(ABC):
    name: str
    role: Role
    _: KW_ONLY
    twin_of: str | None = None
    is_centred: bool = False

    @abstractmethod
    def _learner(self, context: Context) -> Learner: ...

    @abstractmethod
    def identity(self) -> object:
        """What makes it this model, beside the job's configuration."""

    @property
    def sources(self) -> list[EncoderSource]:
        return []

    @property
    def has_frozen_features(self) -> bool:
        return not any(source.supervised for source in self.sources)

    @property
    def source(self) -> EncoderSource:
        """For a command that takes an encoder."""
        raise EvenbandError(
            f"`{self.name}` is chosen with labels, so only `evaluate` and `fit` take it. Give "
            "encoders such as evenband-tiny by their own names, or the folder of a decoder."
        )

    def learner(self, context: Context) -> Learner:
        assert context.corpus is not None
        learner = self._learner(context)
        if context.corpus.task.target == "number" and learner.needs_classes:
            raise EvenbandError(
                f"{self.name} tells classes apart, and the label is a number. Give another model, "
                'or set target = "classes".'
            )
        return Centred(learner, unit_of(context.corpus.task)) if self.is_centred else learner

    def twin(self) -> "Model | None":
        return None

    def centred(self) -> Self:
        name = f"{self.name} (calibrated)"
        return replace(self, name=name, role="calibrated", is_centred=True)

    def for_windows(self, windows: Windows) -> Self:
        """This model once it has met the data. Ask for its identity only after that."""
        return self


@dataclass(frozen=True)
class OnEncoder(Model):
    """Probed or fine-tuned, as the job's mode says."""

    origin: EncoderSource

    @classmethod
    def of(cls, source: EncoderSource) -> Self:
        return cls(source.name, source.role, source)

    @property
    def source(self) -> EncoderSource:
        return self.origin

    @property
    def sources(self) -> list[EncoderSource]:
        return [self.origin]

    def identity(self) -> object:
        return self.origin.identity()

    def twin(self) -> Model | None:
        if (twin := self.origin.twin()) is None:
            return None
        return OnEncoder(f"random:{self.name}", "twin", twin, twin_of=self.name)

    def for_windows(self, windows: Windows) -> Self:
        return replace(self, origin=self.origin.for_windows(windows))

    def _learner(self, context: Context) -> Learner:
        job, candidates = context.job, self.origin.candidates(context)
        if job.mode == "zero-shot" and self.role != "baseline":
            assert context.corpus is not None
            return ZeroShot(self.origin.encoder(context), context.corpus.task)
        learners = [(_learner_of(encoder, job), traits) for encoder, traits in candidates]
        return BestOf(learners) if any(traits for _, traits in learners) else learners[0][0]


@dataclass(frozen=True)
class Auto(Model):
    """A stack of its members' ridge probes, weighted on training subjects alone."""

    members: Sequence[Model]

    @property
    def sources(self) -> list[EncoderSource]:
        return [source for member in self.members for source in member.sources]

    def identity(self) -> object:
        return [member.identity() for member in self.members]

    def with_base(self, base: EncoderSource, job: Job) -> Self:
        """Also with what evenband-base says of its own tasks: a few features, for a few people."""
        encoder = base.encoder(Context(job)).for_task(None, {"answers_only": True})
        member = Method(
            base.name, "encoder", Probe(encoder, ["mean"]), str(base.identity()), [base]
        )
        return replace(self, members=[*self.members, member])

    def _learner(self, context: Context) -> Learner:
        corpus, job = context.corpus, context.job
        assert corpus is not None
        if job.config.probe.kind != "ridge" or job.config.select != SelectSettings():
            say_once("`auto` stacks ridge probes, so --probe and [select] do not apply to it.")
        plain = {
            "select": SelectSettings(),
            "probe": ProbeSettings(poolings=job.config.probe.poolings),
        }
        job = replace(job, mode="probe", config=job.config.model_copy(update=plain))
        inner = replace(context, job=job)
        learners = {each.name: _trainable_on(corpus, each)._learner(inner) for each in self.members}
        suited = {
            name: each
            for name, each in learners.items()
            if has_trials(corpus) or not each.needs_events
        }
        return Stack(suited or learners)


@dataclass(frozen=True)
class Method(Model):
    """A learner that brings its own features: one of the registry's, or a user's."""

    method: Learner
    code: str | None
    """What stands for its code; None if nothing does."""
    given: Sequence[EncoderSource] = ()
    """The checkpoints inside a user's estimator."""

    @property
    def sources(self) -> list[EncoderSource]:
        return list(self.given)

    @property
    def has_frozen_features(self) -> bool:
        return self.role != "method"

    def identity(self) -> object:
        return self.code

    def _learner(self, context: Context) -> Learner:
        return self.method


def has_trials(corpus: Corpus) -> bool:
    """Whether its windows may hold an evoked response. Of an array, only their length is known."""
    is_tiled = corpus.is_labelled and not corpus.task.uses_events
    return not is_tiled and corpus.task.window <= LONGEST_TRIAL_SECONDS


def event_offset(corpus: Corpus) -> float | None:
    """The seconds from its event to each window, where windows are trials."""
    return corpus.task.offset if corpus.task.is_timed and has_trials(corpus) else None


def anonymised(model: Model) -> Model:
    """Under a name that holds no folder."""
    if isinstance(model, Auto):
        return replace(model, members=[anonymised(member) for member in model.members])
    return replace(model, name=without_folders(model.name))


def inputs(corpus: Corpus, models: Sequence[Model]) -> list[Path]:
    paths = (path for model in models for source in model.sources for path in source.paths)
    return [*corpus.paths, *paths]


def identities(models: Sequence[Model]) -> str:
    return digest([[model.name, model.identity()] for model in models])


def _learner_of(encoder: Encoder, job: Job) -> Learner:
    """Classical features have nothing to tune, and the papers' probes would only weaken them."""
    if encoder.supervised or (encoder.is_trainable and job.mode != "probe"):
        return FineTuning(encoder, job.config.finetune, job.mode)
    if encoder.is_trainable and (paper := PAPER_PROBES.get(job.config.probe.kind)):
        return GradientProbe(encoder, paper)
    return Probe(encoder, job.config.probe.poolings)


def _trainable_on(corpus: Corpus, member: Model) -> Model:
    segments = corpus.clean_segments()
    length = (segments["stop"] - segments["start"]).median()
    for source in member.sources:
        if isinstance(source, ToPretrain) and length < n_samples(source.recipe.patch):
            say_once(
                f"The epochs are shorter than a patch of {member.name}, so it is used untrained."
            )
            return OnEncoder.of(source.twin())
    return member
