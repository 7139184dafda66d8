"""Models from braindecode: `braindecode:CLASS[:WEIGHTS]`, or an instance of such a class."""

from dataclasses import dataclass, replace
from typing import Any

from evenband.errors import EvenbandError
from evenband.experiment.encoder_table import encoder_table
from evenband.experiment.job import Job
from evenband.experiment.sources import Context, EncoderSource
from evenband.models.outside import ADAPTERS
from evenband.models.outside.adapter import Adapter
from evenband.models.outside.library import braindecode
from evenband.models.outside.weights import Weights, read_weights
from evenband.progress import say
from evenband.results.scores import Role
from evenband.storage import digest
from evenband.training.runtime import CPU

CLASSES = {adapter.class_name().lower(): adapter for adapter in ADAPTERS}

_UNTRAINED = "It starts untrained, from random weights, and says nothing of the published model."
_UNCHECKED = "Its pretraining data is not recorded, so overlap with this data was not checked."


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
            encoder.load(self.weights).origin = [_UNCHECKED]
        elif not encoder.supervised:
            encoder.origin = [_UNTRAINED]
        return encoder.eval()


def named(name: str, adapter: type[Adapter], source: str | None, job: Job) -> Braindecode:
    """`source` is the WEIGHTS part of `name`."""
    braindecode()  # a missing extra is the first thing to mend
    if source is not None and adapter.supervised:
        raise EvenbandError(
            f"{adapter.kind} is trained from scratch in each fold, so it takes no weights. Remove "
            f"`:{source}`, or give a trained network to evenband.Wrapped."
        )
    model = _source(name, adapter, None if source is None else read_weights(source), job)
    if model.role == "twin":
        say(f"{name} is untrained: its weights are random. To load some, write {name}:WEIGHTS.")
    return model


def of_instance(network: Any, job: Job) -> Braindecode | None:
    """None unless `network` is one of braindecode's foundation models."""
    name = type(network).__name__
    adapter = CLASSES.get(name.lower())
    if not adapter or adapter.supervised or not type(network).__module__.startswith("braindecode."):
        return None
    config = network.get_config()
    return _source(name, adapter, Weights(name, network.state_dict(), config), job)


def _source(name: str, adapter: type[Adapter], weights: Weights | None, job: Job) -> Braindecode:
    settings = adapter.settled(encoder_table(job.config.encoder, adapter.kind, name), weights)
    model = Braindecode(name, adapter, settings, weights)
    model.encoder(Context(job))  # so that weights that do not fit are refused before any work
    return replace(model, weights_digest=weights.digest()) if weights else model
