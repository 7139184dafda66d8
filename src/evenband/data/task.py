"""The task: which files, how to read them, and how to label, window and split them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from evenband.data.patterns import compile_pattern
from evenband.errors import EvenbandError, validated
from evenband.recordings.options import ReadOptions
from evenband.storage import read_toml

_SHORTEST_SECONDS = 0.005  # one sample


class SplitLists(BaseModel):
    """The subjects of each group."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    train: list[str] = []
    validation: list[str] = []
    test: list[str] = Field(min_length=1)


class Task(ReadOptions):
    """The keys of a task file."""

    data: Path | None = Field(None, description="The folder or file of recordings.")
    pattern: str | None = Field(
        None,
        description="Path below the data folder, with *, ** and the fields {subject}, {session} "
        "and {label}. BIDS needs none.",
    )
    label: str | None = Field(
        None, description='"events", or a column of the table. Default: the {label} field.'
    )
    table: Path | None = Field(
        None,
        description="CSV, TSV or Excel sheet with a row per subject or file. "
        "BIDS default: participants.tsv.",
    )
    classes: dict[str, str] | None = Field(
        None, description="Raw label to class name. Labels left out give no windows."
    )
    window: float = Field(
        4.0, ge=_SHORTEST_SECONDS, allow_inf_nan=False, description="Window length in seconds."
    )
    stride: float | None = Field(
        None,
        ge=_SHORTEST_SECONDS,
        allow_inf_nan=False,
        description="Seconds from one window to the next. Default: the window, "
        "and one window for each event.",
    )
    offset: float = Field(
        0.0,
        allow_inf_nan=False,
        description="Seconds from an event, or from the start of the file, to the first window.",
    )
    split: Literal["subject", "recording", "holdout"] | SplitLists = Field(
        "subject",
        description="Folds by subject, folds by recording (within a person), a holdout of 8:1:1 "
        "by subject, or lists of train, validation and test subjects.",
    )
    folds: int = Field(5, ge=2, description="Number of folds.")
    process: Literal["affect", "motor", "other"] = Field(
        "other", description="The kind of brain process, for models that take such a cue."
    )

    @field_validator("pattern")
    @classmethod
    def _pattern_compiles(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            compile_pattern(pattern)
        return pattern

    @field_validator("classes", mode="before")
    @classmethod
    def _classes_as_text(cls, classes: Any) -> Any:
        if isinstance(classes, list | tuple):
            classes = {name: name for name in classes}
        if not isinstance(classes, Mapping):
            return classes
        if nested := [raw for raw, name in classes.items() if isinstance(name, Mapping)]:
            raise ValueError(f'put a label with a dot in quotes, as in "{nested[0]}.5" = "name"')
        return {str(raw).strip(): str(name).strip() for raw, name in classes.items()} or None

    @field_validator("split", mode="before")
    @classmethod
    def _is_a_split(cls, split: Any) -> Any:
        """Checked here, as a union's own errors would list the faults under each alternative."""
        if (
            isinstance(split, Mapping)
            and split.get("test")
            and split.keys() <= {*SplitLists.model_fields}
        ):
            return split
        if isinstance(split, SplitLists) or split in ("subject", "recording", "holdout"):
            return split
        raise ValueError(
            "expected 'subject', 'recording', 'holdout' or lists of subjects, "
            "as in { train = [1, 2], validation = [3], test = [4] }"
        )

    @field_validator("label")
    @classmethod
    def _events_in_any_case(cls, label: str | None) -> str | None:
        return "events" if label and label.strip().casefold() == "events" else label

    @property
    def read_options(self) -> ReadOptions:
        """The keys that shape the prepared signal."""
        given = self.model_fields_set & ReadOptions.model_fields.keys()
        return ReadOptions(**{key: getattr(self, key) for key in given})

    @property
    def uses_events(self) -> bool:
        return self.label == "events"

    def given(self) -> dict[str, Any]:
        """The keys that were set, as JSON."""
        return self.model_dump(mode="json", exclude_unset=True)

    def updated(self, keys: Mapping[str, Any]) -> Self:
        return validated(type(self), self.given() | dict(keys), "The task")


def read_task_keys(path: Path) -> dict[str, Any]:
    """The keys of a task file, checked, with its paths made absolute."""
    keys = read_toml(path)
    validated(Task, keys, path)
    if "data" not in keys:
        raise EvenbandError(f'{path} names no recordings. Add a line like data = "folder".')
    return anchored(keys, path.parent)


def anchored(keys: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """`keys` without those that are None, and with paths taken from `folder`."""
    keys = {key: value for key, value in keys.items() if value is not None}
    for key in ("data", "table", "montage"):
        if isinstance(keys.get(key), str | Path):
            path = folder.resolve() / Path(keys[key]).expanduser()
            if key != "montage" or path.is_file():  # a montage may be a name
                keys[key] = str(path)
    return keys
