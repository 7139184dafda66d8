"""Flags that several commands share. One that is not given is left to the function's default."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from evenband.data.task import Task
from evenband.errors import EvenbandError

# The parts of a command's help, in this order.
ARGUMENTS = Group.create_ordered("Arguments")
MAIN = Group.create_ordered("Main options")
MORE = Group.create_ordered("More options")
LIVE = Group.create_ordered("Windows and channels")
_TASK_GROUPS = {
    Group.create_ordered(f"Task keys: {title}"): keys.split()
    for title, keys in {
        "finding and reading files": "pattern unit sfreq channels variable stream",
        "labels": "label table classes events marker background target positive covariates",
        "windows": "window stride offset reject",
        "preprocessing": "band line_freq reference restore_reference baseline ocular lookahead "
        "pick rename montage",
        "cross-validation": "split folds",
        "what a model is told": "descriptions instruction process",
    }.items()
}
_LENGTH = Group.create_ordered("Pretraining")
_SETUP = Group.create_ordered("Settings and device")


def main_option(about: str) -> Parameter:
    """One of the few that most people need."""
    return Parameter(help=about, group=MAIN)


Data = Annotated[
    Path,
    Parameter(
        help="A recording, a folder, a task file or a prepared corpus. Task keys that are given "
        "as flags override the task file."
    ),
]
Datasets = Annotated[Path, Parameter(help="Recordings, folders, task files or prepared corpora.")]
Folder = Annotated[Path, main_option("The folder for the results.")]
Overwrite = Annotated[bool, Parameter(help="Replace other results that evenband wrote there.")]
Jobs = Annotated[
    int | None,
    Parameter(help="Recordings read at once. Default: as many as size, cores and memory warrant."),
]
Mode = Annotated[
    Literal["probe", "lora", "finetune", "zero-shot"],
    Parameter(
        help="Keep the encoder frozen, train low-rank updates to it, train all of it, or fit "
        "nothing and use the classes' descriptions."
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
    Parameter(
        help="The baselines to score beside the eye and muscle controls, as in spectrum,riemann; "
        "or none, for no control at all. Default: those that suit the task."
    ),
]
Seed = Annotated[int, Parameter(help="The seed of all that is random.")]
Layer = Annotated[int | None, Parameter(help="Read the encoder after this layer.")]
ConfigFile = Annotated[Path | None, Parameter(help="A TOML file of model and training settings.")]
MODEL_HELP = (
    "evenband-base, a checkpoint folder, a recipe (fame-tiny), a baseline (such as riemann), "
    "auto, random:RECIPE, braindecode:CLASS[:WEIGHTS], hf:OWNER/NAME or your own, as FILE.py:NAME."
)
Model = Annotated[str, main_option(MODEL_HELP)]
Models = Annotated[list[str], main_option(f"{MODEL_HELP} Repeat it to compare several.")]
Recipe = Annotated[str, main_option("The recipe, such as evenband-tiny, fame-50m or brainpro.")]


@Parameter(name="*", group=_SETUP)
@dataclass
class Device:
    device: Annotated[str, Parameter(help="auto, cpu, cuda, cuda:1 or mps.")] = "auto"
    precision: Annotated[
        Literal["auto", "bf16", "fp32", "int8"],
        Parameter(help="auto is bf16 where the hardware has it. int8 runs a frozen transformer."),
    ] = "auto"


@Parameter(name="*", group=_SETUP)
@dataclass
class SettingsFlags:
    seed: Seed = 0
    config: ConfigFile = None


@Parameter(name="*", group=_LENGTH)
@dataclass
class Length:
    steps: Annotated[int | None, Parameter(help="Optimiser steps. Default: the recipe's.")] = None
    epochs: Annotated[float | None, Parameter(help="Passes over the data, in place of steps.")] = (
        None
    )
    batch_size: Annotated[int | None, Parameter(help="Windows in a step.")] = None


def _inline_table(text: str) -> dict[str, object]:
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


def _pairs(words: list[str]) -> Mapping[str, object]:
    if words[0].startswith("{"):
        return _inline_table(" ".join(words))
    pairs = (item.partition("=") for item in _items(words))
    return {old.strip(): (new or old).strip() for old, _, new in pairs}


def _split(words: list[str]) -> object:
    text = " ".join(words)
    return _inline_table(text) if text.startswith("{") else text


# The keys that take several words, how to read them, and an example. `Task` checks every value.
_SEVERAL_WORDS: dict[str, tuple[Callable[[list[str]], object], str]] = {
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


def _task_flag(key: str, group: Group) -> tuple[str, Any, Any]:
    about = Task.model_fields[key].description
    if key not in _SEVERAL_WORDS:
        return key, Annotated[str | None, Parameter(help=about, group=group)], field(default=None)
    about = f"{about} Example: --{key} {_SEVERAL_WORDS[key][1]}"
    words = Parameter(help=about, group=group, consume_multiple=1)
    return key, Annotated[list[str] | None, words], field(default=None)


if TYPE_CHECKING:
    TaskKeys = Any
else:
    TaskKeys = Parameter(name="*")(
        make_dataclass(
            "TaskKeys",
            [_task_flag(key, group) for group, keys in _TASK_GROUPS.items() for key in keys],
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
