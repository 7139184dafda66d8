"""What every command that runs a model is given: a seed, a device and a configuration."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from evenband.api.encoder_table import encoder_table
from evenband.bias.settings import AuditSettings
from evenband.data.corpus import Corpus
from evenband.errors import EvenbandError, validated
from evenband.evaluation.fitting import ProbeSettings
from evenband.evaluation.supervised import Supervision
from evenband.models.registry import BASELINES
from evenband.settings import Settings
from evenband.storage import digest, read_toml
from evenband.training.recipes import OWN_RECIPE, Recipe, make_recipe, merged
from evenband.training.runtime import Runtime
from evenband.training.schedule import EXECUTION
from evenband.version import __version__, versions

PathLike = str | os.PathLike[str]
ConfigLike = PathLike | Mapping[str, Any] | None


class SelectSettings(Settings):
    """Which features of a pretrained encoder to choose among, on training subjects."""

    layers: Literal["all"] | tuple[int, ...] = ()
    checkpoints: bool = False  # those that `save_every` kept


class AutoSettings(Settings):
    models: tuple[str, ...] = Field((OWN_RECIPE, *BASELINES), min_length=1)


class Config(Settings):
    """The tables of a `--config` file. The first four change a recipe."""

    window: float | None = Field(None, gt=0)
    encoder: dict[str, Any] = Field(default_factory=dict)
    objective: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)
    select: SelectSettings = SelectSettings()
    probe: ProbeSettings = ProbeSettings()
    auto: AutoSettings = AutoSettings()
    finetune: dict[str, Any] = Field(default_factory=dict)
    audit: AuditSettings = AuditSettings()


@dataclass(frozen=True)
class Job:
    runtime: Runtime
    seed: int
    config: Config

    @classmethod
    def make(cls, seed: int, device: str, precision: str, config: ConfigLike, **flags: Any) -> Self:
        """`flags` are tables like the configuration's. Those that are not None override it."""
        if not 0 <= seed < 2**32:
            raise EvenbandError(f"--seed is {seed}. Give a number from 0 to {2**32 - 1}.")
        from_file = isinstance(config, str | os.PathLike)
        tables = read_toml(Path(config)) if isinstance(config, str | os.PathLike) else config or {}
        source = config if from_file else "The settings"
        if "data" in tables:
            raise EvenbandError(f"{source} looks like a task file. Give it as DATA, not --config.")
        settings = validated(Config, merged(tables, _given(flags)), source)
        validated(Supervision, settings.finetune, f"{source}, [finetune]")
        return cls(Runtime.choose(device, precision), seed, settings)

    def recipe(self, name: str) -> Recipe:
        tables = {"window", "objective", "training"}
        changes = self.config.model_dump(include=tables, exclude_none=True)
        return make_recipe(name, changes | {"encoder": encoder_table(self.config.encoder, name)})

    def request(self, command: str, *corpora: Corpus) -> dict[str, Any]:
        """What makes two runs the same run. It holds no name or path."""
        return {
            "command": command,
            "data": [corpus.fingerprint for corpus in corpora],
            "task": {
                key: digest([_task_keys(corpus)[key] for corpus in corpora])
                for key in _task_keys(corpora[0])
            },
            "seed": self.seed,
            "precision": self.runtime.precision,
            "config": self.config.model_dump(
                mode="json", exclude={"training": EXECUTION, "finetune": EXECUTION}
            ),
            "version": __version__,
        }

    def record(self, corpus: Corpus) -> dict[str, Any]:
        """What a result says of how it was made."""
        return {
            "data": {
                "name": corpus.name,
                "fingerprint": corpus.fingerprint,
                "simulated": corpus.is_simulated,
            },
            "task": _task_keys(corpus),
            "config": self.config.model_dump(mode="json"),
            "seed": self.seed,
            "device": self.runtime.device.type,
            "precision": self.runtime.precision,
            "versions": versions(),
        }


def training_flags(
    steps: int | None, epochs: float | None, batch_size: int | None
) -> dict[str, Any]:
    if steps is not None and epochs is not None:
        raise EvenbandError("--steps and --epochs both set the length of training. Give one.")
    return {"steps": steps, "epochs": epochs, "batch_size": batch_size}


@contextmanager
def output_folder(out: PathLike | None) -> Iterator[Path]:
    """`out`, or a temporary folder for a caller who wants only the returned result."""
    if out is not None:
        yield Path(out).expanduser()
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)


def _task_keys(corpus: Corpus) -> dict[str, Any]:
    # What the paths led to is in the corpus's fingerprint.
    return corpus.task.model_dump(mode="json", exclude={"data", "table", "montage"})


def _given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _given(value) if isinstance(value, Mapping) else value
        for key, value in flags.items()
        if value is not None
    }
