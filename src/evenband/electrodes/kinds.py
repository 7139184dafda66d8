"""What a channel's name says it measures."""

import re
from functools import lru_cache

from evenband.electrodes.names import EARS, OFF_GRID, bare_name, electrodes_in


def _words(alternatives: str) -> re.Pattern[str]:
    """Match any alternative as a whole word; digits and punctuation end a word."""
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])", re.I)


_TRIGGER = _words(r"status|trig(?:gers?)?|trg|sti|stim(?:ulus)?|markers?|events?")
_KINDS = {
    "ECG": _words(r"\w*e[ck]g\w*"),
    "EOG": _words(
        r"\w*eog\w*|[lr]oc|[lr][ul]c|[hv]eo[lru]?|eyes?|[lsi]o[12]|pg[12]|e[12]-[am][12]"
    ),
    "EMG": _words(r"\w*emg\w*|chin\w*|submental|[lr]?legs?|[lr]at|tib\w*"),
    "photic stimulation": _words(r"phot\w*|flash|diode"),
    "a trigger or status channel": _TRIGGER,
    "a motion sensor": _words(
        r"acc(?:el\w*)?[xyz]?|gyro\w*|mag[xyz]?|pos(?:ition)?|^[xyz]$"
        r"|quat\w*|pitch|roll|yaw|force|torque|joystick|mouse"
    ),
    "an eye tracker": _words(r"gaze\w*|pupil\w*"),
    "another brain signal": _words(r"meg\w*|[is]eeg|ecog|lfp|f?nirs|hb[or]|s\d+_d\d+"),
    "breathing": _words(
        r"resp\w*|breath\w*|\w*flow|nasal|thor\w*|chest|abd\w*|snor\w*|c?pap|effort|therm\w*|cannula"
    ),
    "another body signal": _words(
        r"temp|temperature|s[ap]o2|(?:et)?co2|pulse\w*|pleth\w*|ppg|gsr|eda"
        r"|bvp|sc[lr]|skin\w*|heart\w*|hr|ibi|rr|bursts|suppr"
    ),
    "an auxiliary input": _words(
        r"aux\w*|misc|exg\d+|erg[o]?|dc|bip\d+|analog|digital|other|battery\w*|light|sound|mic|audio"
    ),
    "signal quality": _words(r"(?:raw)?[ce]q|hsi|quality|impedances?|interpolated|validation"),
    "band power": _words(r"pow(?:er)?|delta|theta|alpha|beta[lh]?|gamma"),
    "a label": _words(r"labels?|class|target|condition|trial|epoch|subject|session"),
    "a clock or counter": _words(
        r"time\w*|date\w*|index|counter|packet\w*|^samples?(?: ?(?:number|no|id))?$|^t$|^sec\w*"
    ),
}
_NUMBERED = re.compile(r"(?:(?:EXG )?ch(?:an(?:nel)?)?|electrode|[A-I])?[\s._-]*\d+", re.I)
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")


@lru_cache(maxsize=4096)
def non_eeg_reason(name: str) -> str | None:
    """Why a channel called `name` is not scalp EEG, if its name shows that."""
    if sites := electrodes_in(name):
        return (
            "ear-to-ear, with no scalp electrode"
            if len(sites) == 2 and set(sites) <= EARS
            else None
        )
    if not any(character.isalnum() for character in name) or re.fullmatch(r"-+\d+", name):
        return "has no name"
    for kind, pattern in _KINDS.items():
        if pattern.search(name.strip()) or pattern.search(_CAMEL_HUMP.sub(" ", name)):
            return f"not EEG: {kind}"
    if name.upper().startswith("POL ") and bare_name(name).upper() not in OFF_GRID:
        return "not EEG: a Nihon Kohden polygraph input"
    return None


@lru_cache
def sensor_kind(transducer: str) -> str | None:
    """What a header's words on a transducer say it measures, if that is something else."""
    kinds = ("ECG", "EOG", "EMG", "a motion sensor", "breathing", "another body signal")
    found = (kind for kind in kinds if _KINDS[kind].search(transducer))
    return None if "EEG" in transducer.upper() else next(found, None)


def looks_like_eeg(name: str) -> bool:
    """Whether `name` is a site, a pair, a numbered electrode or labelled as EEG."""
    bare = bare_name(name).upper()
    return non_eeg_reason(name) is None and bool(
        electrodes_in(name)
        or name.strip().upper().startswith("EEG")
        or _NUMBERED.fullmatch(bare)
        or OFF_GRID.keys() & set(bare.split("-"))
    )


def is_trigger(name: str) -> bool:
    """Whether a channel or column called `name` holds event codes."""
    # Sleep-EDF's `Event marker` is a noisy analogue button. `MarkerValueInt` is Emotiv's code.
    key = name.strip().lower()
    return key == "markervalueint" or (bool(_TRIGGER.match(key)) and key != "event marker")
