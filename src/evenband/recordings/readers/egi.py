"""Net Station's simple binary export (`.raw`).

MNE's reader takes memory for as many samples as the header claims, and fails on a truncated file.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.scan import runs, union
from evenband.recordings.source import Channel, RawSignal, check_size, matrix_reader

_HEADER = struct.Struct(">i16x2H2x2hIH")  # the skipped bytes are the date and the gain
_CONTINUOUS_VERSIONS = {2: ">i2", 4: ">f4", 6: ">f8"}


def read_egi(path: Path) -> RawSignal:
    with path.open("rb") as file:
        fields = _HEADER.unpack(file.read(_HEADER.size))
        version, sfreq, n_channels, bits, full_range, claimed, n_codes = fields
        if version not in _CONTINUOUS_VERSIONS:
            raise EvenbandError("it is not a continuous Net Station file. Export it unsegmented.")
        check_size(n_channels, claimed / sfreq)
        codes = [file.read(4).decode("latin-1").strip("\0 ") for _ in range(n_codes)]
        offset = file.tell()
    # Each event code has a column after the channels, which is not zero while the event lasts.
    dtype, width = np.dtype(_CONTINUOUS_VERSIONS[version]), n_channels + n_codes
    n_times = min(claimed, (path.stat().st_size - offset) // (width * dtype.itemsize))
    stored = matrix_reader(path, dtype, (width, n_times), interleaved=True, offset=offset)
    microvolts = full_range / 2**bits if bits and full_range else 1.0

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        return stored(channels, start, stop) * microvolts

    channels = [Channel(f"E{n}", float(sfreq), n_times, "µV") for n in range(1, n_channels + 1)]
    source = RawSignal(channels, read)
    spans: list[list[np.ndarray]] = [[] for _ in codes]
    position = 0
    for block in source.blocks(range(n_channels, width), 0, n_times if codes else 0):
        for found, column in zip(spans, block, strict=True):
            found.append(runs(column != 0) + position)
        position += block.shape[1]
    for code, found in zip(codes, spans, strict=True):
        source.events += [
            source.held_event(start, stop, sfreq, code) for start, stop in union(found)
        ]
    if n_times < claimed:
        source.notes.append(f"truncated: read the {n_times} whole samples that are there")
    return source
