"""What follows the filter: settling the unit, dropping bad channels and re-referencing."""

from collections.abc import Mapping

import numpy as np

from evenband.recordings import quality
from evenband.recordings.channels import ChannelSelection
from evenband.recordings.options import USUAL_REJECT, ReadOptions
from evenband.recordings.prepared import PreparedFile
from evenband.recordings.recording import SFREQ
from evenband.recordings.scan import union
from evenband.text import listed


def finish(
    prepared: PreparedFile,
    selection: ChannelSelection,
    options: ReadOptions,
    saturated: Mapping[int, np.ndarray],
    online: int | None,
) -> tuple[float, list[tuple[int, int]]]:
    """Returns the typical amplitude, and the spans of rows that reject a window.

    `saturated` has such spans by channel. `online` is the reference, if it is stored as zeros.
    """
    rows = np.array(selection.rows)
    channels = [selection.channels[index] for index in selection.rows]
    levels, declared = quality.measure(prepared), quality.declared_scales(channels, options)
    flat = quality.flat_channels(levels.amplitudes, levels.peaks.max(axis=0))
    live = np.isin(rows, selection.kept) & ~flat
    if online is not None and not (live.any() and _gains_a_signal(levels, live, selection)):
        online = None
    selection.drop(rows[flat & (rows != online)].tolist(), "flat")
    scales, notes = quality.settle_scales(channels, levels.amplitudes / declared, live, options)
    selection.notes += notes
    gains = scales / declared
    microvolts, peaks = levels.amplitudes * gains, levels.peaks * gains

    limit = options.reject or np.inf
    for column in np.flatnonzero(live & quality.off_scale(microvolts, live)):
        size = f"{microvolts[column]:,.3g} µV"
        selection.drop(
            [int(rows[column])], f"at {size} it is off the others' scale; check its unit"
        )
        live[column] = False
    _drop_loud(prepared, selection, rows, live, peaks, limit, gains)
    selection.settle_duplicates()
    in_use = {i: spans for i, spans in saturated.items() if i in selection.rows and len(spans)}
    spoiled = _settle_saturation(selection, in_use if options.reject else {}, prepared.n_rows)
    if set(selection.kept) == {online}:
        selection.drop(list(selection.kept), "flat")
    reference = reference_columns(selection, rows, options)
    if online in selection.kept:
        selection.notes.append(f"{selection.names[online]} is zero, so was the online reference")
    columns = np.flatnonzero(np.isin(rows, selection.kept))
    amplitude = float(np.median(microvolts[columns]))

    if reference or len(columns) < len(rows) or np.any(gains != 1):
        factors = gains.astype(np.float32)
        prepared.revise(lambda block: referenced(block * factors, columns, reference))
    prepared.finish()
    may_be_loud = reference or peaks[:, columns].max() > 0.999 * limit
    loud = quality.loud_spans(prepared, limit) if may_be_loud else []
    return amplitude, [(start, stop) for start, stop in union([*loud, *spoiled]).tolist()]


def _gains_a_signal(levels: quality.Levels, live: np.ndarray, selection: ChannelSelection) -> bool:
    """A silent channel among others that were averaged already is dead, and would stay silent."""
    mean = quality.amplitudes(levels.sample[live].mean(axis=0, keepdims=True))[0]
    return bool(selection.reference or mean > 0.01 * np.median(levels.amplitudes[live]))


def _drop_loud(
    prepared: PreparedFile,
    selection: ChannelSelection,
    rows: np.ndarray,
    live: np.ndarray,
    peaks: np.ndarray,
    limit: float,
    gains: np.ndarray,
) -> None:
    """A strict limit is meant for blinks, so it costs a channel only if hardly an epoch is left."""
    often = quality.mostly_loud(peaks, limit)
    loud = quality.mostly_loud(peaks, max(limit, USUAL_REJECT))
    if (often & ~loud).any():
        loud |= often & quality.always_loud(prepared, limit / gains)
    over = f"{limit:g} µV in most windows"
    if loud[live].all():
        selection.notes.append(f"every channel exceeds {over}; see `reject`")
    else:
        selection.drop(rows[loud].tolist(), f"over {over}")
    if bad := set(rows[loud & live].tolist()) & set(selection.reference):
        selection.notes.append(f"the reference {selection.names[min(bad)]} is mostly over `reject`")
    if spared := [selection.names[index] for index in rows[often & ~loud & live]]:
        selection.notes.append(f"`reject` is exceeded in most spans of 4 s by {listed(spared)}")


def _settle_saturation(
    selection: ChannelSelection, saturated: Mapping[int, np.ndarray], n_rows: int
) -> list[np.ndarray]:
    """Drop the channels that are mostly saturated. Returns the spans in which others are."""
    mostly = [i for i, spans in saturated.items() if quality.share_of_windows(spans, n_rows) > 0.5]
    if set(selection.kept) - set(mostly):
        selection.drop(mostly, "saturated in most windows")
    left = {index: saturated[index] for index in selection.rows if index in saturated}
    if left:
        seconds = np.diff(union(list(left.values()))).sum() / SFREQ
        names = listed(selection.names[index] for index in left)
        selection.notes.append(f"saturated for {seconds:.3g} s in {names}; rejected those windows")
    return list(left.values())


def reference_columns(
    selection: ChannelSelection, rows: np.ndarray, options: ReadOptions
) -> list[int]:
    reference = list(selection.kept) if options.reference == "average" else selection.reference
    if len(reference) == 1:
        selection.drop(reference, "it is the reference")
    return np.flatnonzero(np.isin(rows, reference)).tolist()


def referenced(x: np.ndarray, columns: np.ndarray, reference: list[int]) -> np.ndarray:
    """Channels lie along axis 1."""
    kept = x.take(columns, axis=1)
    return kept - x.take(reference, axis=1).mean(axis=1, keepdims=True) if reference else kept
