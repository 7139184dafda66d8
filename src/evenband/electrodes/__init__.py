"""Channel names, what they say a channel is, and where it lies on the head."""

from evenband.electrodes.kinds import is_trigger, looks_like_eeg, non_eeg_reason
from evenband.electrodes.names import bare_name, canonical_names
from evenband.electrodes.positions import Position, montage_positions, standard_position

__all__ = [
    "Position",
    "bare_name",
    "canonical_names",
    "is_trigger",
    "looks_like_eeg",
    "montage_positions",
    "non_eeg_reason",
    "standard_position",
]
