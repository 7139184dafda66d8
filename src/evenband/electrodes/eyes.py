"""The channels that see the eyes."""

import math
from collections.abc import Sequence

from evenband.electrodes.kinds import non_eeg_reason
from evenband.electrodes.positions import Position

_EYE = (0.033, 0.09, -0.01)  # metres; the other is its mirror image
_REACH = 0.063  # takes in Fp1, Fpz, AF7, F7 and F9, but not AF3, F5 or FT7


def is_eog(name: str) -> bool:
    return non_eeg_reason(name) == "not EEG: EOG"


def near_the_eyes(ch_names: Sequence[str], positions: Sequence[Position | None]) -> list[int]:
    """The rows of EOG channels, and of electrodes on the forehead and temples."""
    return [
        row
        for row, (name, at) in enumerate(zip(ch_names, positions, strict=True))
        if is_eog(name) or (at and math.dist((abs(at[0]), *at[1:]), _EYE) < _REACH)
    ]
