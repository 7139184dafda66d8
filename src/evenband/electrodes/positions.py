"""Where electrodes lie, in metres in MNE's head frame (x right, y forward, z up)."""

import math
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from evenband.electrodes.names import electrodes_in
from evenband.errors import EvenbandError

Position = tuple[float, float, float]


@lru_cache(maxsize=4096)
def standard_position(name: str) -> Position | None:
    """The 10-05 position of a site, the midpoint of a bipolar pair, or None."""
    points = [_ten_five()[site] for site in electrodes_in(name)]
    if not points:
        return None
    x, y, z = (sum(axis) / len(points) for axis in zip(*points, strict=True))
    return x, y, z


def montage_positions(montage: str) -> dict[str, Position]:
    """The electrodes of one of MNE's named montages, or of a file in a format that MNE reads."""
    from mne.channels import get_builtin_montages, read_custom_montage

    known = {name.lower(): name for name in get_builtin_montages()}
    # MNE 1.13 renamed `standard_1005` and its kin to `colin27_1005`; either spelling works here.
    for old, new in (("", ""), ("standard_", "colin27_"), ("colin27_", "standard_")):
        if name := known.get(montage.lower().replace(old, new)):
            return _builtin(name)
    if not Path(montage).is_file():
        raise EvenbandError(
            f"`montage` = {montage!r} is neither a file nor a known montage. "
            f"Give a file's path or one of: {', '.join(known.values())}."
        )
    try:
        return _in_head_frame(read_custom_montage(montage, verbose="error"))
    except Exception as error:
        raise EvenbandError(
            f"The montage {montage} cannot be read ({error}). "
            "Save it as .sfp, .elc, .loc, .bvef or another montage format that MNE reads."
        ) from error


@cache
def _ten_five() -> dict[str, Position]:
    return montage_positions("standard_1005")


@cache
def _builtin(name: str) -> dict[str, Position]:
    from mne.channels import make_standard_montage

    return _in_head_frame(make_standard_montage(name))


def _in_head_frame(montage: Any) -> dict[str, Position]:
    from mne.channels import compute_native_head_t

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # without fiducials, the positions are taken as they are
        transform = compute_native_head_t(montage, verbose="error")["trans"]
    positions = {}
    for name, point in montage.get_positions()["ch_pos"].items():
        x, y, z = map(float, transform[:3, :3] @ point + transform[:3, 3])
        if math.isfinite(x + y + z):
            positions[name] = (x, y, z)
    return positions
