"""One small recording in every format, and a way to read it back."""

import struct
import tempfile
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from evenband.recordings.options import ReadOptions
from evenband.recordings.preprocess import preprocess

SFREQ, SECONDS = 250, 20
NAMES = ("Fp1", "C3", "Pz")
TONES = ((7.0, 20.0), (13.0, 30.0), (29.0, 40.0))  # Hz and microvolts of each channel
EVENTS = ((2.0, 1), (9.6, 2), (15.0, 1))


def tones(times, n_channels=3):
    """What the channels hold at `times`. Beyond the third, the tones repeat."""
    chosen = (TONES[index % 3] for index in range(n_channels))
    return np.array([size * np.sin(2 * np.pi * hertz * times + 1) for hertz, size in chosen])


@dataclass(frozen=True)
class Signal:
    names: tuple = NAMES
    sfreq: float = SFREQ
    seconds: float = SECONDS
    events: tuple = EVENTS
    unit: str = "uV"
    scale: float = 1.0  # stored numbers per microvolt
    changes: dict = field(default_factory=dict)  # (start, stop) in seconds -> value

    @property
    def values(self):
        times = np.arange(round(self.seconds * self.sfreq)) / self.sfreq
        values = self.scale * tones(times, len(self.names))
        for (start, stop), value in self.changes.items():
            values[:, round(start * self.sfreq) : round(stop * self.sfreq)] = value
        return values

    @property
    def codes(self):
        codes = np.zeros(self.values.shape[1])
        for onset, code in self.events:
            codes[round(onset * self.sfreq)] = code
        return codes

    def raw(self, first_samp=0):
        info = mne.create_info(list(self.names), self.sfreq, "eeg")
        raw = mne.io.RawArray(1e-6 * self.values, info, first_samp, verbose="error")
        onsets, codes = [onset for onset, _ in self.events], [str(c) for _, c in self.events]
        return raw.set_annotations(mne.Annotations(onsets, 0, codes))

    def frame(self):
        columns = dict(zip(self.names, self.values.round(3), strict=True))
        times = np.arange(len(self.codes)) / self.sfreq
        return pd.DataFrame({"time": times, **columns, "marker": self.codes.astype(int)})


PLAIN = Signal()


def read(source, **options):
    """The description of `source`, with its `(n_channels, n_times)` microvolts."""
    with tempfile.TemporaryDirectory() as folder:
        recording = preprocess(source, ReadOptions(**options), Path(folder, "signal.npy"))
        return recording, np.load(Path(folder, "signal.npy")).T


def largest_error(recording, values, margin=2.0):
    """In microvolts from the true tones, `margin` seconds away from the ends of each segment."""
    errors = []
    for start, stop, onset in recording.segments:
        rows = np.arange(start + round(200 * margin), stop - round(200 * margin))
        truth = tones(onset + (rows - start) / 200, len(values))
        errors.append(np.abs(values[:, rows] - truth).ravel())
    return np.concatenate(errors).max()


def spans(recording):
    """When each segment begins and ends in the source."""
    return [
        (round(at, 2), round(at + (stop - start) / 200, 2))
        for start, stop, at in recording.segments
    ]


def onsets(recording):
    """The events, without the type that BrainVision puts before a name."""
    return [(round(e.onset, 4), e.name.removeprefix("Comment/")) for e in recording.events]


def patch(path, old, new):
    content = path.read_bytes()
    assert old in content
    assert len(old) == len(new)
    path.write_bytes(content.replace(old, new))
    return path


def write_edf(path, signal=PLAIN, extra=(), kind=(edfio.Edf, edfio.EdfSignal), **header):
    signals = [
        kind[1](values, signal.sfreq, label=name, physical_dimension=signal.unit)
        for name, values in zip(signal.names, signal.values, strict=True)
    ]
    annotations = [edfio.EdfAnnotation(onset, None, str(code)) for onset, code in signal.events]
    path.parent.mkdir(parents=True, exist_ok=True)
    kind[0]([*signals, *extra], annotations=annotations, **header).write(path)
    return path


def write_bdf(path, signal=PLAIN, extra=()):
    return write_edf(path, signal, extra, (edfio.Bdf, edfio.BdfSignal))


def write_brainvision(path, signal=PLAIN):
    pybv = pytest.importorskip("pybv")
    events = [
        {"onset": round(onset * signal.sfreq), "description": str(code), "type": "Comment"}
        for onset, code in signal.events
    ]
    pybv.write_brainvision(
        data=1e-6 * signal.values,
        sfreq=signal.sfreq,
        ch_names=list(signal.names),
        fname_base=path.stem,
        folder_out=path.parent,
        events=events,
    )
    path.with_suffix(".vhdr").rename(path)
    text = path.read_text(encoding="utf-8").replace(",µV", f",{signal.unit}")
    path.write_text(text, encoding="utf-8")
    return path


def write_eeglab(path, signal=PLAIN):
    export = pytest.importorskip("eeglabio.raw").export_set
    times, names = [onset for onset, _ in signal.events], [str(c) for _, c in signal.events]
    annotations = [names, np.array(times), np.zeros(len(times))]
    lower = path.with_suffix(".set")
    export(
        str(lower), 1e-6 * signal.values, signal.sfreq, list(signal.names), annotations=annotations
    )
    return lower.rename(path)


def write_fif(path, signal=PLAIN):
    signal.raw(first_samp=1234).save(path.with_name("new_raw.fif"), verbose="error")
    return path.with_name("new_raw.fif").rename(path)


