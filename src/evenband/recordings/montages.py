"""The `montage` key: one of MNE's montages, a file that MNE reads, or a table of positions."""

import math
import statistics
from pathlib import Path

from evenband.electrodes import Position, montage_positions
from evenband.errors import EvenbandError
from evenband.recordings import tables
from evenband.recordings.source import number

HEAD_RADIUS = 0.095  # m
HEAD_RADIUS_RANGE = (0.03, 0.2)


def read_montage(montage: str) -> dict[str, Position]:
    """Positions in metres, whether the file has metres, centimetres, millimetres or a sphere."""
    path = Path(montage)
    is_table = path.suffix.lower() in (".csv", ".tsv", *tables.EXCEL_SUFFIXES)
    positions = _from_table(path) if is_table else montage_positions(montage)
    radius = statistics.median([math.hypot(*point) for point in positions.values()] or [0])
    if radius == 0:
        raise EvenbandError(f"The montage {montage} holds no positions. Give x, y and z for each.")
    low, high = HEAD_RADIUS_RANGE
    scale = next((s for s in (1, 0.01, 0.001) if low < s * radius < high), HEAD_RADIUS / radius)
    return {name: (scale * x, scale * y, scale * z) for name, (x, y, z) in positions.items()}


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
