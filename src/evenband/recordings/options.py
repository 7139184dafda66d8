"""The task keys that say how a file is read and preprocessed."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from evenband.recordings.recording import SFREQ
from evenband.recordings.units import microvolts_per

_LOWEST_HIGH_PASS = 0.01  # Hz; the filter is then five minutes long
Positive = Annotated[float, Field(gt=0)]


class ReadOptions(BaseModel):
    """How to read and preprocess a recording. The defaults suit most files."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    unit: str | float | None = Field(
        None,
        description="What the stored numbers really are: uV, mV, V, nV, or microvolts per count.",
    )
    sfreq: Positive | None = Field(None, description="Sampling rate of tables and arrays, in Hz.")
    channels: list[str] | None = Field(
        None, description="Names for the columns of tables and arrays, in order."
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
    band: tuple[float, float] = Field(
        (0.3, 75.0), description="Pass band in Hz. A lower edge of 0 turns the high-pass off."
    )
    line_freq: Annotated[float, Field(ge=0, lt=SFREQ / 2 - 1)] | None = Field(
        None,
        description="Mains frequency to remove, in Hz; 0 for none. "
        "Default: what BIDS says, else both 50 and 60.",
    )
    reference: str | list[str] | None = Field(
        None,
        description="Re-reference to 'average', or to the mean of the named channels. "
        "Default: as recorded.",
    )
    reject: Annotated[float, Field(ge=0)] = Field(
        1000.0, description="Leave out windows that exceed this many microvolts; 0 keeps them all."
    )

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

    @field_validator("band")
    @classmethod
    def _is_a_band(cls, band: tuple[float, float]) -> tuple[float, float]:
        low, high = band
        if not (low == 0 or low >= _LOWEST_HIGH_PASS) or not low < high <= SFREQ / 2:
            raise ValueError(
                f"expected a lower edge of 0 or from {_LOWEST_HIGH_PASS} Hz, "
                f"then a higher one up to {SFREQ / 2:g} Hz"
            )
        return band

    @field_validator("reject", "line_freq", mode="before")
    @classmethod
    def _off_is_zero(cls, value: Any, info: Any) -> Any:
        if value is True:
            raise ValueError("expected a number, or 0 to turn it off")
        off = value is False or value in ("off", "false", "inf", float("inf"))
        return 0.0 if off or (value is None and info.field_name == "reject") else value

    @field_validator("channels", "pick", "reference", mode="before")
    @classmethod
    def _split_at_commas(cls, names: Any, info: Any) -> Any:
        """A flag gives `Fp1,Fp2` as one string."""
        if not isinstance(names, str | list | tuple):
            return names
        listed = [names] if isinstance(names, str) else list(names)
        if not listed:
            raise ValueError("expected at least one channel")
        if len(listed) == 1 and isinstance(listed[0], str):
            listed = [name.strip() for name in listed[0].split(",")]
        if info.field_name == "reference" and str(listed[0]).lower() == "average":
            return "average"
        return listed
