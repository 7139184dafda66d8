"""One recording in, microvolts at 200 Hz out: filtered, checked, and in bounded memory."""

import errno
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evenband.dsp.filters import ZeroPhaseFilter
from evenband.dsp.overlap import resample_and_filter
from evenband.dsp.resample import resample
from evenband.electrodes import Position, canonical_names
from evenband.errors import EvenbandError
from evenband.recordings import quality
from evenband.recordings.bids import apply_sidecars
from evenband.recordings.channels import ChannelSelection, own_eeg, select_channels
from evenband.recordings.damage import is_occurrence
from evenband.recordings.events import gather_events
from evenband.recordings.finishing import finish, reference_columns, referenced
from evenband.recordings.formats import open_file
from evenband.recordings.options import ReadOptions
from evenband.recordings.prepared import PreparedFile
from evenband.recordings.readers.arrays import numbered_names
from evenband.recordings.readers.through_mne import from_mne
from evenband.recordings.recording import SFREQ, Recording, Segment
from evenband.recordings.scan import Scan, scan, union
from evenband.recordings.source import Channel, RawSignal, check_size
from evenband.recordings.timeline import (
    SHORTEST_SEGMENT_SECONDS,
    in_prepared_rows,
    is_mostly_marked_bad,
    usable_segments,
)
from evenband.recordings.units import microvolts_per
from evenband.text import counted

_VALUES_AT_ONCE = 2**21  # a larger segment is streamed
_SECONDS_AT_ONCE = 30  # so is a longer one, as that is then quicker
_MEDIAN_PROBES = 16
_ZERO_MICROVOLTS = 1.0  # an EDF file's nearest step to zero is within this


class Survey(NamedTuple):
    duration: float  # seconds, gaps included
    n_channels: int  # of EEG, before flat and loud ones are dropped


def survey(path: Path, options: ReadOptions) -> Survey:
    """A recording's size from its header. A text table has none, and is parsed."""
    with open_source(path, options) as (source, _):
        kept = select_channels(source.channels, options).kept
        eeg = source.channels[kept[0]]
        return Survey(source.duration(eeg), len(kept))


def preprocess(source: Path | Any, options: ReadOptions, destination: Path) -> Recording:
    """Write a file's or an MNE object's EEG to `destination` as `(n_times, n_channels)` float32.

    Raises `EvenbandError` if the recording cannot be used; `destination` is then removed.
    """
    path = Path(source) if isinstance(source, str | Path) else None
    with open_source(path or source, options) as (opened, fingerprinted):
        selection = select_channels(opened.channels, options)
        eeg = opened.channels[selection.kept[0]]
        check_size(len(opened.channels), opened.duration(eeg))
        with _reading():
            events = gather_events(opened, path, options, eeg.sfreq)
        found, fingerprint = _scan(opened, selection, fingerprinted)
        online = _drop_lifeless(opened, selection, found, options)
        missing = union([found.missing[i] for i in selection.rows if i in found.missing])
        usable = usable_segments(opened, selection.rows, events, found.padding, missing)
        try:
            with destination.open("w+b") as file:
                prepared = PreparedFile(file, len(selection.rows))
                segments = _write_filtered(opened, selection.rows, usable, options, prepared)
                saturated = {
                    index: in_prepared_rows(spans, usable, segments)
                    for index, spans in found.saturated.items()
                }
                amplitude, loud = finish(prepared, selection, options, saturated, online)
                kept = [opened.channels[index] for index in selection.kept]
                bandwidth, notes = quality.usable_bandwidth(kept, prepared, options)
        except BaseException:
            if destination.is_file():
                destination.unlink()
            raise
        return Recording(
            ch_names=[selection.names[index] for index in selection.kept],
            positions=selection.positions(options.montage),
            dropped=selection.dropped,
            notes=opened.notes + selection.notes + notes,
            native_sfreq=eeg.sfreq,
            duration=opened.duration(eeg),
            bandwidth=bandwidth,
            rig=_rig(opened, eeg),
            amplitude=amplitude,
            fingerprint=fingerprint,
            checksum=prepared.checksum.hexdigest(),
            segments=segments,
            loud=loud,
            events=list(filter(is_occurrence, events)),
        )


