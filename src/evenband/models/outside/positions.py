"""Electrode positions as outside models know them: in the frame of MNE's 10-05 template."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import median

import numpy as np

from evenband.data.windows import Montage
from evenband.electrodes import Position, bare_name, montage_positions
from evenband.electrodes.names import electrodes_in
from evenband.models.channels import standard_montage
from evenband.models.outside.library import braindecode

# The two caps whose numbered electrodes REVE's table holds, and how their keys begin there.
_NUMBERED_CAPS = {"GSN-HydroCel-129": "", "biosemi128": "biosemi128_"}
_NUMBERED = re.compile(r"[A-I]\d+")
_MOST_IN_A_SMALLER_CAP = 65
_SAME_CAP_METRES = 0.03


def bendr_sites() -> Montage:
    return standard_montage(tuple(braindecode().models.bendr.BENDR_CHANNEL_ORDER[:-1]))


def in_template_frame(positions: Sequence[Position | None]) -> np.ndarray:
    """`(n_positions, 3)` from the head frame, which lies about 5 cm away."""
    return _homogeneous(positions) @ _to_template_frame()


def reve_positions(montage: Montage, table: Mapping[str, Position]) -> tuple[Position | None, ...]:
    """From REVE's `table` where it means the same electrode, and else from the recording."""
    keys = _numbered_keys(montage, table)
    places: list[Position | None] = []
    for name, own in zip(montage.ch_names, montage.positions, strict=True):
        sites = electrodes_in(name) or [keys.get(name, name)]
        points = [place for site in sites if (place := table.get(site) or table.get(site.upper()))]
        if len(points) == len(sites) and all(sites):
            x, y, z = np.mean(points, 0).tolist()  # a pair is at its midpoint
            places.append((x, y, z))
        else:
            places.append(own and tuple(in_template_frame([own])[0].tolist()))
    return tuple(places)


def _numbered_keys(montage: Montage, table: Mapping[str, Position]) -> dict[str, str]:
    """The table's key for each numbered electrode, or "": caps of other sizes reuse the numbers."""
    numbered = {
        name: place
        for name, place in zip(montage.ch_names, montage.positions, strict=True)
        if _NUMBERED.fullmatch(bare_name(name)) and not electrodes_in(name)
    }
    for cap, prefix in _NUMBERED_CAPS.items():
        keys = {name: prefix + bare_name(name) for name in numbered}
        if keys and all(key in table for key in keys.values()):
            usual = montage_positions(cap)
            offsets = [
                math.dist(place, usual[bare_name(name)])
                for name, place in numbered.items()
                if place and bare_name(name) in usual
            ]
            is_large = len(numbered) > _MOST_IN_A_SMALLER_CAP
            if median(offsets) < _SAME_CAP_METRES if offsets else is_large:
                return keys
    return dict.fromkeys(numbered, "")


@cache
def _to_template_frame() -> np.ndarray:
    """BENDR's 19 sites are known in both frames."""
    targets = braindecode().models.InterpolatedBENDR._TARGET_CHS_INFO[:-1]
    theirs = np.array([target["loc"] for target in targets])
    return np.linalg.lstsq(_homogeneous(bendr_sites().positions), theirs)[0]


def _homogeneous(positions: Sequence[Position | None]) -> np.ndarray:
    return np.column_stack([np.array(positions), np.ones(len(positions))])
