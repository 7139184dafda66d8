"""GDF 1 and 2, the format of BioSig and the BCI competitions.

MNE's reader takes `µV` and `mV` in GDF 1 for volts, resamples every channel to the fastest one's
rate, and ignores the rate of the event table.
"""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.readers.edf import declared_high_pass, declared_low_pass
from evenband.recordings.recording import Event
from evenband.recordings.source import Channel, RawSignal, check_size, number

_TYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<i8", 16: "<f4", 17: "<f8"}
_UNIT_CODES = {0: "", 512: "", 4256: "V", 4274: "mV", 4275: "µV", 4276: "nV"}
_NEW_SEGMENT = 0x7FFE
_FIELDS_1 = {
    **{"label": "S16", "transducer": "S80", "unit": "S8", "low": "<f8", "high": "<f8"},
    **{"digital_low": "<i8", "digital_high": "<i8", "filters": "S80"},
    **{"samples": "<u4", "type": "<u4"},
}
_FIELDS_2 = {
    **{"label": "S16", "transducer": "S80", "unit": "S6", "unit_code": "<u2"},
    **{"low": "<f8", "high": "<f8", "digital_low": "<f8", "digital_high": "<f8"},
    **{"filters": "S68", "low_pass": "<f4", "high_pass": "<f4", "notch": "<f4"},
    **{"samples": "<u4", "type": "<u4"},
}


def read_gdf(path: Path) -> RawSignal:
    with path.open("rb") as file:
        head = file.read(256)
        version = number(head[4:8].decode("latin-1")) if head.startswith(b"GDF") else None
        if version is None or len(head) < 256:
            raise EvenbandError("it does not begin with a GDF header. Export it again.")
        claimed, numerator, denominator, count = struct.unpack_from("<qIIH", head, 236)
        # Later versions of GDF 2 keep a float in the fraction's eight bytes. Read as a float, any
        # true fraction is under 1e-200.
        seconds = struct.unpack_from("<d", head, 244)[0]
        seconds = seconds if seconds > 1e-9 else numerator / denominator
        check_size(count, claimed * seconds)
        if version < 1.9:
            start, fields = struct.unpack_from("<q", head, 184)[0], _FIELDS_1
        else:
            start, fields = 256 * struct.unpack_from("<H", head, 184)[0], _FIELDS_2
        layout = np.dtype([(key, kind, (count,)) for key, kind in fields.items()])
        signals = np.fromfile(file, layout, 1)[0]
        if unknown := set(signals["type"].tolist()) - _TYPES.keys():
            raise EvenbandError(f"its samples are of GDF type {min(unknown)}. Export it as EDF.")
        per_record = signals["samples"].tolist()
        record = np.dtype(
            [(str(i), _TYPES[signals["type"][i]], (per_record[i],)) for i in range(count)]
        )
        present = (path.stat().st_size - start) // record.itemsize
        n_records = min(present, claimed) if claimed > 0 else present
        channels = [_channel(signals, index, seconds, n_records) for index in range(count)]
        file.seek(start + n_records * record.itemsize)
        rate = max(channel.sfreq for channel in channels)
        events = _events(file, version, rate) if n_records == claimed else []
    gains = (signals["high"] - signals["low"]) / (signals["digital_high"] - signals["digital_low"])
    offsets = signals["low"] - signals["digital_low"] * gains

    def read(rows: Sequence[int], first: int, stop: int) -> np.ndarray:
        size = per_record[rows[0]]
        records = np.asarray(np.memmap(path, record, "r", start, n_records))
        records = records[first // size : -(-stop // size)]
        out = np.empty((len(rows), stop - first), np.float32)
        for values, row in zip(out, rows, strict=True):
            stored = records[str(row)].ravel()[first % size :][: stop - first]
            values[:] = stored * gains[row] + offsets[row]
        return out

    source = RawSignal(channels, read, events=events)
    if n_records < claimed:
        source.notes.append(f"truncated: read {n_records} whole records; its events are lost")
    return source


def _channel(signals: np.void, index: int, seconds: float, n_records: int) -> Channel:
    label, unit, filters = (
        signals[key][index].partition(b"\0")[0].decode("latin-1").strip()
        for key in ("label", "unit", "filters")
    )
    samples, low_pass = int(signals["samples"][index]), declared_low_pass(filters)
    high_pass = declared_high_pass(filters)
    if "unit_code" in (signals.dtype.names or ()):
        code = int(signals["unit_code"][index])
        unit = _UNIT_CODES.get(code, f"GDF code {code}") or unit
        low_pass = number(signals["low_pass"][index]) or low_pass
        high_pass = number(signals["high_pass"][index]) or high_pass
    sfreq, n_times = round(samples / seconds, 9), samples * n_records
    return Channel(label, sfreq, n_times, unit, low_pass=low_pass, high_pass=high_pass)


def _events(file: IO[bytes], version: float, sfreq: float) -> list[Event]:
    """Named by their decimal codes, as MNE names them."""
    head = file.read(8)
    if len(head) < 8 or head[0] not in (1, 3, 5, 7):
        return []
    short = int.from_bytes(head[1:4], "little")
    rate: float
    if version < 1.94:
        rate, count = short, int.from_bytes(head[4:], "little")
    else:
        rate, count = struct.unpack("<f", head[4:])[0], short
    table = file.read()
    positions = np.frombuffer(table, "<u4", count).tolist()
    codes = np.frombuffer(table, "<u2", count, 4 * count).tolist()
    lengths = np.frombuffer(table, "<u4", count, 8 * count).tolist() if head[0] & 2 else [0] * count
    rate = rate or sfreq
    return [
        Event(
            (position - 1) / rate, length / rate, "boundary" if code == _NEW_SEGMENT else str(code)
        )
        for position, code, length in zip(positions, codes, lengths, strict=True)
    ]
