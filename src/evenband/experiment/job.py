"""What every command that runs a model is given: a seed, a device and a configuration."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator

from evenband.bias.settings import AuditSettings
from evenband.data.corpus import Corpus
from evenband.decoding.learners.gradient import Supervision
from evenband.decoding.learners.learner import Mode
from evenband.errors import EvenbandError, validated
from evenband.experiment.anonymity import without_folders
from evenband.experiment.encoder_table import encoder_table
from evenband.experiment.own_code import imported, kind_of
from evenband.models.encoder import Encoder
from evenband.models.pooling import Pooling
from evenband.progress import say
from evenband.results.record import DataStamp, Record
from evenband.settings import KeyValues, Settings
from evenband.storage import digest, read_toml
from evenband.text import listed
from evenband.training.recipes import Recipe, make_recipe, merged
from evenband.training.runtime import Runtime
from evenband.training.schedule import EXECUTION
from evenband.version import __version__, versions

PathLike = str | os.PathLike[str]
ConfigLike = PathLike | KeyValues | None


class SelectSettings(Settings):
    """Which features of a pretrained encoder to choose among, on training subjects."""

    layers: Literal["all"] | tuple[int, ...] = ()
    checkpoints: bool = False  # those that `save_every` kept


class ProbeSettings(Settings):
    kind: Literal["ridge", "paper-50m", "paper-1b"] = "ridge"
    poolings: tuple[Pooling, ...] = Field(("flatten", "time", "mean"), min_length=1)


class AutoSettings(Settings):
    models: tuple[str, ...] = Field(
        ("spectrum", "whitened", "riemann", "lagged", "xdawn", "waveform", "cca", "trees"),
        min_length=1,
    )


class ErpSettings(Settings):
    channels: tuple[str, ...] = ()  # those that are drawn; by default, where the classes differ


class Config(Settings):
    """The tables of a `--config` file. The first four change a recipe."""

    window: float | None = Field(None, gt=0)
    encoder: KeyValues = {}
    objective: KeyValues = {}
    training: KeyValues = {}
    select: SelectSettings = SelectSettings()
    probe: ProbeSettings = ProbeSettings()
    auto: AutoSettings = AutoSettings()
    finetune: KeyValues = {}
    audit: AuditSettings = AuditSettings()
    erp: ErpSettings = ErpSettings()
    controls: tuple[str, ...] | None = None  # by default, those that suit the task

    @field_validator("controls", mode="before")
    @classmethod
    def _in_one_word(cls, names: object) -> object:
        if not isinstance(names, str):
            return names
        return [
            name for name in map(str.strip, names.split(",")) if name.lower() not in ("", "none")
        ]


@dataclass(frozen=True)
class Job:
    runtime: Runtime
    seed: int
    config: Config
    mode: Mode = "probe"

    @classmethod
    def make(
        cls,
        seed: int,
        device: str,
        precision: str,
        config: ConfigLike,
        mode: Mode = "probe",
        **flags: Any,
    ) -> Self:
        """`flags` are tables like the configuration's. Those that are not None override it."""
        if not 0 <= seed < 2**32:
            raise EvenbandError(f"--seed is {seed}. Give a number from 0 to {2**32 - 1}.")
        if mode not in get_args(Mode):
            raise EvenbandError(f"`mode` is {mode!r}. Use one of {listed(get_args(Mode))}.")
        source = config if isinstance(config, str | os.PathLike) else "The settings"
        if "data" in (tables := tables_of(config)):
            raise EvenbandError(f"{source} looks like a task file. Give it as DATA, not --config.")
        tables = merged(tables, _given(flags))
        for key in ("encoder", "objective"):
            if isinstance(table := tables.get(key), Mapping) and "kind" in table:
                tables[key] = {**table, "kind": kind_of(table["kind"])}
        settings = validated(Config, tables, source)
        validated(Supervision, settings.finetune, f"{source}, [finetune]")
        return cls(Runtime.choose(device, precision), seed, settings, mode)

    def shared(self) -> Self:
        """Under `torchrun`, with the other processes."""
        return replace(self, runtime=self.runtime.joined())

    def recipe(self, model: Any) -> Recipe:
        """`model` is a recipe's name, or a user's `Encoder`."""
        name, own = model, {}
        if isinstance(model := imported(model), Encoder):
            say(f"{model.kind} is pretrained from fresh weights, with the settings that it has.")
            name, own = kind_of(type(model)), model.description()
        elif not isinstance(model, str):
            name, own = kind_of(model), {"kind": kind_of(model)}
        changes = self.config.model_dump(
            include={"window", "objective", "training"}, exclude_none=True
        )
        return make_recipe(
            name, changes | {"encoder": own | encoder_table(self.config.encoder, name)}
        )

    def request(self, command: str, corpus: Corpus) -> dict[str, Any]:
        """What makes two runs the same run, beside their models. It holds no name or path."""
        unshaping = {"training": EXECUTION, "finetune": EXECUTION, "erp": {"channels"}}
        return {
            "command": command,
            "data": corpus.fingerprint,
            "file names": digest(corpus.files["recording"].tolist()),
            "task": {key: digest(value) for key, value in _task_keys(corpus).items()},
            "seed": self.seed,
            "mode": self.mode,
            "precision": self.runtime.precision,
            "config": without_folders(self.config.model_dump(mode="json", exclude=unshaping)),
            "version": __version__,
        }

    def record(self, corpus: Corpus) -> Record:
        return Record(
            data=DataStamp(
                name=corpus.name, fingerprint=corpus.fingerprint, simulated=corpus.is_simulated
            ),
            task=_task_keys(corpus),
            config=self.config.model_dump(mode="json"),
            seed=self.seed,
            device=self.runtime.device.type,
            precision=self.runtime.precision,
            versions=versions(),
        )


def tables_of(config: ConfigLike) -> KeyValues:
    return read_toml(Path(config)) if isinstance(config, str | os.PathLike) else config or {}


def training_flags(steps: int | None, epochs: float | None, batch_size: int | None) -> KeyValues:
    if steps is not None and epochs is not None:
        raise EvenbandError("--steps and --epochs both set the length of training. Give one.")
    return {"steps": steps, "epochs": epochs, "batch_size": batch_size}


def _task_keys(corpus: Corpus) -> KeyValues:
    # What the paths led to is in the corpus's fingerprint.
    return corpus.task.model_dump(mode="json", exclude={"data", "table", "montage"})


def _given(flags: KeyValues) -> KeyValues:
    return {
        key: _given(value) if isinstance(value, Mapping) else value
        for key, value in flags.items()
        if value is not None
    }