def write_gdf(path, signal=PLAIN, version=2, event_rate=None):
    """One-second records of 16-bit samples."""
    count, limit, rate = len(signal.names), 100 * signal.scale, event_rate or signal.sfreq

    def each(kind, value):
        return struct.pack(f"<{kind}", value) * count

    head = bytearray(256)
    head[:8] = b"GDF 1.25" if version == 1 else b"GDF 2.10"
    struct.pack_into("<q", head, 184, 256 * (count + 1) if version == 1 else count + 1)
    struct.pack_into("<qIII", head, 236, signal.seconds, 1, 1, count)
    head += b"".join(name.encode().ljust(16) for name in signal.names) + bytes(80 * count)
    if version == 1:
        head += each("8s", signal.unit.encode("latin-1"))
    else:
        head += bytes(6 * count) + each("H", {"uV": 4275, "mV": 4274, "nV": 4276}[signal.unit])
    digital = "q" if version == 1 else "d"
    head += each("d", -limit) + each("d", limit) + each(digital, -32767) + each(digital, 32767)
    head += bytes(80 * count) + each("I", signal.sfreq) + each("I", 3) + bytes(32 * count)
    records = (signal.values / limit * 32767).round().reshape(count, signal.seconds, -1)
    n_events = len(signal.events)
    if version == 1:
        table = b"\1" + rate.to_bytes(3, "little") + struct.pack("<I", n_events)
    else:
        table = b"\1" + n_events.to_bytes(3, "little") + struct.pack("<f", rate)
    table += np.array([round(at * rate) + 1 for at, _ in signal.events], "<u4").tobytes()
    table += np.array([code for _, code in signal.events], "<u2").tobytes()
    path.write_bytes(head + records.transpose(1, 0, 2).astype("<i2").tobytes() + table)
    return path


def write_egi(path, signal=PLAIN):
    """Net Station's simple binary: floats, and a column for each event code."""
    codes = sorted({code for _, code in signal.events})
    rows = np.vstack([signal.values, *(signal.codes == code for code in codes)])
    date = (2020, 1, 1, 0, 0, 0, 0)
    sizes = (signal.sfreq, len(signal.names), 1, 0, 0, rows.shape[1], len(codes))
    head = struct.pack(">i6hi5hih", 4, *date, *sizes)
    names = "".join(f"DIN{code}" for code in codes).encode()
    path.write_bytes(head + names + rows.T.astype(">f4").tobytes())
    return path


def write_mff(path, signal=PLAIN):
    """A 32-channel net and its reference."""
    writers = pytest.importorskip("mffpy.writer")
    writer, samples = writers.Writer(str(path)), writers.BinWriter(signal.sfreq)
    writer.addxml("fileInfo", recordTime=datetime(2020, 1, 1, tzinfo=UTC))
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    samples.add_block(replace(signal, names=(*range(33),)).values.astype(np.float32))
    writer.addbin(samples)
    writer.write()
    return path


def write_table(path, signal=PLAIN):
    if path.suffix.lower() == ".xlsx":
        signal.frame().to_excel(path, index=False, engine="openpyxl")
    else:
        signal.frame().to_csv(path, index=False, sep="\t" if ".tsv" in path.name.lower() else ",")
    return path


def xdf_stream(number, kind, values, stamps, sfreq=0, name=None, labels=(), offset=0.0):
    """The chunks of a stream whose own clock is `offset` seconds behind the recorder's."""

    def chunk(tag, content):
        return struct.pack("<BIHI", 4, len(content) + 6, tag, number) + content

    def packed(row):
        if is_text:
            return struct.pack("<BB", 1, len(row.encode())) + row.encode()
        return np.asarray(row, "<f4").tobytes()

    is_text = isinstance(values[0], str)
    channels = "".join(
        f"<channel><label>{n}</label><unit>microvolts</unit></channel>" for n in labels
    )
    fields = {
        **{"name": name or kind, "type": kind, "nominal_srate": sfreq},
        "channel_count": np.size(values[0]),
        "channel_format": "string" if is_text else "float32",
        "desc": f"<channels>{channels}</channels>",
    }
    header = "".join(f"<{tag}>{text}</{tag}>" for tag, text in fields.items())
    chunks = chunk(2, f"<info>{header}</info>".encode())
    for at in np.arange(stamps[0], stamps[-1] + 10, 5):
        chunks += chunk(4, struct.pack("<dd", at - offset, offset))
    rows = [
        struct.pack("<Bd", 8, at - offset) + packed(row)
        for at, row in zip(stamps, values, strict=True)
    ]
    for first in range(0, len(rows), 100):
        some = rows[first : first + 100]
        chunks += chunk(3, struct.pack("<BI", 4, len(some)) + b"".join(some))
    return chunks


def write_xdf(path, signal=PLAIN):
    stamps = 5000 + np.arange(signal.values.shape[1]) / signal.sfreq
    times, names = [5000 + at for at, _ in signal.events], [str(c) for _, c in signal.events]
    markers = xdf_stream(1, "Markers", names, times, offset=-321.5)
    eeg = xdf_stream(2, "EEG", signal.values.T, stamps, signal.sfreq, None, signal.names, 77.0)
    path.write_bytes(b"XDF:" + markers + eeg)
    return path


def write_mat(path, signal=PLAIN):
    names = np.array(signal.names, object)
    variables = {"eeg": signal.values, "Fs": signal.sfreq, "channels": names, "trig": signal.codes}
    savemat(path, variables, appendmat=False)
    return path


WRITERS = {
    "a.edf": write_edf,
    "a.bdf": write_bdf,
    "a.vhdr": write_brainvision,
    "a.set": write_eeglab,
    "a_raw.fif": write_fif,
    "a.gdf": write_gdf,
    "a.raw": write_egi,
    "a.xdf": write_xdf,
    "a.mat": write_mat,
    "a.csv": write_table,
    "a.tsv": write_table,
    "a.xlsx": write_table,
}
