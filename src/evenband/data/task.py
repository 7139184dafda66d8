"""The task: which files, how to read them, and how to label, window and split them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from evenband.data.patterns import compile_pattern
from evenband.errors import EvenbandError, validated
from evenband.recordings.options import SHAPING_KEYS, ReadOptions, ReadOptionsWithClasses
from evenband.recordings.recording import SFREQ
from evenband.recordings.transform import OF_WINDOWS
from evenband.settings import KeyValues
from evenband.storage import read_toml

SHORTEST_WINDOW_SECONDS = 0.1
_LONGEST_SECONDS = 86400
_DOUBTFUL_NAME = re.compile(r"(?:.*/)?(?:bad.*|n/?a|nan|null|none|-)", re.I)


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
    target: Literal["classes", "number"] | None = Field(
        None,
        description='"classes" or "number". Default: a number if the label is a numeric column '
        "with over ten distinct values.",
    )
    positive: str | None = Field(
        None,
        min_length=1,
        description="The class that sensitivity is of. Default: of two, the one not named like a "
        "control.",
    )
    covariates: list[str] | None = Field(
        None,
        description="Columns of the table, such as age, sex and site, to check scores against.",
    )
    descriptions: dict[str, tuple[str, ...]] | None = Field(
        None, description="Each class in words, for zero-shot decoding. Default: its name."
    )
    instruction: tuple[str, ...] | None = Field(None, description="The task in words, likewise.")
    background: str | None = Field(
        None, min_length=1, description="The class of all the time that no event covers."
    )
    window: float = Field(
        4.0, description="Window length in seconds. Default: 4, or less if the events call for it."
    )
    stride: float | None = Field(
        None,
        description="Seconds from one window to the next; 0 for one window at each event. "
        "Default: the window, but one window for each trial.",
    )
    offset: float = Field(
        0.0,
        ge=-31 * _LONGEST_SECONDS,
        le=31 * _LONGEST_SECONDS,
        description="Seconds from an event, or from the start of the file, to the first window.",
    )
    split: Literal["subject", "recording", "within", "holdout"] | SplitLists = Field(
        "subject",
        description="Folds by 'subject'; folds by 'recording', with everyone pooled; a model for "
        "each person, 'within'; a 'holdout' of 8:1:1 by subject; or lists of train, validation "
        "and test subjects.",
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

    @field_validator("descriptions", "instruction", mode="before")
    @classmethod
    def _one_wording_or_several(cls, words: Any) -> Any:
        if isinstance(words, Mapping):
            return {str(name).strip(): cls._one_wording_or_several(w) for name, w in words.items()}
        if isinstance(words, str):
            return (words.strip(),) if words.strip() else ()
        return words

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
        if isinstance(split, SplitLists) or split in ("subject", "recording", "within", "holdout"):
            return split
        raise ValueError(
            "expected 'subject', 'recording', 'within', 'holdout' or lists of subjects, "
            "as in { train = [1, 2], validation = [3], test = [4] }"
        )

    @field_validator("label")
    @classmethod
    def _events_in_any_case(cls, label: str | None) -> str | None:
        return "events" if label and label.strip().casefold() == "events" else label

    @field_validator("window")
    @classmethod
    def _is_a_window(cls, seconds: float) -> float:
        if not SHORTEST_WINDOW_SECONDS <= seconds <= _LONGEST_SECONDS:
            raise ValueError(
                f"expected {SHORTEST_WINDOW_SECONDS} to {_LONGEST_SECONDS:,} seconds. A shorter "
                "window holds too few samples to show any rhythm"
            )
        return seconds

    @field_validator("stride")
    @classmethod
    def _is_a_stride(cls, seconds: float | None) -> float | None:
        if seconds and not 1 / SFREQ <= seconds <= 31 * _LONGEST_SECONDS:
            raise ValueError(f"expected seconds, from {1 / SFREQ} (one sample) to 31 days, or 0")
        return seconds

    @field_validator("background", "positive", mode="before")
    @classmethod
    def _class_as_text(cls, name: Any) -> Any:
        return str(name).strip() if type(name) in (str, int, bool) else name

    @field_validator("target", mode="before")
    @classmethod
    def _target_in_any_case(cls, target: Any) -> Any:
        return target.strip().lower() if isinstance(target, str) else target

    @field_validator("covariates", mode="before")
    @classmethod
    def _covariates_in_one_word(cls, names: Any) -> Any:
        return [n.strip() for n in names.split(",") if n.strip()] if type(names) is str else names

    @model_validator(mode="after")
    def _background_lies_between_events(self) -> Self:
        if self.background is not None and self.label not in (None, "events"):
            raise ValueError('`background` is the time between events, so set label = "events"')
        return self

    @property
    def n_times(self) -> int:
        return round(self.window * SFREQ)

    @property
    def read_options(self) -> ReadOptions:
        """The keys that shape the prepared signal."""
        given = self.model_fields_set & SHAPING_KEYS
        keys = {key: getattr(self, key) for key in given}
        names = filter(_DOUBTFUL_NAME.fullmatch, self.classes or ())
        if self.uses_events and (doubtful := sorted(map(str.casefold, names))):
            return ReadOptionsWithClasses(**keys, doubtful_classes=doubtful)
        return ReadOptions(**keys)

    @property
    def uses_events(self) -> bool:
        return self.label == "events" or self.background is not None

    @property
    def is_timed(self) -> bool:
        """Whether each window begins `offset` after an event."""
        return self.uses_events and not self.stride

    def check_baseline(self) -> None:
        """Once the events have settled `window` and `stride`."""
        if self.baseline and not self.is_timed:
            raise EvenbandError(
                "`baseline` is in seconds from an event, so it needs one window at each event. Set "
                'label = "events" and stride = 0, or leave it out.'
            )
        self.baseline_samples(self.offset, self.n_times)

    @property
    def of_windows(self) -> "Task":
        """Only the keys for what is done to each window of a prepared signal."""
        self.check_baseline()
        return Task(**{key: getattr(self, key) for key in (*OF_WINDOWS, "offset", "window")})

    def given(self) -> dict[str, Any]:
        """The keys that were set, as JSON."""
        return self.model_dump(mode="json", exclude_unset=True)

    def updated(self, keys: KeyValues) -> Self:
        return validated(type(self), self.given() | dict(keys), "The task")


def read_task_keys(path: Path) -> dict[str, Any]:
    """The keys of a task file, checked, with its paths made absolute."""
    keys = read_toml(path)
    validated(Task, keys, path)
    if "data" not in keys:
        raise EvenbandError(f'{path} names no recordings. Add a line like data = "folder".')
    return anchored(keys, path.parent)


def anchored(keys: KeyValues, folder: Path) -> dict[str, Any]:
    """`keys` without those that are None, and with paths taken from `folder`."""
    keys = {key: value for key, value in keys.items() if value is not None}
    for key in ("data", "table", "montage"):
        if isinstance(keys.get(key), str | Path):
            path = folder.resolve() / Path(keys[key]).expanduser()
            if key != "montage" or path.is_file():  # a montage may be a name
                keys[key] = str(path)
    return keys
