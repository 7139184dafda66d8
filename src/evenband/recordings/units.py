"""Units of voltage as files spell them, and the amplitudes that EEG can have."""

import math
import re
from functools import lru_cache

PLAUSIBLE_MICROVOLTS = (0.3, 1000.0)
_MICROVOLTS = {"µV": 1.0, "mV": 1e3, "V": 1e6, "nV": 1e-3}
# Headers are read as Latin-1, which garbles the mu of UTF-8, Shift JIS, GBK and DOS.
_PREFIXES = {
    "µV": "u|µ|μ|micro|âµ|î¼|\x83ê|¦ì|æ|\ufffd|\\\\xb5",
    "mV": "m|milli",
    "V": "",
    "nV": "n|nano",
}
_UNSTATED = re.compile(r"|n/?a|none|unknown|\?+|-+|a\.?u\.?|counts?|adc|adu|lsb|bits?|raw")


@lru_cache
def microvolts_per(unit: str | float) -> float | None:
    """Microvolts in one `unit`, or None if it is not a voltage. A number stands for itself."""
    if not isinstance(unit, str):
        return unit
    for name, prefixes in _PREFIXES.items():
        if re.fullmatch(rf"(?:{prefixes})[ -]?v(?:olts?)?", unit.strip().lower()):
            return _MICROVOLTS[name]
    return None


def measures_something_else(unit: str) -> bool:
    """Whether `unit` is stated and is not a voltage (`%`, `degC`)."""
    return microvolts_per(unit) is None and not _UNSTATED.fullmatch(unit.strip().lower())


def is_plausible(amplitude: float) -> bool:
    return PLAUSIBLE_MICROVOLTS[0] <= amplitude <= PLAUSIBLE_MICROVOLTS[1]


def implausible_amplitude(amplitude: float, stored_amplitude: float) -> str:
    """Say that `amplitude` µV is not EEG, and which `unit` would make the stored numbers fit."""
    size = "large" if amplitude > PLAUSIBLE_MICROVOLTS[1] else "small"
    shown = f"{amplitude:,.0f}" if size == "large" else f"{amplitude:.2g}"
    cause = f"typical amplitude is {shown} µV, too {size} for EEG."
    usual = 15.0
    name = min(_MICROVOLTS, key=lambda n: abs(math.log(stored_amplitude * _MICROVOLTS[n] / usual)))
    counts = "set `unit` to the microvolts per count"
    if not is_plausible(fitted := stored_amplitude * _MICROVOLTS[name]):
        return f"{cause} No unit's name fits: {counts} (about {usual / stored_amplitude:.1g})."
    advice = f'If the numbers are {name}, set unit = "{name.replace("µ", "u")}" ({fitted:.3g} µV)'
    return f"{cause} {advice}; if they are counts, {counts}."