def _rig(source: RawSignal, eeg: Channel) -> dict[str, str]:
    return {
        "stored unit": f"{microvolts_per(eeg.unit) or 1:g} µV",
        "high-pass filter": f"{eeg.high_pass or 0:g} Hz",
        "stated reference": eeg.reference or source.reference or "none",
        "mains frequency": f"{source.line_freq or 0:g} Hz",
        "cap": counted(len(source.channels), "stored channel"),
    }


@contextmanager
def open_source(given: Path | Any, options: ReadOptions) -> Iterator[tuple[RawSignal, list[int]]]:
    """The source and the channels to fingerprint. Errors within are given the file's name."""
    name = given.name if isinstance(given, Path) else f"The {type(given).__name__} object"
    try:
        with ExitStack() as cleanup, np.errstate(all="ignore"):
            with _reading():
                is_file = isinstance(given, Path)
                source = open_file(given, options, cleanup) if is_file else from_mne(given)
                fingerprinted = own_eeg(source.channels)
                if is_file:
                    apply_sidecars(source, given)
            source.read = _reading()(source.read)
            yield source, fingerprinted
    except EvenbandError as error:
        if str(error).startswith(str(given) if isinstance(given, Path) else name):
            raise
        raise EvenbandError(f"{name}: {error}") from error.__cause__


