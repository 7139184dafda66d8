"""`auto`: a stack of encoders and classical features, weighted on training subjects alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from evenband.api.job import Job, SelectSettings
from evenband.api.model_kinds import Context, Model, ToPretrain
from evenband.api.outside import is_supervised
from evenband.data.corpus import Corpus
from evenband.errors import EvenbandError
from evenband.evaluation.fitting import Candidate
from evenband.models.encoder import Encoder
from evenband.models.joined import Joined
from evenband.models.spectra import n_samples
from evenband.progress import say_once

AUTO = "auto"


@dataclass(frozen=True)
class Auto(Model):
    models: Sequence[Model]

    @classmethod
    def of(cls, job: Job, resolve: Callable[[str, Job], Model]) -> Self:
        models = []
        for name in job.config.auto.models:
            if name.lower() == AUTO or is_supervised(model := resolve(name, job)):
                raise EvenbandError(
                    f"`auto` stacks frozen features, and {name} has none. Remove it from [auto]."
                )
            models.append(model)
        return cls(AUTO, models)

    @property
    def members(self) -> Sequence[Model]:
        return self.models

    @property
    def role(self) -> str:
        return "stack"

    @property
    def depends_on_fold(self) -> bool:
        return any(member.depends_on_fold for member in self.members)

    @property
    def trained_on(self) -> Sequence[Mapping[str, Any]]:
        return [dataset for member in self.members for dataset in member.trained_on]

    def identity(self) -> Any:
        return [member.identity() for member in self.members]

    def encoder(self, context: Context) -> Encoder:
        raise EvenbandError(
            "`auto` is chosen with labels, so only `evaluate` and `fit` take it. Give an encoder "
            "such as evenband-tiny, or the folder of a decoder that `fit` made."
        )

    def candidates(self, context: Context) -> list[Candidate]:
        corpus, config = context.corpus, context.job.config
        if config.probe.kind != "ridge" or config.select != SelectSettings():
            say_once("`auto` stacks ridge probes, so --probe and [select] do not apply to it.")
        assert corpus is not None
        # Windows that tile a recording have no evoked response. Of an array, nothing is known.
        is_tiled = corpus.is_labelled and not corpus.task.uses_events
        members = [m for m in self.members if not (is_tiled and m.name == "xdawn")] or self.members
        encoders = [(m.name, _trainable_on(corpus, m).encoder(context), ()) for m in members]
        return [Candidate(Joined.of(encoders))]


def _trainable_on(corpus: Corpus, member: Model) -> Model:
    if not isinstance(member, ToPretrain):
        return member
    segments = corpus.clean_segments()
    if (segments["stop"] - segments["start"]).median() >= n_samples(member.recipe.patch):
        return member
    say_once(f"The epochs are shorter than a patch of {member.name}, so it is used untrained.")
    return member.twin()
