"""Flags that several commands share. One that is not given is left to the function's default."""

import tomllib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from evenband.data.task import Task
from evenband.errors import EvenbandError

Data = Annotated[Path, Parameter(help="A recording, a folder, a task file or a prepared corpus.")]
Datasets = Annotated[Path, Parameter(help="Recordings, folders, task files or prepared corpora.")]
Folder = Annotated[Path, Parameter(help="The folder for the results.")]
Overwrite = Annotated[bool, Parameter(help="Replace other results that evenband wrote there.")]
Jobs = Annotated[int | None, Parameter(help="Recordings read at once. Default: one a core.")]
Mode = Annotated[
    Literal["probe", "lora", "finetune", "zero-shot"],
    Parameter(
        help="Keep the encoder frozen, train low-rank updates to it, train all of it, or fit "
        "nothing and go by the words of each class."
    ),
]
Probe = Annotated[
    Literal["ridge", "paper-50m", "paper-1b"] | None,
    Parameter(help="The linear probe. Default: ridge."),
]
Calibrate = Annotated[
    bool, Parameter(help="Also centre each person's features on their own unlabelled windows.")
]
Controls = Annotated[
    str | None,
    Parameter(help="As in spectrum,riemann; or none. Default: those that suit the task."),
]
Layer = Annotated[int | None, Parameter(help="Read the encoder after this layer.")]
ConfigFile = Annotated[Path | None, Parameter(help="A TOML file of model and training settings.")]
MODEL_HELP = (
    "evenband-base, a checkpoint folder, a recipe (fame-tiny), a baseline (such as riemann), "
    "auto, random:RECIPE, braindecode:CLASS[:WEIGHTS], hf:OWNER/NAME or your own, as FILE.py:NAME."
)
Model = Annotated[str, Parameter(help=MODEL_HELP)]
Models = Annotated[list[str], Parameter(help=f"{MODEL_HELP} Repeat it to compare several.")]
Recipe = Annotated[str, Parameter(help="The recipe, such as evenband-tiny, fame-50m or brainpro.")]


@Parameter(name="*", group="Device")
@dataclass
class Device:
    device: Annotated[str, Parameter(help="auto, cpu, cuda, cuda:1 or mps.")] = "auto"
    precision: Annotated[
        Literal["auto", "bf16", "fp32", "int8"],
        Parameter(help="auto is bf16 where the hardware has it. int8 runs a frozen transformer."),
    ] = "auto"


@Parameter(name="*", group="Settings")
@dataclass
class SettingsFlags:
    seed: Annotated[int, Parameter(help="Decides weights, order, masks and dropout.")] = 0
    config: ConfigFile = None


@Parameter(name="*", group="Pretraining")
@dataclass
class Length:
    steps: Annotated[int | None, Parameter(help="Optimiser steps. Default: the recipe's.")] = None
    epochs: Annotated[float | None, Parameter(help="Passes over the data, in place of steps.")] = (
        None
    )
    batch_size: Annotated[int | None, Parameter(help="Windows in a step.")] = None


def _inline_table(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise EvenbandError(f"{text} is not a TOML table ({error}). Put text in quotes.") from None


def _items(words: list[str]) -> list[str]:
    """Items are separate words, or one word with commas."""
    return [item.strip() for item in words[0].split(",")] if len(words) == 1 else words


def layer_numbers(text: str | None) -> Any:
    """The configuration checks them, as it does those of a file."""
    return text if text is None or text == "all" else _items([text])


def _pairs(words: list[str]) -> dict[str, Any]:
    if words[0].startswith("{"):
        return _inline_table(" ".join(words))
    pairs = (item.partition("=") for item in _items(words))
    return {old.strip(): (new or old).strip() for old, _, new in pairs}


def _split(words: list[str]) -> Any:
    text = " ".join(words)
    return _inline_table(text) if text.startswith("{") else text


# The keys that take several words, how to read them, and an example. `Task` checks every value.
_SEVERAL_WORDS: dict[str, tuple[Callable[[list[str]], Any], str]] = {
    "channels": (_items, "Fp1,Fp2"),
    "pick": (_items, "C3,C4"),
    "reference": (_items, "M1,M2"),
    "band": (_items, "0.5 45"),
    "baseline": (_items, "-0.2 0"),
    "rename": (_pairs, "'EEG 001=Fp1,EEG 002=Fp2'"),
    "classes": (_pairs, "1=rest,2=task"),
    "descriptions": (_pairs, "'left=imagined left hand' 'right=imagined right hand'"),
    "covariates": (_items, "age,sex"),
    "split": (_split, "'{validation=[3], test=[4,5]}'"),
}


def _task_flag(key: str) -> tuple[str, Any, Any]:
    about = Task.model_fields[key].description
    if key not in _SEVERAL_WORDS:
        return key, Annotated[str | None, Parameter(help=about)], field(default=None)
    words = Parameter(help=f"{about} As in {_SEVERAL_WORDS[key][1]}", consume_multiple=1)
    return key, Annotated[list[str] | None, words], field(default=None)


if TYPE_CHECKING:
    TaskKeys = Any
else:
    TaskKeys = Parameter(name="*", group="Task keys (these override the task file)")(
        make_dataclass(
            "TaskKeys",
            [_task_flag(key) for key in Task.model_fields if key != "data"],
            namespace={"__module__": __name__},
        )
    )


def keywords(*groups: Any) -> dict[str, Any]:
    """The flags that were given, as keyword arguments."""
    given = {key: value for group in groups if group for key, value in asdict(group).items()}
    return {
        key: _SEVERAL_WORDS[key][0](value) if key in _SEVERAL_WORDS else value
        for key, value in given.items()
        if value is not None
    }
