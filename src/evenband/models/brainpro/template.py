"""The 60-channel, 24-region template, and where the channels of any montage go on it."""

from dataclasses import dataclass
from functools import lru_cache
from math import dist

import numpy as np

from evenband.data.windows import Montage
from evenband.electrodes import standard_position
from evenband.errors import EvenbandError
from evenband.text import listed

_ROWS = (
    "Fp1 Fpz Fp2",
    "AF3 AF4",
    "F7 F5 F3 F1 Fz F2 F4 F6 F8",
    "FT7 FC5 FC3 FC1 FCz FC2 FC4 FC6 FT8",
    "T7 C5 C3 C1 Cz C2 C4 C6 T8",
    "TP7 CP5 CP3 CP1 CPz CP2 CP4 CP6 TP8",
    "P7 P5 P3 P1 Pz P2 P4 P6 P8",
    "PO7 PO5 PO3 POz PO4 PO6 PO8",
    "O1 Oz O2",
)
TEMPLATE = tuple(name for row in _ROWS for name in row.split())
_PREFIXES = tuple(dict.fromkeys(name[:-1] for name in TEMPLATE))
REGIONS = tuple(f"{prefix} {side}" for prefix in _PREFIXES for side in ("left", "right"))

_PRIOR_PREFIXES = {
    "affect": set(_PREFIXES) - {"P", "PO", "O"},
    "motor": {"FC", "C", "TP", "CP", "P", "PO"},
    "other": set(_PREFIXES),
}
PRIORS = {
    process: np.array([name[:-1] in prefixes for name in TEMPLATE])
    for process, prefixes in _PRIOR_PREFIXES.items()
}
"""For each process, the template's channels whose reconstruction counts for more."""

_REACH_METRES = 0.045


def region_of(name: str) -> str | None:
    """A template channel's letters and side. The midline is in no region."""
    if name.endswith("z"):
        return None
    return f"{name[:-1]} {'left' if int(name[-1]) % 2 else 'right'}"


_MEMBERS = np.array([[region_of(name) == region for name in TEMPLATE] for region in REGIONS])


def region_means(slots: list[int]) -> np.ndarray:
    """`(24, len(slots))` weights that average each region's channels; zeros if it has none."""
    members = _MEMBERS[:, slots]
    return (members / np.maximum(members.sum(1, keepdims=True), 1)).astype(np.float32)


@dataclass(frozen=True)
class Placement:
    """Channel `rows[i]` of a montage fills `slots[i]` of the template. Slots are in order."""

    rows: list[int]
    slots: list[int]
    moved: dict[str, str]  # channels that stand in for a template channel
    dropped: list[str]


@lru_cache(maxsize=1024)
def place(montage: Montage) -> Placement:
    """Template channels take their own slots; then the closest pairs of channel and free slot."""
    names = montage.ch_names
    row_in = {TEMPLATE.index(name): row for row, name in enumerate(names) if name in TEMPLATE}
    pairs = sorted(
        (dist(position, standard_position(site) or ()), name, slot, row)
        for row, (name, position) in enumerate(zip(names, montage.positions, strict=True))
        if position is not None and name not in TEMPLATE
        for slot, site in enumerate(TEMPLATE)
    )
    moved = {}
    for distance, name, slot, row in pairs:
        if distance <= _REACH_METRES and slot not in row_in and name not in moved:
            row_in[slot], moved[name] = row, TEMPLATE[slot]
    if not row_in:
        raise EvenbandError(
            f"BrainPro cannot place any of the channels {listed(names)}: none has a 10-10 name or "
            f"a position within {1000 * _REACH_METRES:g} mm of one. Give their positions with "
            "`montage`, or their 10-10 names with `rename`."
        )
    slots = sorted(row_in)
    dropped = [name for name in names if name not in TEMPLATE and name not in moved]
    return Placement([row_in[slot] for slot in slots], slots, moved, dropped)
