"""Models from braindecode: `braindecode:CLASS[:WEIGHTS]`, or an instance of such a class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evenband.errors import EvenbandError
from evenband.experiment.encoder_table import encoder_table
from evenband.experiment.job import Job
from evenband.experiment.sources import Context, EncoderSource
from evenband.models.outside import ADAPTERS
from evenband.models.outside.adapter import Adapter
from evenband.models.outside.library import braindecode
from evenband.models.outside.weights import Weights, read_weights
from evenband.progress import say_once
from evenband.results.scores import Role
from evenband.storage import digest
from evenband.training.runtime import CPU

CLASSES = {adapter.class_name().lower(): adapter for adapter in ADAPTERS}

_UNTRAINED = "It starts untrained, from random weights, and says nothing of the published model."
_UNCHECKED = (
    "Warning: the published {name} was pretrained on {datasets}. evenband cannot recognise those "
    "recordings, so overlap with this data was not checked. If this data is among them, the model "
    "has already seen the test people, and its score may be too high."
)


@dataclass(frozen=True)
class Braindecode(EncoderSource):
    adapter: type[Adapter]
    settings: Any
    weights: Weights | None = None
    weights_digest: str | None = None

    @property
    def supervised(self) -> bool:
        return self.adapter.supervised

    @property
    def is_recorded(self) -> bool:
        return self.role != "encoder"

    @property
    def role(self) -> Role:
        if self.adapter.supervised:
            return "baseline"
        return "encoder" if self.weights else "twin"

    def identity(self) -> Any:
        settings = self.settings.model_dump(mode="json")
        if isinstance(settings.get("positions"), dict):  # hundreds of rows
            settings["positions"] = digest(settings["positions"])
        return [self.adapter.kind, settings, self.weights_digest]

    def twin(self) -> EncoderSource | None:
        return (
            Braindecode(f"random:{self.name}", self.adapter, self.settings)
            if self.weights
            else None
        )

    def encoder(self, context: Context) -> Adapter:
        with CPU.seeded(context.job.seed):
            encoder = self.adapter(self.settings)
        if self.weights:
            encoder.load(self.weights).origin = [_warning(self.adapter)]
        elif not encoder.supervised:
            encoder.origin = [_UNTRAINED]
        return encoder.eval()


@dataclass(frozen=True, kw_only=True)
class Published(Braindecode):
    """The authors' weights, fetched at first use, so that `random:` needs no download."""

    job: Job

    @property
    def role(self) -> Role:
        return "encoder"

    def identity(self) -> Any:
        return self._downloaded.identity()

    def twin(self) -> EncoderSource:
        return Braindecode(f"random:{self.name}", self.adapter, self.settings)

    def encoder(self, context: Context) -> Adapter:
        return self._downloaded.encoder(context)

    @cached_property
    def _downloaded(self) -> Braindecode:
        try:
            weights = read_weights(self.adapter.published)
        except EvenbandError as error:
            raise EvenbandError(
                f"{error} Weights on this computer are given as {self.name}:FOLDER, and the "
                f"untrained network is random:{self.name}."
            ) from error
        return _source(self.name, self.adapter, weights, self.job)


def named(name: str, adapter: type[Adapter], source: str | None, job: Job) -> Braindecode:
    """`source` is the WEIGHTS part of `name`."""
    braindecode()  # a missing extra is the first thing to mend
    if source is not None and adapter.supervised:
        raise EvenbandError(
            f"{adapter.kind} is trained from scratch in each fold, so it takes no weights. Remove "
            f"`:{source}`, or give a trained network to evenband.Wrapped."
        )
    if source is None and adapter.published:
        return Published(name, adapter, _settings(name, adapter, None, job), job=job)
    return _source(name, adapter, None if source is None else read_weights(source), job)


def of_instance(network: Any, job: Job) -> Braindecode | None:
    """None unless `network` is one of braindecode's foundation models."""
    name = type(network).__name__
    adapter = CLASSES.get(name.lower())
    if not adapter or adapter.supervised or not type(network).__module__.startswith("braindecode."):
        return None
    config = network.get_config()
    return _source(name, adapter, Weights(name, network.state_dict(), config), job)


def _source(name: str, adapter: type[Adapter], weights: Weights | None, job: Job) -> Braindecode:
    if weights:
        say_once(_warning(adapter))
    model = Braindecode(name, adapter, _settings(name, adapter, weights, job), weights)
    model.encoder(Context(job))  # so that weights that do not fit are refused before any work
    return replace(model, weights_digest=weights.digest()) if weights else model


def _settings(name: str, adapter: type[Adapter], weights: Weights | None, job: Job) -> Any:
    return adapter.settled(encoder_table(job.config.encoder, adapter.kind, name), weights)


def _warning(adapter: type[Adapter]) -> str:
    return _UNCHECKED.format(
        name=adapter.class_name(), datasets="; ".join(adapter.pretraining_data)
    )
