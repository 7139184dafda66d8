"""What is done to every signal, be it a file, an array or an MNE object."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from evenband.errors import EvenbandError
from evenband.recordings.recording import SFREQ
from evenband.settings import Settings

if TYPE_CHECKING:
    from evenband.dsp.filters import ZeroPhaseFilter

OcularMethod = Literal["ica", "regression"]

MAINS = (50.0, 60.0)
OF_WINDOWS = frozenset({"baseline", "ocular", "lookahead"})
"""The keys that a decoder applies to each window by itself. They change no prepared signal."""
_LOWEST_HIGH_PASS = 0.01  # Hz; the filter is then five minutes long


def off_is_zero(value: Any, info: ValidationInfo) -> Any:
    if value is True:
        raise ValueError("expected a number, or 0 to turn it off")
    off = value is False or value in ("off", "false", "inf", float("inf"))
    return 0.0 if off or (value is None and info.field_name == "reject") else value


def split_at_commas(names: Any, info: ValidationInfo) -> Any:
    """A flag gives `Fp1,Fp2` as one string."""
    if not isinstance(names, str | list | tuple):
        return names
    listed = [names] if isinstance(names, str) else list(names)
    if not listed:
        raise ValueError("expected at least one channel")
    if len(listed) == 1 and isinstance(listed[0], str):
        listed = [name.strip() for name in listed[0].split(",")]
    if info.field_name == "reference" and str(listed[0]).lower() in ("average", "recorded"):
        return str(listed[0]).lower()
    return listed


class Preprocessing(Settings):
    """A decoder stores these. What is decided over a whole file, such as its unit, stands apart."""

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
        description="Re-reference to 'average' or to the mean of the named channels, or keep it as "
        "'recorded'. Default: a decoder of 8 or more unipolar channels takes their average.",
    )
    baseline: tuple[float | None, float | None] | None = Field(
        None,
        description="Seconds from the event, as in [-0.2, 0]. Each channel loses its mean there.",
    )
    ocular: OcularMethod | None = Field(
        None,
        description="Remove blinks and eye movements by 'ica' or 'regression', fitted on the "
        "training windows without their labels.",
    )
    lookahead: bool | None = Field(
        None,
        description="Whether a window keeps what the high-pass brings in from after its end, which "
        "no stream has. Default: yes, but not in `fit` on cued trials.",
    )

    _mains_may_be_off = field_validator("line_freq", mode="before")(off_is_zero)
    _reference_names = field_validator("reference", mode="before")(split_at_commas)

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

    @field_validator("baseline", mode="before")
    @classmethod
    def _is_an_interval(cls, seconds: Any) -> Any:
        if seconds is None or isinstance(seconds, bool):
            return (None, 0) if seconds else None
        if not isinstance(seconds, list | tuple) or len(seconds) != 2:
            raise ValueError("expected a start and an end in seconds, as in [-0.2, 0]")
        return seconds

    @field_validator("ocular", mode="before")
    @classmethod
    def _is_a_method(cls, method: Any) -> Any:
        word = str(method).strip().lower()
        return {"true": "ica", "false": None, "off": None, "none": None}.get(word, word)

    def baseline_samples(self, offset: float, n_times: int) -> tuple[int, int] | None:
        """`start, stop` in a window that begins `offset` s after its event. Both ends count."""
        if self.baseline is None:
            return None
        ends = offset, offset + n_times / SFREQ
        start, end = (e if s is None else s for s, e in zip(self.baseline, ends, strict=True))
        first, last = (round((seconds - offset) * SFREQ) for seconds in (start, end))
        if not 0 <= first < last <= n_times:
            raise EvenbandError(
                f"`baseline` is {start:g} to {end:g} s, which is no interval within the window of "
                f"{ends[0]:g} to {ends[1]:g} s. All are seconds from the event: for a baseline of "
                "[-0.2, 0], set offset = -0.2."
            )
        return first, min(last + 1, n_times)

    def filter(self, stated_mains: float | None = None) -> "ZeroPhaseFilter":
        from evenband.dsp.filters import ZeroPhaseFilter  # SciPy is slow to import

        mains = stated_mains if self.line_freq is None else self.line_freq
        notches = MAINS if mains is None else [mains] if 2 < mains < SFREQ / 2 - 1 else []
        return ZeroPhaseFilter(SFREQ, self.band, notches)
