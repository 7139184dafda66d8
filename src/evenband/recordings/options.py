"""The task keys that say how a file is read and preprocessed."""

from typing import Annotated

from pydantic import Field, field_validator

from evenband.recordings.transform import OF_WINDOWS, Preprocessing, off_is_zero, split_at_commas
from evenband.recordings.units import microvolts_per

USUAL_REJECT = 1000.0  # µV; no EEG is this large
Positive = Annotated[float, Field(gt=0)]


class ReadOptions(Preprocessing):
    """How to read and preprocess a recording. The defaults suit most files."""

    unit: str | float | None = Field(
        None,
        description="What the stored numbers really are: uV, mV, V, nV, or microvolts per count.",
    )
    sfreq: Positive | None = Field(None, description="Sampling rate of tables and arrays, in Hz.")
    channels: list[str] | None = Field(
        None, description="Names for the columns of tables and arrays, in order."
    )
    variable: str | None = Field(
        None, description="The variable of a .mat file that holds the signal, as in 'eeg.data'."
    )
    stream: str | None = Field(
        None, description="The name or number of the stream of an XDF file that holds the EEG."
    )
    marker: str | None = Field(
        None,
        description="The channel, or the column of a signal or event table, that names the events.",
    )
    events: str | None = Field(
        None,
        description="Each recording's annotation file, relative to its folder. {stem} is the "
        "recording's name without the suffix and * matches anything: '{stem}_events.csv'.",
    )
    rename: dict[str, str] = Field(
        default_factory=dict, description="New names for channels, by their names in the file."
    )
    montage: str | None = Field(
        None, description="Electrode positions: the name of one of MNE's montages, or a file."
    )
    pick: list[str] | None = Field(None, description="Keep only these channels.")
    restore_reference: bool | None = Field(
        None,
        description="Keep the online reference if it is stored as zeros. Default: under a new "
        "`reference`.",
    )
    reject: Annotated[float, Field(ge=0)] = Field(
        USUAL_REJECT,
        description="Leave out windows that exceed this many microvolts; 0 keeps them all.",
    )

    @field_validator("stream", mode="before")
    @classmethod
    def _number_as_text(cls, stream: object) -> object:
        return str(stream) if isinstance(stream, int) else stream

    @field_validator("unit")
    @classmethod
    def _is_a_voltage(cls, unit: str | float | None) -> str | float | None:
        if unit is None or (isinstance(unit, str) and microvolts_per(unit)):
            return unit
        try:
            if 0 < float(unit) < float("inf"):
                return float(unit)
        except ValueError:
            pass
        raise ValueError("expected uV, mV, V, nV or a positive number of microvolts per count")

    def is_class(self, name: str) -> bool:
        """Whether `classes` asks for an event whose name would mean "bad" or "missing"."""
        return False

    _reject_may_be_off = field_validator("reject", mode="before")(off_is_zero)
    _names = field_validator("channels", "pick", mode="before")(split_at_commas)


SHAPING_KEYS = ReadOptions.model_fields.keys() - OF_WINDOWS
"""Those that a prepared signal depends on."""


class ReadOptionsWithClasses(ReadOptions):
    """Only for tasks with such classes, so that all others share their prepared signals."""

    doubtful_classes: list[str]  # in lower case

    def is_class(self, name: str) -> bool:
        spellings = (name.casefold(), name.casefold().rpartition("/")[2])
        return any(spelling in self.doubtful_classes for spelling in spellings)