@contextmanager
def _reading() -> Iterator[None]:
    """Readers fail in many ways on a damaged file, and all of them mean that it is unusable."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except EvenbandError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise  # from writing a scratch file
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise EvenbandError(
            f"cannot be read ({cause}). Check that it is whole and readable, or export it as EDF."
        ) from error


def _scan(
    source: RawSignal, selection: ChannelSelection, fingerprinted: list[int]
) -> tuple[Scan, str]:
    eeg = source.channels[selection.kept[0]]
    if eeg.n_times == 0:
        raise EvenbandError("it holds no samples. Copy or export it again.")
    if source.channels[fingerprinted[0]].sfreq == eeg.sfreq:
        # Padding is judged on all the EEG, so that `pick` does not move the windows.
        found = scan(source, sorted({*selection.rows, *fingerprinted}), fingerprinted)
        fingerprint = found.fingerprint
    else:
        found = scan(source, selection.rows)
        fingerprint = scan(source, fingerprinted, fingerprinted).fingerprint
    return found, fingerprint


def _drop_lifeless(
    source: RawSignal, selection: ChannelSelection, found: Scan, options: ReadOptions
) -> int | None:
    """Drop the channels that hold no signal. Returns the online reference, if it is to stay."""
    eeg = source.channels[selection.kept[0]]
    marked = [i for i in selection.kept if is_mostly_marked_bad(source, source.channels[i])]
    selection.drop(marked, "marked bad for most of the time")
    lost = {index: np.diff(spans).sum() for index, spans in found.missing.items()}
    everywhere = min(lost.get(index, 0) for index in selection.kept)
    mostly_missing = [i for i in lost if lost[i] - everywhere >= (eeg.n_times - everywhere) / 2]
    selection.drop(mostly_missing, "its values are mostly missing")
    online = None
    restores = options.restore_reference
    restores = options.reference not in (None, "recorded") if restores is None else restores
    if restores and set(selection.kept) - {*found.constant}:
        scales = quality.declared_scales(source.channels, options)
        zeros = [i for i, at in found.constant.items() if abs(at * scales[i]) <= _ZERO_MICROVOLTS]
        online = selection.online_reference(zeros, source.reference)
    selection.drop([index for index in found.constant if index != online], "flat")
    return online


def _clean(x: np.ndarray, sfreq: float, band_pass: ZeroPhaseFilter) -> np.ndarray:
    return band_pass(resample(x - quality.centres(x), sfreq, SFREQ))


def _write_filtered(
    source: RawSignal,
    rows: list[int],
    usable: Sequence[Segment],
    options: ReadOptions,
    prepared: PreparedFile,
) -> list[Segment]:
    channels = [source.channels[index] for index in rows]
    sfreq, band_pass = channels[0].sfreq, options.filter(source.line_freq)
    scales = quality.declared_scales(channels, options).astype(np.float32)[:, None]
    segments = []
    for start, stop, onset in usable:
        if stop - start <= min(_VALUES_AT_ONCE / len(rows), _SECONDS_AT_ONCE * sfreq):
            blocks = iter([_clean(source.read(rows, start, stop), sfreq, band_pass)])
        else:
            centred = _centred_blocks(source, rows, start, stop)
            blocks = resample_and_filter(centred, (len(rows), stop - start), sfreq, band_pass)
        first_row = prepared.n_rows
        for block in blocks:
            block *= scales
            prepared.append(block)
        segments.append(Segment(first_row, prepared.n_rows, onset))
    return segments


def _centred_blocks(
    source: RawSignal, rows: list[int], start: int, stop: int
) -> Iterator[np.ndarray]:
    """A long segment less its medians, which are taken from probes spread along it."""
    blocks = source.blocks(rows, start, stop)
    first = next(blocks)
    if first.shape[1] == stop - start:
        medians = quality.centres(first)
    else:
        length = min(256, stop - start)
        probes = np.linspace(start, stop - length, _MEDIAN_PROBES).astype(int).tolist()
        medians = quality.centres(np.hstack([source.read(rows, at, at + length) for at in probes]))
    for block in chain([first], blocks):
        block -= medians
        yield block


def preprocess_array(
    X: np.ndarray,
    sfreq: float,
    ch_names: Sequence[str] | None,
    options: ReadOptions,
    is_prepared: bool = False,
    filters: bool = True,
) -> tuple[np.ndarray, list[str], list[Position | None]]:
    """Preprocess `(n_epochs, n_channels, n_times)` values, in µV unless `options.unit` is set.

    Returns the float32 epochs at 200 Hz, and their channels' names and positions. No epoch's
    result depends on another's, so channels are dropped only by name. If X `is_prepared`, its
    channels were chosen already, and a reference that it lacks has been taken and dropped.
    """
    X = np.asarray(X)
    if X.ndim != 3 or X.size == 0 or X.dtype.kind not in "fiu":
        raise EvenbandError(
            f"X holds {X.dtype} values of shape {X.shape}. "
            "Give real numbers as (n_epochs, n_channels, n_times)."
        )
    names = numbered_names(X.shape[1]) if ch_names is None else list(ch_names)
    if len(names) != X.shape[1]:
        raise EvenbandError(f"X has {X.shape[1]} channels but {len(names)} names. Name each one.")
    if (
        is_prepared
        and isinstance(options.reference, list)
        and not set(canonical_names(options.reference)) <= set(canonical_names(names))
    ):
        options = options.model_copy(update={"reference": None})
    described = [Channel(name, sfreq, X.shape[2], known_eeg=is_prepared) for name in names]
    selection = select_channels(described, options)
    if X.shape[2] < SHORTEST_SEGMENT_SECONDS * sfreq:
        raise EvenbandError(
            f"X has epochs of {X.shape[2]} samples, under {SHORTEST_SEGMENT_SECONDS} s. "
            "Check that time is its last axis."
        )
    selection.settle_duplicates()
    rows = np.array(selection.rows)
    channels = [selection.channels[index] for index in selection.rows]
    band_pass, step = options.filter(), max(1, _VALUES_AT_ONCE // X[0].size)
    parts = []
    for first in range(0, len(X), step):
        some = X[first : first + step].take(rows, axis=1)
        if not np.isfinite(some).all():
            epoch, row, _ = np.argwhere(~np.isfinite(some))[0]
            raise EvenbandError(
                f"X has a NaN or infinite value in epoch {first + epoch}, channel "
                f"{names[rows[row]]}. Leave out that epoch or channel."
            )
        some = some.astype(np.float32, copy=False)
        parts.append(_clean(some, sfreq, band_pass) if filters else some)
    cleaned = np.concatenate(parts)

    epochs, times = np.divmod(quality.sample_rows(len(X) * cleaned.shape[2]), cleaned.shape[2])
    sample = cleaned[epochs, :, times].T
    stored = quality.amplitudes(sample)
    if (live := ~quality.flat_channels(stored, np.abs(sample).max(axis=1))).any():
        quality.settle_scales(channels, stored, live, options)
    cleaned *= quality.declared_scales(channels, options).astype(np.float32)[:, None]
    reference = reference_columns(selection, rows, options)
    return (
        referenced(cleaned, np.flatnonzero(np.isin(rows, selection.kept)), reference),
        [selection.names[index] for index in selection.kept],
        selection.positions(options.montage),
    )
