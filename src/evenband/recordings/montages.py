"""The `montage` key: reading one, and finding each channel's electrode in it."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from evenband.electrodes import Position, bare_name, canonical_names, montage_positions
from evenband.electrodes.names import electrodes_in, is_counted_in_banks, number_key
from evenband.errors import EvenbandError
from evenband.recordings import tables
from evenband.recordings.source import number

HEAD_RADIUS = 0.095  # m
HEAD_RADIUS_RANGE = (0.03, 0.2)
_WIRED_IN_ORDER = ("biosemi16", "biosemi32", "biosemi64")  # MNE lists their sites as A1, A2, ...
_BANK_SIZE = 32
_VERTEX = ("vref", "vertex reference")


def electrodes_of(
    montage: str, own: Sequence[str], names: Sequence[str]
) -> dict[int, tuple[str, Position]]:
    """By channel, the name and position of its electrode. `names` are `own`, made canonical."""
    positions = read_montage(montage)
    electrodes = list(zip(canonical_names(list(positions)), positions.values(), strict=True))
    by_key = {number_key(name): (name, at) for name, at in electrodes}
    if montage.lower() in _WIRED_IN_ORDER and is_counted_in_banks(names):
        wires = {
            key: _wire(key) for key in map(number_key, names) if re.fullmatch(r"[a-h]\d+", key)
        }
        if len(electrodes) / 2 < max(wires.values(), default=0) <= len(electrodes):
            by_key |= {key: electrodes[wire - 1] for key, wire in wires.items() if wire}
    # A geodesic net counts its vertex as the last electrode.
    if electrodes[-1][0] == "Cz" and str(len(electrodes) - 1) in by_key:
        by_key |= dict.fromkeys((str(len(electrodes)), *_VERTEX), electrodes[-1])
    if "0" not in by_key and "0" in map(number_key, names):  # each would be its neighbour
        by_key = {key: electrode for key, electrode in by_key.items() if not key.isdigit()}
    has_sites = any(electrodes_in(name) and not re.fullmatch(r"[A-I]\d+", name) for name in names)
    found = {}
    for index, (spelled, name) in enumerate(zip(own, names, strict=True)):
        if electrode := by_key.get(number_key(name)) or by_key.get(number_key(spelled)):
            # The site C3 and the third of bank C share nothing but their name.
            is_namesake = electrode[0] != name and bare_name(electrode[0]) == bare_name(name)
            is_site = bool(electrodes_in(name))
            if not (is_namesake and electrodes_in(bare_name(name)) and (has_sites or not is_site)):
                found[index] = electrode
    return found


def _wire(key: str) -> int:
    """`b3` is the amplifier's 35th input."""
    return _BANK_SIZE * (ord(key[0]) - ord("a")) + int(key[1:])


def read_montage(montage: str) -> dict[str, Position]:
    """Positions in metres, whether the file has metres, centimetres, millimetres or a sphere."""
    path = Path(montage)
    is_table = path.suffix.lower() in (".csv", ".tsv", *tables.EXCEL_SUFFIXES)
    positions = _from_table(path) if is_table else montage_positions(montage)
    if not any(map(any, positions.values())):
        raise EvenbandError(f"The montage {montage} holds no positions. Give x, y and z for each.")
    scale = metres_per_unit(positions.values())
    return {name: (scale * x, scale * y, scale * z) for name, (x, y, z) in positions.items()}


def metres_per_unit(points: Iterable[Position]) -> float:
    """The unit that makes a head of `points`."""
    radius = statistics.median(math.hypot(*point) for point in points if any(point))
    low, high = HEAD_RADIUS_RANGE
    return next((s for s in (1, 0.01, 0.001) if low < s * radius < high), HEAD_RADIUS / radius)


def _from_table(path: Path) -> dict[str, Position]:
    table = tables.read_text_table(path, ["x", "y", "z"])
    names = tables.find_column(table.columns, "name", "label", "ch_name", "channel", "electrode")
    columns = [names, *(tables.find_column(table.columns, axis) for axis in "xyz")]
    if None in columns:
        raise EvenbandError(
            f"The montage {path} has the columns {', '.join(table.columns)}. "
            "Head them `name`, `x` (right), `y` (forward) and `z` (up)."
        )
    positions: dict[str, Position] = {}
    for name, *cells in table[columns].to_numpy():
        x, y, z = map(number, cells)
        if x is not None and y is not None and z is not None:
            if positions.setdefault(name, (x, y, z)) != (x, y, z):
                raise EvenbandError(f"The montage {path} places {name} twice. Keep one row.")
        elif not all(map(tables.is_missing, cells)):
            raise EvenbandError(
                f"The montage {path} places {name} at {cells}. Write three plain numbers."
            )
    return positions
