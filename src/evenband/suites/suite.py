"""The suite file, and the settings that it gives each model on each task."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from evenband.data.opening import DataLike, listed_data
from evenband.data.task import anchored
from evenband.decoding.learners.learner import Mode
from evenband.errors import EvenbandError, validated
from evenband.experiment.job import Config
from evenband.settings import KeyValues, Settings
from evenband.storage import read_toml
from evenband.suites.headlines import EVERY_METRIC
from evenband.text import listed
from evenband.training.recipes import merged

Tables = dict[str, Any]
ALL_TASKS = "tasks"


class PretrainingData(Settings):
    data: Literal["own", "tasks"] | tuple[str, ...] = "own"
    share: float = Field(1.0, gt=0, le=1)
    noisy: float = Field(0.0, ge=0, le=1)
    noise: float = Field(3.0, gt=0)
    seed: NonNegativeInt | None = None
    task: Tables = Field(default_factory=dict)

    @field_validator("data", mode="before")
    @classmethod
    def _one_or_several(cls, data: Any) -> Any:
        if not data:
            raise ValueError('give "own", "tasks" or a list of data')
        return [data] if isinstance(data, str) and data not in ("own", ALL_TASKS) else data


class CellSettings(Config):
    """All that a suite says of one model on one task."""

    model: str = ""
    mode: Mode = "probe"
    task: Tables = Field(default_factory=dict)
    labelled: float = Field(1.0, gt=0, le=1)
    drop_channels: float = Field(0.0, ge=0, lt=1)
    pretraining: PretrainingData = PretrainingData()

    @property
    def config(self) -> Tables:
        return self.model_dump(include=set(Config.model_fields), exclude_unset=True)


class Sweep(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    key: str
    values: list[Any] = Field(min_length=1)
    title: str = ""
    labels: list[str] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _a_label_each(self) -> Self:
        if len(set(self.names)) != len(self.values):
            raise ValueError("give each value once, and if there are `labels`, one for each value")
        return self

    @property
    def names(self) -> list[str]:
        return self.labels or [_shown(value) for value in self.values]

    def changes(self, value: Any) -> Tables:
        return reduce(lambda inner, key: {key: inner}, reversed(self.key.split(".")), value)


class NamedTask(NamedTuple):
    name: str
    data: DataLike
    keys: Tables


class Suite(Settings):
    """`settings` holds the keys at the top of the file that are not among the others."""

    title: str
    description: str = ""
    tasks: list[str | Tables] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)
    variants: dict[str, Tables] = Field(default_factory=dict)
    for_task: dict[str, Tables] = Field(default_factory=dict)
    seeds: list[NonNegativeInt] | PositiveInt = 1
    metric: str = "balanced_accuracy"
    compare: list[tuple[str, str]] | None = None
    sweeps: list[Sweep] = Field(default_factory=list)
    score: bool = True
    allow_overlap: bool = False
    audits: bool
    without: list[str]
    settings: Tables
    path: Path

    @classmethod
    def read(cls, path: Path) -> Self:
        tables = read_toml(path)
        audit = tables.pop("audit", False)
        without = audit.pop("without", []) if isinstance(audit, dict) else []
        if not isinstance(audit, bool):
            tables["audit"] = audit
        derived = {"audits": audit is not False, "without": without, "path": path}
        own = cls.model_fields.keys() - {*derived, "settings"}
        settings = {key: value for key, value in tables.items() if key not in own}
        validated(CellSettings, settings, path)
        given = {"title": path.stem} | {key: tables[key] for key in own & tables.keys()}
        return validated(cls, given | derived | {"settings": settings}, path)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = self.names
        if not names:
            raise ValueError('there is no model. Add a line like models = ["fame-tiny"]')
        if "model" in self.settings:
            raise ValueError("`model` belongs in a variant. At the top, write `models = [...]`")
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{listed(twice)} is listed twice. Give each model its own name")
        if nameless := [name for name, table in self.variants.items() if "model" not in table]:
            raise ValueError(
                f'the variant {listed(nameless)} needs a line like model = "fame-tiny". '
                "A name with a dot goes in quotes"
            )
        mentioned = {
            "compare": [name for pair in self.pairs for name in pair],
            "audit.without": self.without,
            "sweeps.models": [name for sweep in self.sweeps for name in sweep.models],
        }
        for key, values in mentioned.items():
            if unknown := [name for name in values if name not in names]:
                raise ValueError(f"`{key}` names {listed(unknown)}. Use one of {listed(names, 30)}")
        if self.metric not in EVERY_METRIC:
            raise ValueError(f"`metric` is {self.metric!r}. Use one of {listed(EVERY_METRIC, 20)}")
        if not self.offsets or len(set(self.offsets)) < len(self.offsets):
            raise ValueError("`seeds` must list one seed or more, each once")
        if not self.score and not self.audits:
            raise ValueError("with score = false there is nothing to do. Add audit = true")
        return self

    @property
    def names(self) -> list[str]:
        return [*self.models, *self.variants]

    @property
    def offsets(self) -> list[int]:
        return list(range(self.seeds)) if isinstance(self.seeds, int) else self.seeds

    @property
    def pairs(self) -> list[tuple[str, str]]:
        if self.compare is not None:
            return self.compare
        return [(self.names[0], other) for other in self.names[1:]]

    def locate(self, path: str) -> Path:
        return self.path.resolve().parent / Path(path).expanduser()

    def named_tasks(self, data: DataLike | None) -> list[NamedTask]:
        """`data`, if it is given, replaces the suite's own tasks."""
        if data is None:
            tasks = [self._task(entry) for entry in self.tasks]
        else:
            tasks = [NamedTask("", each, {}) for each in listed_data(data)]
        if not tasks:
            raise EvenbandError(
                f"{self.path} names no task. Give task files with --data, or add a line like "
                'tasks = ["task.toml"].'
            )
        return _with_names(tasks)

    def cell_settings(
        self, name: str, task: NamedTask, changes: Sequence[KeyValues]
    ) -> CellSettings:
        layers = [
            self.settings,
            {"task": task.keys},
            self.for_task.get(task.name, {}),
            self.variants.get(name, {"model": name}),
            *changes,
        ]
        setup = validated(
            CellSettings, reduce(merged, layers), f"{self.path}, {name} on {task.name}"
        )
        pretraining = setup.pretraining.model_copy(
            update={"task": anchored(setup.pretraining.task, self.locate("."))}
        )
        keys = anchored(setup.task, self.locate("."))
        return setup.model_copy(update={"task": keys, "pretraining": pretraining})

    def _task(self, entry: str | Tables) -> NamedTask:
        keys = {"data": entry} if isinstance(entry, str) else dict(entry)
        if not isinstance(data := keys.pop("data", None), str):
            raise EvenbandError(f'{self.path}: a task has no data. Add data = "task.toml" to it.')
        return NamedTask(str(keys.pop("name", "")), self.locate(data), keys)


def _with_names(tasks: Sequence[NamedTask]) -> list[NamedTask]:
    """A task is called after its file, and after its folder too where that is not enough."""
    for n_parts in (1, 2):
        named = [
            task._replace(name=task.name or _name(task.data, n_parts) or f"task {number}")
            for number, task in enumerate(tasks, 1)
        ]
        twice = [name for name, count in Counter(task.name for task in named).items() if count > 1]
        if not twice:
            return named
    raise EvenbandError(
        f"Two tasks are called {listed(twice)}. Give each once, or name them, as in "
        'tasks = [{ data = "task.toml", name = "first" }].'
    )


def _name(data: DataLike, n_parts: int) -> str:
    if not isinstance(data, str | os.PathLike):
        return ""
    return "/".join(Path(os.path.normpath(Path(data).absolute())).parts[-n_parts:]).removesuffix(
        ".toml"
    )


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_shown(inner)}" for key, inner in value.items())
    if isinstance(value, list):
        return " + ".join(map(_shown, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)
