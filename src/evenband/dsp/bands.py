"""Partitions of the spectrum into frequency bands."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

Partition = Literal["canonical", "5hz", "1hz"] | tuple[float, ...]

_EDGES: dict[str, Sequence[float]] = {
    "canonical": (1, 4, 8, 13, 30, 45),
    "5hz": range(0, 46, 5),
    "1hz": range(1, 46),
}


class Band(NamedTuple):
    """The frequencies `low <= f < high`, in Hz."""

    low: float
    high: float

    @property
    def name(self) -> str:
        return f"{self.low:g}-{self.high:g}"

    @property
    def centre(self) -> float:
        return (self.low + self.high) / 2


def bands_of(partition: Partition) -> tuple[Band, ...]:
    """The bands of a named partition, or those between a list of edges."""
    edges = _EDGES[partition] if isinstance(partition, str) else partition
    return tuple(Band(float(low), float(high)) for low, high in pairwise(edges))
